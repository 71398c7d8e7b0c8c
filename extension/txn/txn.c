#include "postgres.h"

#include "access/xact.h"
#include "nodes/parsenodes.h"
#include "storage/procarray.h"

#include "catalog/node.h"
#include "catalog/worker.h"
#include "gang/dispatch.h"
#include "gang/isolation.h"
#include "gang/roster.h"
#include "txn/board.h"
#include "txn/commit.h"
#include "txn/commit_map.h"
#include "txn/decision.h"
#include "txn/delegation.h"
#include "txn/greeting.h"
#include "txn/guests.h"
#include "txn/monitor_calls.h"
#include "txn/participant.h"
#include "txn/segment_facts.h"
#include "txn/txn.h"
#include "txn/view.h"
#include "txn/visibility.h"

void damson_txn_init(void)
{
    damson_isolation = (DamsonIsolation){.greet = damson_greet_segment,
                                         .describe = damson_describe_snapshot,
                                         .follow = damson_await_delegated,
                                         .admit = damson_admit_view,
                                         .snapshot = damson_view_snapshot,
                                         .report = damson_report_request};
    if (damson_node_segment_id() >= 0 || damson_node_is_unattached()) {
        damson_reserve_commit_map();
        damson_reserve_guests();
        damson_take_part_in_transactions();
    }
    if (damson_node_segment_id() < 0) {
        damson_reserve_roster();
        damson_reserve_board();
        damson_reserve_segment_facts();
        damson_reserve_decisions();
        damson_reserve_delegation();
        damson_reserve_monitor_calls();
        damson_follow_transactions();
        damson_register_permanent_worker("damson monitor", "damson_monitor_main");
    } else {
        damson_register_permanent_worker("damson keeper", "damson_keeper_main");
    }
}

/* A view can hide more xids than the server has processes, and a parallel worker would copy them
 * into an array of that size. Out of parallel mode, the leader runs the whole plan. */
void damson_txn_before_query(QueryDesc *query)
{
    if (!query->plannedstmt->parallelModeNeeded || query->snapshot == NULL ||
        query->snapshot->xcnt <= (uint32) GetMaxSnapshotXidCount())
        return;
    query->plannedstmt =
        memcpy(palloc(sizeof(PlannedStmt)), query->plannedstmt, sizeof(PlannedStmt));
    query->plannedstmt->parallelModeNeeded = false;
}

void damson_txn_before_utility(const Node *statement)
{
    if (!IsA(statement, TransactionStmt))
        return;
    TransactionStmtKind kind = ((const TransactionStmt *) statement)->kind;
    /* Its name could pass for a distributed transaction's. */
    if (kind == TRANS_STMT_PREPARE && IsTransactionState() && damson_segment_runs_user_code())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("only a superuser can prepare a transaction on a segment"));
    if (damson_is_gang_connection() &&
        (kind == TRANS_STMT_COMMIT_PREPARED || kind == TRANS_STMT_ROLLBACK_PREPARED))
        damson_begin_finishing();
}
