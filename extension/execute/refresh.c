#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/matview.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "rewrite/prs2lock.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/acting.h"
#include "catalog/node.h"
#include "catalog/placement.h"
#include "compat/calls.h"
#include "execute/create_as.h"
#include "execute/refresh.h"
#include "table/directory.h"
#include "table/load.h"

typedef struct {
    DestReceiver base;
    Relation view;
    CommandId command;
    uint64 rows;
} Receiver;

PlannedStmt *damson_refresh_without_rows(const PlannedStmt *statement)
{
    const RefreshMatViewStmt *refresh = (RefreshMatViewStmt *) statement->utilityStmt;
    if (damson_node_segment_count() == 0 || !IsA(refresh, RefreshMatViewStmt) ||
        refresh->skipData || refresh->concurrent ||
        !damson_is_table(RangeVarGetRelid(refresh->relation, NoLock, true)) ||
        !damson_is_table(RangeVarGetRelidExtended(refresh->relation, AccessExclusiveLock, 0,
                                                  RangeVarCallbackMaintainsTable, NULL)))
        return NULL;
    PlannedStmt *copy = copyObjectImpl(statement);
    castNode(RefreshMatViewStmt, copy->utilityStmt)->skipData = true;
    return copy;
}

static bool receive(TupleTableSlot *slot, DestReceiver *self)
{
    Receiver *receiver = (Receiver *) self;
    damson_load_rows(receiver->view, &slot, 1, receiver->command);
    receiver->rows++;
    return true;
}

static void start(DestReceiver *self, int operation, TupleDesc columns)
{
    ((Receiver *) self)->command = GetCurrentCommandId(true);
}

/* ModifyTable refuses to change a materialized view. Without it, the plan gives the rows that the
 * engine has not written itself. */
static void drop_modify_table(PlannedStmt *insert)
{
    Plan *input = outerPlan(insert->planTree);
    input->initPlan = list_concat(insert->planTree->initPlan, input->initPlan);
    insert->planTree = input;
    insert->hasReturning = true;
}

static uint64 insert_rows(Relation view, const char *text)
{
    Receiver receiver = {.base = *None_Receiver, .view = view};
    receiver.base.rStartup = start;
    receiver.base.receiveSlot = receive;
    Query *query = copyObjectImpl(linitial(view->rd_rules->rules[0]->actions));
    AcquireRewriteLocks(query, true, false);
    PlannedStmt *insert = damson_plan_insert(RelationGetRelid(view), query, text, NULL);
    drop_modify_table(insert);
    uint64 written = damson_run_insert(insert, text, NULL, NULL, &receiver.base);
    return written + receiver.rows;
}

/* The query is its owner's, and may not reach into the session. */
uint64 damson_fill_view(Oid view, const char *text)
{
    CommandCounterIncrement();
    Relation relation = table_open(view, NoLock);
    DamsonActing acting = damson_act_as_owner(relation);
    uint64 rows = insert_rows(relation, text);
    damson_stop_acting(acting);
    SetMatViewPopulatedState(relation, true);
    table_close(relation, NoLock);
    return rows;
}

void damson_fill_refreshed_view(const PlannedStmt *statement, const char *text)
{
    const RangeVar *name = castNode(RefreshMatViewStmt, statement->utilityStmt)->relation;
    Oid view = RangeVarGetRelid(name, NoLock, false);
    if (get_rel_relkind(view) != RELKIND_MATVIEW ||
        !CheckRelationOidLockedByMe(view, AccessExclusiveLock, false))
        damson_refuse_renamed(name);
    damson_fill_view(view, text);
}

void damson_check_populated(Oid table)
{
    HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
    if (!HeapTupleIsValid(row))
        return;
    bool is_populated = ((Form_pg_class) GETSTRUCT(row))->relispopulated;
    ReleaseSysCache(row);
    if (!is_populated)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("materialized view \"%s\" has not been populated", get_rel_name(table)),
                errhint("Use the REFRESH MATERIALIZED VIEW command."));
}

void damson_check_views_are_seen(const QueryDesc *query)
{
    ListCell *cell;
    foreach (cell, query->plannedstmt->rtable) {
        const RangeTblEntry *entry = lfirst(cell);
        if (entry->rtekind != RTE_RELATION || entry->relkind != RELKIND_MATVIEW ||
            !damson_is_table(entry->relid) || !query->snapshot || !IsMVCCSnapshot(query->snapshot))
            continue;
        Relation view = table_open(entry->relid, AccessShareLock);
        if (damson_storage_is_newer(view, query->snapshot))
            ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                    errmsg("could not serialize access due to concurrent refresh"),
                    errdetail("Materialized view \"%s\" was filled after this snapshot was taken.",
                              RelationGetRelationName(view)),
                    errhint("Retry the transaction. REFRESH CONCURRENTLY keeps the old rows."));
        table_close(view, NoLock);
    }
}
