#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "fmgr.h"
#include "miscadmin.h"

#include "catalog/node.h"
#include "compat/calls.h"
#include "gang/dispatch.h"
#include "txn/commit_map.h"
#include "txn/participant.h"
#include "txn/replication.h"
#include "txn/states.h"
#include "txn/visibility.h"

static DamsonState state = DAMSON_PART_IDLE;

static void advance(DamsonEvent event)
{
    state = damson_next_state(state, event);
    damson_fault_point(state);
}

void damson_report_request(bool writes, StringInfo news)
{
    if (!writes)
        return;
    if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
        advance(DAMSON_ON_WRITE);
    damson_map_list_delegated(news);
}

PG_FUNCTION_INFO_V1(damson_enlist);
Datum damson_enlist(PG_FUNCTION_ARGS)
{
    damson_require_coordinator();
    const bytea *view_bytes = PG_GETARG_BYTEA_PP(0), *message = PG_GETARG_BYTEA_PP(1);
    const DamsonView *view =
        damson_read_view(VARDATA_ANY(view_bytes), VARSIZE_ANY_EXHDR(view_bytes));
    DamsonEnlistment enlistment;
    if (VARSIZE_ANY_EXHDR(message) != sizeof enlistment)
        ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION), errmsg("the enlistment is malformed"));
    memcpy(&enlistment, VARDATA_ANY(message), sizeof enlistment);

    /* PREPARE would assign one anyway. */
    TransactionId local_xid = GetTopTransactionId();
    TransactionId *children;
    damson_map_enlist(view,
                      &(DamsonMapEntry){.run = view->run,
                                        .xid = enlistment.xid,
                                        .local_xid = local_xid,
                                        .database = MyDatabaseId,
                                        .has_children = xactGetCommittedChildren(&children) > 0 ||
                                                        IsSubTransaction(),
                                        .is_delegated = enlistment.is_delegated});
    ForceSyncCommit(); /* as a PREPARE is, whatever this node's synchronous_commit says */
    advance(enlistment.is_delegated ? DAMSON_ON_ONE_PHASE : DAMSON_ON_TWO_PHASES);
    PG_RETURN_VOID();
}

void damson_begin_finishing(void)
{
    advance(DAMSON_ON_VERDICT);
}

static void on_commit(void)
{
    if (state == DAMSON_PART_IDLE && TransactionIdIsValid(GetTopTransactionIdIfAny()))
        damson_count_local_commit();
    if (state != DAMSON_PART_IDLE)
        damson_insist_on_standby(XactLastCommitEnd);
    advance(DAMSON_ON_COMMIT);
    if (state != DAMSON_PART_IDLE)
        advance(DAMSON_ON_DONE);
}

/* The two events that come first only check, while an error is still an abort. */
static void on_transaction(XactEvent event, void *unused)
{
    if (damson_node_segment_id() < 0)
        return;
    damson_forget_view();
    if (event == XACT_EVENT_PRE_COMMIT) {
        damson_next_state(state, DAMSON_ON_COMMIT);
    } else if (event == XACT_EVENT_PRE_PREPARE && damson_is_gang_connection()) {
        damson_next_state(state, DAMSON_ON_SUCCESS);
    } else if (event == XACT_EVENT_COMMIT) {
        on_commit();
    } else if (event == XACT_EVENT_PREPARE && damson_is_gang_connection()) {
        damson_insist_on_standby(GetFlushRecPtr(NULL)); /* the record's own end is gone by now */
        advance(DAMSON_ON_SUCCESS);
        advance(DAMSON_ON_DONE);
    } else if (event == XACT_EVENT_ABORT) {
        advance(DAMSON_ON_ABORT);
    }
}

void damson_take_part_in_transactions(void)
{
    RegisterXactCallback(on_transaction, NULL);
}
