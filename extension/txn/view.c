#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/builtins.h"

#include "catalog/node.h"
#include "gang/members.h"
#include "txn/board.h"
#include "txn/view.h"

/* Of the servers that this session's gang is connected to. */
static uint32 timelines[DAMSON_MAX_SEGMENTS];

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

static char *call_with_view(const char *function, const DamsonView *view)
{
    char *digits = palloc0(2 * damson_view_bytes(view) + 1);
    hex_encode((const char *) view, damson_view_bytes(view), digits);
    return psprintf("SELECT damson.%s(decode('%s', 'hex'))", function, digits);
}

char *damson_catch_up_command(const DamsonView *view)
{
    return call_with_view("_catch_up", view);
}

void damson_share_horizon(DamsonConnection *connection)
{
    damson_connection_send(connection, damson_catch_up_command(damson_latest_view()));
}

static void await_finish(uint64 xid)
{
    XactLockTableWait((TransactionId) xid, NULL, NULL, XLTW_None);
}

/* Invariant 11, for the delegated commits that the segment can no longer report. */
static void await_forgotten_delegates(int segment)
{
    uint64 forgotten = damson_segment_facts(segment).forgotten;
    for (int number = 0; number < MaxBackends; number++) {
        DamsonPost post = damson_read_post(number);
        if ((post.state == DAMSON_DELEGATING || post.state == DAMSON_DELEGATED) &&
            post.delegate == segment && post.xid <= forgotten)
            await_finish(post.xid);
    }
}

/* Invariant 22. */
static void refuse_replaced_server(int segment, uint32 latest_timeline)
{
    DamsonConnection *connection = &damson_member(segment)->connection;
    if (timelines[segment] >= latest_timeline)
        return;
    damson_connection_close(
        connection, psprintf("Its server is on timeline %u, and has been replaced by one on %u.",
                             timelines[segment], latest_timeline));
    damson_connection_raise(connection);
}

void damson_greet_segment(DamsonConnection *connection)
{
    uint64 epoch;
    damson_connection_queue_prepare(connection, DAMSON_ENLIST_STATEMENT,
                                    "SELECT damson._enlist($1, $2)");
    damson_connection_send(connection, call_with_view("_greet", damson_latest_view()));
    damson_connections_wait(&connection, 1);
    if (damson_connection_failed(connection))
        damson_connection_raise(connection);
    if (PQntuples(connection->result) != 1 || PQgetlength(connection->result, 0, 0) != sizeof epoch)
        elog(ERROR, "segment %d sent a malformed greeting", connection->segment);
    memcpy(&epoch, PQgetvalue(connection->result, 0, 0), sizeof epoch);
    epoch = pg_ntoh64(epoch);
    damson_note_epoch(connection->segment, epoch);
    timelines[connection->segment] = damson_timeline_of(epoch);
    refuse_replaced_server(connection->segment, damson_segment_facts(connection->segment).timeline);
    await_forgotten_delegates(connection->segment);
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
    refuse_replaced_server(segment, facts.timeline);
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

void damson_await_delegated(const char *news, size_t bytes)
{
    uint64 xid;
    for (size_t at = 0; at + sizeof xid <= bytes; at += sizeof xid) {
        memcpy(&xid, news + at, sizeof xid);
        await_finish(xid);
    }
}
