/* Rows normally stream straight from the engine. They go through a tuplestore if the scan is
 * repeated, or if something else needs the gang before the last one has been fetched. */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"
#include "tcop/pquery.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "catalog/acting.h"
#include "compat/privileges.h"
#include "execute/custom_scan.h"
#include "execute/distribute.h"
#include "execute/explain.h"
#include "gang/gang.h"
#include "table/tid.h"

typedef struct {
    CustomScanState base;
    MemoryContextCallback on_reset;
    const DamsonProgram *program;
    const List *attributes;
    DamsonCodec *codecs;
    bool has_row_ids; /* as the last result, after the attributes */
    int width;        /* of the scan tuple; a stored row has its id after that */
    Datum *values;    /* of the current row, and its id */
    bool *nulls;
    ExprState *recheck;              /* the conditions that the engine tests */
    SubTransactionId subtransaction; /* in which the statement began */
    Portal portal;                   /* that started the run, if any */
    DamsonActor actor;               /* likewise */
    List *held_tables;
    DamsonRun *run;
    const DmResultBatch *batch;
    uint32 next_row;
    Tuplestorestate *store;
    TupleTableSlot *stored_row;
    bool is_stored;      /* all rows that are left are in the store */
    bool repeats;        /* the store is to hold every row */
    bool runs_once;      /* another run might give other rows, so streamed ones are stored too */
    int64 streamed_rows; /* those */
    bool has_gap;        /* an error ended the storing, and took a row with it */
} EngineScan;

/* The scan that holds the gang, if any. */
static EngineScan *holder;

static void drop_hold(void *scan)
{
    damson_gang_drop_hold(scan);
    if (holder == scan)
        holder = NULL;
}

static void forget_run(EngineScan *scan)
{
    drop_hold(scan);
    if (scan->run) {
        damson_run_end_feeds(scan->run);
        MemoryContextDelete(scan->run->memory);
    }
    scan->run = NULL;
    scan->batch = NULL;
}

static TupleDesc with_row_id(TupleDesc columns)
{
    TupleDesc longer = CreateTemplateTupleDesc(columns->natts + 1);
    for (int number = 1; number <= columns->natts; number++)
        TupleDescCopyEntry(longer, (AttrNumber) number, columns, (AttrNumber) number);
    TupleDescInitEntry(longer, (AttrNumber) longer->natts, NULL, INT8OID, -1, 0);
    return longer;
}

static void begin_scan(CustomScanState *node, EState *estate, int flags)
{
    EngineScan *scan = (EngineScan *) node;
    const List *private = ((CustomScan *) node->ss.ps.plan)->custom_private;
    TupleDesc description = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;
    ListCell *cell;
    scan->program = damson_program_from_list(linitial(private));
    scan->attributes = lsecond(private);
    scan->runs_once = boolVal(lfourth(private));
    scan->codecs = palloc(sizeof(DamsonCodec) * list_length(scan->attributes));
    foreach (cell, scan->attributes) {
        const FormData_pg_attribute *attribute = TupleDescAttr(description, lfirst_int(cell) - 1);
        scan->codecs[foreach_current_index(cell)] =
            damson_codec(attribute->atttypid, attribute->atttypmod);
    }
    foreach (cell, scan->program->functions)
        damson_check_function_privilege(lfirst_oid(cell));
    scan->subtransaction = GetCurrentSubTransactionId();
    scan->has_row_ids = node->ss.ss_currentRelation != NULL;
    scan->held_tables = scan->has_row_ids ? NIL : damson_hold_tables(estate);
    scan->width = description->natts;
    scan->values = palloc0(sizeof(Datum) * (scan->width + 1));
    scan->nulls = memset(palloc(scan->width + 1), true, scan->width + 1);
    scan->stored_row =
        ExecInitExtraTupleSlot(estate, with_row_id(description), &TTSOpsMinimalTuple);
    if (estate->es_epq_active)
        scan->recheck = ExecInitQual(((CustomScan *) node->ss.ps.plan)->custom_exprs, &node->ss.ps);
    scan->on_reset = (MemoryContextCallback){.func = drop_hold, .arg = scan};
    MemoryContextRegisterResetCallback(estate->es_query_cxt, &scan->on_reset);
}

static void note_finish(EngineScan *scan)
{
    drop_hold(scan);
    if (scan->base.ss.ps.instrument || scan->run->is_traced)
        damson_collect_replies(scan->run);
}

/* Allocates the values in the current memory context. */
static bool fetch_row(EngineScan *scan)
{
    if (!scan->batch || scan->next_row == scan->batch->count) {
        if (scan->run->has_finished)
            return false;
        scan->batch = NULL; /* in case of an error */
        scan->batch = damson_run_next(scan->run);
        scan->next_row = 0;
        if (!scan->batch) {
            note_finish(scan);
            return false;
        }
    }
    const DmPlan *plan = scan->run->plan;
    ListCell *cell;
    foreach (cell, scan->attributes) {
        int result = foreach_current_index(cell);
        int attribute = lfirst_int(cell) - 1;
        scan->values[attribute] = damson_datum_at(
            &scan->codecs[result], dm_column_type(plan, plan->results.items[result]),
            &scan->batch->vectors[result], scan->next_row, &scan->nulls[attribute]);
    }
    if (scan->has_row_ids) {
        const int64 *ids = scan->batch->vectors[plan->results.count - 1].values;
        scan->values[scan->width] = Int64GetDatum(ids[scan->next_row]);
        scan->nulls[scan->width] = false;
    }
    scan->next_row++;
    return true;
}

static void free_gang(void *argument);

static void hold_gang(EngineScan *scan)
{
    damson_gang_hold(free_gang, scan);
    holder = scan;
}

static bool has_failed_portal(const EngineScan *scan)
{
    return scan->portal && scan->portal->status == PORTAL_FAILED;
}

static void store_the_rest(EngineScan *scan)
{
    TupleDesc description = scan->stored_row->tts_tupleDescriptor;
    if (has_failed_portal(scan)) { /* in an exception block */
        damson_run_abandon(scan->run);
        drop_hold(scan);
        return;
    }
    if (scan->run->is_in_host_call) {
        hold_gang(scan);
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("an immutable function cannot read a distributed table"),
                errhint("Declare the function STABLE or VOLATILE."));
    }
    MemoryContext row_memory =
        AllocSetContextCreate(scan->run->memory, "Damson row", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(row_memory);
    scan->has_gap = true;
    while (fetch_row(scan)) {
        tuplestore_putvalues(scan->store, description, scan->values, scan->nulls);
        MemoryContextReset(row_memory);
    }
    MemoryContextSwitchTo(caller);
    tuplestore_skiptuples(scan->store, scan->streamed_rows, true);
    scan->has_gap = false;
    scan->is_stored = true;
}

static void free_gang(void *argument)
{
    EngineScan *scan = argument;
    if (scan->run->replies)
        return;
    DamsonActing acting = damson_act_again_as(scan->actor);
    store_the_rest(scan);
    damson_stop_acting(acting);
}

static void free_gang_before_drop(Portal portal)
{
    if (IsTransactionState())
        damson_gang_acquire();
}

/* A failed cursor is dropped without an end to its scans. The segments would then lose their
 * coordinator in the middle of a request, and with it the transaction that caught the error. */
static void watch_failed_cursor(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
                                void *unused)
{
    if (event == SUBXACT_EVENT_ABORT_SUB && holder && has_failed_portal(holder) &&
        holder->portal->createSubid != id)
        holder->portal->cleanup = free_gang_before_drop;
}

static void start(EngineScan *scan)
{
    PlanState *state = &scan->base.ss.ps;
    MemoryContext caller = MemoryContextSwitchTo(state->state->es_query_cxt);
    if (!scan->store)
        scan->store = tuplestore_begin_heap(false, false, work_mem);
    DamsonLaunch launch = damson_launch_prepare(scan->program, state);
    scan->run = launch.run;
    scan->portal = ActivePortal;
    MemoryContextSwitchTo(scan->run->memory);
    scan->actor = damson_current_actor();
    damson_launch(&launch, state->state);
    MemoryContextSwitchTo(caller);
    if (scan->run->uses_gang)
        hold_gang(scan);
    /* Rolling back a savepoint cancels the requests that began in it, but not an older cursor. */
    if (scan->repeats ||
        (scan->run->uses_gang && GetCurrentSubTransactionId() != scan->subtransaction))
        store_the_rest(scan);
}

static void check_for_gap(const EngineScan *scan)
{
    if (scan->has_gap)
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("cannot go on with a query that has failed"),
            errdetail("An error occurred while its rows were set aside for another statement."));
}

static void store_all(EngineScan *scan)
{
    if (!scan->run && !scan->is_stored)
        start(scan);
    check_for_gap(scan);
    if (!scan->is_stored)
        store_the_rest(scan);
}

/* Replaces a recheck's copy of a scan by the statement's own. */
static bool find_original(PlanState *state, void *place)
{
    PlanState **scan = place;
    if (!state || state->plan != (*scan)->plan)
        return state && planstate_tree_walker(state, find_original, place);
    *scan = state;
    return true;
}

/* A recheck has its own copy of each subplan, which must find the rows that the statement found. */
static void copy_first_run(EngineScan *scan)
{
    PlanState *found = &scan->base.ss.ps;
    EState *recheck = found->state;
    ListCell *cell;
    foreach (cell, recheck->es_epq_active->parentestate->es_subplanstates) {
        if (find_original(lfirst(cell), (void *) &found))
            break;
    }
    EngineScan *original = (EngineScan *) found;
    if (original == scan)
        return;
    store_all(original);
    MemoryContext caller = MemoryContextSwitchTo(recheck->es_query_cxt);
    scan->store = tuplestore_begin_heap(false, false, work_mem);
    MemoryContextSwitchTo(caller);
    tuplestore_select_read_pointer(
        original->store, tuplestore_alloc_read_pointer(original->store, EXEC_FLAG_REWIND));
    tuplestore_rescan(original->store);
    while (tuplestore_gettupleslot(original->store, true, false, scan->stored_row))
        tuplestore_puttupleslot(scan->store, scan->stored_row);
    tuplestore_select_read_pointer(original->store, 0);
    scan->is_stored = true;
}

static TupleTableSlot *show_row(EngineScan *scan, const Datum *values, const bool *nulls)
{
    TupleTableSlot *slot = scan->base.ss.ss_ScanTupleSlot;
    memcpy(slot->tts_values, values, sizeof(Datum) * scan->width);
    memcpy(slot->tts_isnull, nulls, scan->width);
    if (scan->has_row_ids) {
        int64 id = DatumGetInt64(values[scan->width]);
        slot->tts_tid = scan->run->uses_gang ? damson_shell_tid(id) : damson_tid_of(id);
        slot->tts_tableOid = RelationGetRelid(scan->base.ss.ss_currentRelation);
    }
    return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *next_tuple(ScanState *node)
{
    EngineScan *scan = (EngineScan *) node;
    TupleTableSlot *none = ExecClearTuple(node->ss_ScanTupleSlot);
    if (!scan->store && scan->runs_once && node->ps.state->es_epq_active)
        copy_first_run(scan);
    if (!scan->run && !scan->is_stored)
        start(scan);
    check_for_gap(scan);
    if (scan->is_stored) {
        if (!tuplestore_gettupleslot(scan->store, true, false, scan->stored_row))
            return none;
        slot_getallattrs(scan->stored_row);
        return show_row(scan, scan->stored_row->tts_values, scan->stored_row->tts_isnull);
    }
    MemoryContext caller = MemoryContextSwitchTo(node->ps.ps_ExprContext->ecxt_per_tuple_memory);
    bool found = fetch_row(scan);
    MemoryContextSwitchTo(caller);
    if (found && scan->runs_once) {
        tuplestore_putvalues(scan->store, scan->stored_row->tts_tupleDescriptor, scan->values,
                             scan->nulls);
        scan->streamed_rows++;
    }
    return found ? show_row(scan, scan->values, scan->nulls) : none;
}

/* While a changed row is rechecked, a table's scan is handed its row, in any kind of slot. A scan
 * of no table is asked here to fetch. */
static bool passes_recheck(ScanState *node, TupleTableSlot *slot)
{
    if (!node->ss_currentRelation)
        return !TTS_EMPTY(next_tuple(node));
    slot_getallattrs(slot);
    node->ps.ps_ExprContext->ecxt_scantuple = slot;
    return ExecQual(((EngineScan *) node)->recheck, node->ps.ps_ExprContext);
}

static TupleTableSlot *execute_scan(CustomScanState *node)
{
    return ExecScan(&node->ss, next_tuple, passes_recheck);
}

static void stop(EngineScan *scan)
{
    if (scan->run && scan->run->query && !scan->has_gap) {
        scan->batch = NULL;
        damson_run_stop(scan->run);
        note_finish(scan);
    }
}

/* A program takes nothing from the plan around it, so the same rows do each time. */
static void rescan(CustomScanState *node)
{
    EngineScan *scan = (EngineScan *) node;
    ExecScanReScan(&node->ss);
    if (!scan->run && !scan->is_stored)
        return;
    if (scan->repeats || scan->runs_once) {
        store_all(scan);
        tuplestore_rescan(scan->store);
        return;
    }
    stop(scan);
    forget_run(scan);
    tuplestore_clear(scan->store);
    scan->is_stored = false;
    scan->repeats = true;
}

static void end_scan(CustomScanState *node)
{
    EngineScan *scan = (EngineScan *) node;
    stop(scan);
    forget_run(scan);
    if (scan->store)
        tuplestore_end(scan->store);
    damson_release_tables(scan->held_tables);
}

static void explain_scan(CustomScanState *node, List *ancestors, ExplainState *explain)
{
    EngineScan *scan = (EngineScan *) node;
    const String *reason = lthird(((CustomScan *) node->ss.ps.plan)->custom_private);
    if (reason)
        ExplainPropertyText("Fallback Reason", psprintf("the engine lacks %s", reason->sval),
                            explain);
    stop(scan);
    damson_explain(scan->run ? scan->run : damson_run_to_show(scan->program, &node->ss.ps),
                   explain);
}

static const CustomExecMethods exec_methods = {
    .CustomName = "Damson",
    .BeginCustomScan = begin_scan,
    .ExecCustomScan = execute_scan,
    .ReScanCustomScan = rescan,
    .EndCustomScan = end_scan,
    .ExplainCustomScan = explain_scan,
};

static Node *create_state(CustomScan *plan)
{
    EngineScan *scan = palloc0(sizeof *scan);
    NodeSetTag(scan, T_CustomScanState);
    scan->base.methods = &exec_methods;
    return (Node *) scan;
}

static const CustomScanMethods scan_methods = {"Damson", create_state};

CustomScan *damson_custom_scan_create(const DamsonProgram *program, List *attributes,
                                      const char *fallback_reason, bool runs_once)
{
    CustomScan *scan = makeNode(CustomScan);
    scan->methods = &scan_methods;
    scan->flags = CUSTOMPATH_SUPPORT_PROJECTION;
    scan->custom_private = list_make4(damson_program_to_list(program), attributes,
                                      fallback_reason ? makeString(pstrdup(fallback_reason)) : NULL,
                                      makeBoolean(runs_once));
    return scan;
}

bool damson_is_custom_scan(const Plan *plan)
{
    return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &scan_methods;
}

void damson_register_custom_scan(void)
{
    RegisterCustomScanMethods(&scan_methods);
    RegisterSubXactCallback(watch_failed_cursor, NULL);
    damson_set_request_handler(DAMSON_REQUEST_QUERY, damson_serve_query);
}
