#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/procarray.h"

#include "txn/board.h"
#include "txn/segment_facts.h"
#include "txn/view.h"

/* `next` was read after the xid was assigned. */
static uint64 widen(TransactionId xid, uint64 next)
{
    return next - (TransactionId) ((TransactionId) next - xid);
}

static DamsonView *view_of(Snapshot snapshot)
{
    uint64 next = U64FromFullTransactionId(ReadNextFullTransactionId());
    DamsonView *view = palloc(sizeof *view + snapshot->xcnt * sizeof(uint64));
    *view = (DamsonView){.run = damson_current_run(),
                         .xmax = widen(snapshot->xmax, next),
                         .running_count = snapshot->xcnt};
    for (uint32 i = 0; i < snapshot->xcnt; i++)
        view->running[i] = widen(snapshot->xip[i], next);
    qsort(view->running, view->running_count, sizeof(uint64), damson_compare_xids);
    return view;
}

/* GetLatestSnapshot would refuse in a parallel operation, and fix a transaction's snapshot. */
DamsonView *damson_latest_view(void)
{
    static SnapshotData latest = {.snapshot_type = SNAPSHOT_MVCC};
    TransactionId horizon = GetOldestNonRemovableTransactionId(NULL);
    TransactionId own_xmin = MyProc->xmin;
    DamsonView *view = view_of(GetSnapshotData(&latest));
    MyProc->xmin = own_xmin; /* this view needs no old rows */
    view->horizon = widen(horizon, view->xmax);
    return view;
}

/* Invariant 14. One that is still running is at most prepared there, and so in the map again. */
static bool hides_forgotten(const DamsonView *view, uint64 forgotten)
{
    for (uint32 i = 0; i < view->running_count && view->running[i] <= forgotten; i++)
        if (!TransactionIdIsInProgress((TransactionId) view->running[i]))
            return true;
    for (uint64 xid = view->xmax; xid <= forgotten; xid++)
        if (!TransactionIdIsInProgress((TransactionId) xid))
            return true;
    return false;
}

void damson_describe_snapshot(int segment, Snapshot snapshot, StringInfo out)
{
    if (snapshot && snapshot->takenDuringRecovery)
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("could not serialize access due to the promotion of the coordinator"),
                errdetail("The snapshot was taken while this server was a standby."),
                errhint("Retry the transaction."));
    DamsonView *view = snapshot ? view_of(snapshot) : damson_latest_view();
    DamsonSegmentFacts facts = damson_segment_facts(segment); /* after the snapshot: invariant 15 */
    damson_refuse_replaced_server(segment);
    view->hides = snapshot != NULL;
    view->fence = facts.fence;
    if (view->hides && hides_forgotten(view, facts.forgotten))
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("could not serialize access due to a restart of segment %d", segment),
                errdetail("The snapshot is older than the restart."),
                errhint("Retry the transaction."));
    if (!damson_has_posted())
        damson_post(&(DamsonPost){.pid = MyProcPid, .state = DAMSON_ACTIVE});
    appendBinaryStringInfo(out, (const char *) view, (int) damson_view_bytes(view));
    pfree(view);
}
