#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "executor/nodeSubplan.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"

#include "compat/calls.h"
#include "compat/privileges.h"
#include "execute/bulk_write.h"
#include "execute/distribute.h"
#include "execute/explain.h"
#include "execute/turns.h"
#include "gang/gang.h"
#include "table/copies.h"
#include "table/estimate.h"
#include "table/load.h"
#include "table/tid.h"

typedef struct {
    CustomScanState base;
    const DamsonProgram *program;
    CmdType operation;
    bool counts;  /* towards the command tag */
    Index target; /* in the range table */
    bool may_not_repeat;
    const List *init_plans; /* of the plan below */
    int flags;
    List *held_tables;
    DamsonTurn turn;
    DamsonRun *run;
    int64 *contested; /* row ids, sorted */
    size_t contested_count;
    bool was_undone; /* so that all rows are redone */
    PlanState *redo; /* PostgreSQL's own plan, started only if it is needed */
    AttrNumber ctid;
} BulkWrite;

static void begin(CustomScanState *node, EState *estate, int flags)
{
    BulkWrite *write = (BulkWrite *) node;
    const List *private = ((CustomScan *) node->ss.ps.plan)->custom_private;
    ListCell *cell;
    write->program = damson_program_from_list(linitial(private));
    write->operation = intVal(lsecond(private));
    write->counts = intVal(lthird(private));
    write->target = intVal(lfourth(private));
    write->may_not_repeat = boolVal(list_nth(private, 4));
    write->init_plans = list_nth(private, 5);
    write->flags = flags;
    write->held_tables = damson_hold_tables(estate);
    foreach (cell, write->program->functions)
        damson_check_function_privilege(lfirst_oid(cell));
    /* Its rows are its input's, in whatever kind of slot. */
    node->ss.ps.resultopsset = true;
    node->ss.ps.resultopsfixed = false;
}

static int compare_ids(const void *a, const void *b)
{
    return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

static void count_in_shell(const BulkWrite *write, int64 rows)
{
    Relation shell = ExecGetRangeTableRelation(write->base.ss.ps.state, write->target, true);
    if (write->operation != CMD_UPDATE)
        damson_note_row_change(shell, write->operation == CMD_INSERT ? rows : -rows);
    for (int64 row = 0; write->operation == CMD_UPDATE && row < rows; row++)
        pgstat_count_heap_update(shell, false, false);
}

static List *assigned_columns(const BulkWrite *write)
{
    EState *estate = write->base.ss.ps.state;
    if (!estate->es_result_relations)
        return NIL; /* a materialized view is filled without ModifyTable */
    ResultRelInfo *target = estate->es_result_relations[write->target - 1];
    return damson_column_positions(
        target->ri_RelationDesc,
        bms_union(ExecGetInsertedCols(target, estate), ExecGetUpdatedCols(target, estate)));
}

static void run_engine(BulkWrite *write)
{
    EState *estate = write->base.ss.ps.state;
    DamsonLaunch launch = damson_launch_prepare(write->program, &write->base.ss.ps);
    DamsonRun *run = write->run = launch.run;
    run->write = (DamsonWrite){estate->es_output_cid, assigned_columns(write)};
    damson_launch(&launch, estate);
    while (damson_run_next(run)) {
    }
    damson_run_end_feeds(run);
    damson_collect_replies(run);
}

/* A redo that may find other rows or values than the engine did cannot finish the engine's work. */
static void run_engine_or_undo(BulkWrite *write)
{
    MemoryContext caller = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    ErrorData *volatile error = NULL;
    /* A function may read what an outer statement is inserting, and could not finish that load. */
    damson_finish_loads_since(FirstCommandId);
    BeginInternalSubTransaction(NULL);
    MemoryContextSwitchTo(caller);
    PG_TRY();
    {
        run_engine(write);
        write->was_undone = write->run->tables->written.contested.len > 0;
        if (!write->was_undone)
            ReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(caller);
        error = CopyErrorData();
        FlushErrorState();
    }
    PG_END_TRY();
    if (error || write->was_undone)
        RollbackAndReleaseCurrentSubTransaction();
    MemoryContextSwitchTo(caller);
    CurrentResourceOwner = owner;
    if (error)
        ReThrowError(error);
}

static void run_program(BulkWrite *write)
{
    EState *estate = write->base.ss.ps.state;
    Relation table = ExecGetRangeTableRelation(estate, write->target, true);
    damson_queue_to_write(table);
    if (write->operation != CMD_INSERT)
        write->turn = damson_take_turn(RelationGetRelid(table));
    if (write->may_not_repeat)
        run_engine_or_undo(write);
    else
        run_engine(write);
    damson_end_taking(&write->turn);
    if (write->was_undone)
        return;

    const DamsonWritten *written = &write->run->tables->written;
    if (write->counts)
        estate->es_processed += written->rows;
    if (write->run->plan->root->spread != DM_ON_COORDINATOR)
        count_in_shell(write, (int64) written->rows);
    write->contested = (int64 *) written->contested.data;
    write->contested_count = written->contested.len / sizeof(int64);
    qsort(write->contested, write->contested_count, sizeof(int64), compare_ids);
}

static void start_redo(BulkWrite *write)
{
    EState *estate = write->base.ss.ps.state;
    Plan *plan = outerPlan(write->base.ss.ps.plan);
    MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
    ListCell *cell;
    write->redo = ExecInitNode(plan, estate, write->flags);
    write->ctid = ExecFindJunkAttributeInTlist(plan->targetlist, "ctid");
    /* A recheck is given their values, and must not compute its own. */
    foreach (cell, estate->es_epq_active ? NIL : write->init_plans)
        write->redo->initPlan =
            lappend(write->redo->initPlan, ExecInitSubPlan(lfirst(cell), write->redo));
    MemoryContextSwitchTo(caller);
}

static TupleTableSlot *next_own_row(BulkWrite *write)
{
    if (!write->redo)
        start_redo(write);
    return ExecProcNode(write->redo);
}

static bool is_contested(const BulkWrite *write, TupleTableSlot *row)
{
    bool is_null;
    ItemPointer tid = (ItemPointer) DatumGetPointer(slot_getattr(row, write->ctid, &is_null));
    int64 id = write->run->plan->root->spread == DM_ON_COORDINATOR ? damson_row_id(tid, -1)
                                                                   : damson_shell_row_id(tid);
    return bsearch(&id, write->contested, write->contested_count, sizeof id, compare_ids);
}

static TupleTableSlot *next_contested_row(BulkWrite *write)
{
    TupleTableSlot *row;
    damson_gang_use_pinned_snapshot(true);
    do {
        row = next_own_row(write);
    } while (!TupIsNull(row) && !is_contested(write, row));
    damson_gang_use_pinned_snapshot(false);
    return row;
}

static TupleTableSlot *execute(CustomScanState *node)
{
    BulkWrite *write = (BulkWrite *) node;
    if (node->ss.ps.state->es_epq_active)
        return next_own_row(write); /* a copy of this node, rechecking one row */
    if (!write->run)
        run_program(write);
    TupleTableSlot *row = write->was_undone            ? next_own_row(write)
                          : write->contested_count > 0 ? next_contested_row(write)
                                                       : NULL;
    if (TupIsNull(row))
        damson_end_turn(&write->turn);
    else if (write->was_undone)
        write->contested_count++; /* for EXPLAIN */
    return row;
}

static void rescan(CustomScanState *node)
{
    BulkWrite *write = (BulkWrite *) node;
    if (!write->redo)
        return;
    if (node->ss.ps.chgParam)
        UpdateChangedParamSet(write->redo, node->ss.ps.chgParam);
    ExecReScan(write->redo);
}

static void end(CustomScanState *node)
{
    ExecEndNode(((BulkWrite *) node)->redo);
    damson_release_tables(((BulkWrite *) node)->held_tables);
}

static void explain(CustomScanState *node, List *ancestors, ExplainState *state)
{
    const BulkWrite *write = (BulkWrite *) node;
    if (write->contested_count > 0)
        ExplainPropertyUInteger("Rows Redone after Conflicts", NULL, write->contested_count, state);
    damson_explain(write->run ? write->run : damson_run_to_show(write->program, &node->ss.ps),
                   state);
}

static const CustomExecMethods exec_methods = {
    .CustomName = "Damson Write",
    .BeginCustomScan = begin,
    .ExecCustomScan = execute,
    .ReScanCustomScan = rescan,
    .EndCustomScan = end,
    .ExplainCustomScan = explain,
};

static Node *create_state(CustomScan *plan)
{
    BulkWrite *write = palloc0(sizeof *write);
    NodeSetTag(write, T_CustomScanState);
    write->base.methods = &exec_methods;
    return (Node *) write;
}

static const CustomScanMethods scan_methods = {"Damson Write", create_state};

void damson_add_bulk_write(PlannedStmt *statement, const DamsonTranslation *translation)
{
    ModifyTable *modify = castNode(ModifyTable, statement->planTree);
    Plan *input = outerPlan(modify);
    CustomScan *scan = makeNode(CustomScan);
    Plan *plan = &scan->scan.plan;
    ListCell *cell;
    scan->methods = &scan_methods;
    scan->custom_private = list_make4(
        damson_program_to_list(&translation->program), makeInteger(modify->operation),
        makeInteger(modify->canSetTag), makeInteger(linitial_int(modify->resultRelations)));
    foreach (cell, input->targetlist) {
        TargetEntry *entry = flatCopyTargetEntry(lfirst(cell));
        /* ModifyTable wants to see for itself that a dropped column gets a NULL. */
        if (!IsA(entry->expr, Const))
            entry->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, entry);
        plan->targetlist = lappend(plan->targetlist, entry);
    }
    plan->plan_rows = translation->rows;
    plan->total_cost = input->total_cost;
    plan->plan_node_id = input->plan_node_id;
    plan->extParam = bms_copy(input->extParam);
    plan->allParam = bms_copy(input->allParam);
    scan->custom_private =
        list_concat(scan->custom_private,
                    list_make2(makeBoolean(translation->may_not_repeat), modify->plan.initPlan));
    modify->plan.initPlan = NIL;
    outerPlan(plan) = input;
    outerPlan(modify) = plan;
    statement->invalItems = list_concat(statement->invalItems, translation->invalidations);
}

void damson_register_bulk_write(void)
{
    RegisterCustomScanMethods(&scan_methods);
}
