#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/bytes.h"
#include "compat/planner.h"
#include "execute/host_call.h"
#include "execute/host_stage.h"

#define MOST_STREAMED_BYTES ((size_t) 2 << 20)

/* The request's arguments, as the input of a plan. */
typedef struct {
    CustomScan plan;
    DmHostRequest *request;
    int count;
    DamsonCodec *codecs;
    const DmVector *args; /* the request's, or its stream's latest */
    uint32 row_count;
    uint32 next_row;
    /* If set, the rows seem to end with `partition`, until the plan is rescanned. */
    bool stops_at_partitions;
    int32 partition;
} Input;

/* The stage's rows so far. */
typedef struct {
    DmHostRequest *request;
    int width;
    DamsonCodec *codecs;
    DmBuffer *values;
    DmBuffer *nulls;
    DmBuffer origins;
} Output;

static Datum arg_at(const Input *input, int arg, uint32 row, bool *is_null)
{
    DmExprList planned = input->request->node->values;
    const DmVector *vector = &input->args[arg];
    return damson_datum_at(&input->codecs[arg],
                           arg < (int) planned.count ? planned.items[arg]->type : vector->type,
                           vector, row, is_null);
}

static int32 next_partition(const Input *input)
{
    return *(const int32 *) dm_vector_at(&input->args[input->count - 2], input->next_row);
}

static TupleTableSlot *next_input_row(CustomScanState *state)
{
    Input *input = (Input *) state->ss.ps.plan;
    TupleTableSlot *slot = ExecClearTuple(state->ss.ss_ScanTupleSlot);
    DmHostStream *stream = input->request->stream;
    if (input->next_row == input->row_count) {
        if (!stream || !stream->read(stream))
            return slot;
        input->args = stream->args;
        input->row_count = stream->count;
        input->next_row = 0;
    }
    if (input->stops_at_partitions && next_partition(input) != input->partition)
        return slot;
    ResetExprContext(state->ss.ps.ps_ExprContext);
    MemoryContext caller =
        MemoryContextSwitchTo(state->ss.ps.ps_ExprContext->ecxt_per_tuple_memory);
    for (int arg = 0; arg < input->count; arg++)
        slot->tts_values[arg] = arg_at(input, arg, input->next_row, &slot->tts_isnull[arg]);
    MemoryContextSwitchTo(caller);
    input->next_row++;
    return ExecStoreVirtualTuple(slot);
}

static void begin_input(CustomScanState *state, EState *estate, int flags)
{
}

static void resume_input(CustomScanState *state)
{
    Input *input = (Input *) state->ss.ps.plan;
    input->partition = next_partition(input);
}

static void end_input(CustomScanState *state)
{
}

static Node *create_input_state(CustomScan *plan)
{
    static const CustomExecMethods methods = {.CustomName = "Damson Rows",
                                              .BeginCustomScan = begin_input,
                                              .ExecCustomScan = next_input_row,
                                              .ReScanCustomScan = resume_input,
                                              .EndCustomScan = end_input};
    CustomScanState *state = makeNode(CustomScanState);
    state->methods = &methods;
    return (Node *) state;
}

static bool find_params(Node *node, void *columns)
{
    if (!node || !IsA(node, Param))
        return expression_tree_walker(node, find_params, columns);
    ((Node **) columns)[((Param *) node)->paramid] = node;
    return false;
}

static List *add_target(List *targets, void *expr)
{
    return lappend(targets,
                   makeTargetEntry(expr, (AttrNumber) (list_length(targets) + 1), NULL, false));
}

/* The arguments that the stage does not name are integers. */
static Input *create_input(List *stage, DmHostRequest *request, int count)
{
    static const CustomScanMethods methods = {"Damson Rows", create_input_state};
    Input *input = palloc0(sizeof *input);
    Node **columns = palloc0(sizeof(Node *) * count);
    *input = (Input){.request = request,
                     .args = request->args,
                     .row_count = request->count,
                     .count = count,
                     .codecs = palloc(sizeof(DamsonCodec) * count)};
    NodeSetTag(input, T_CustomScan);
    input->plan.methods = &methods;
    find_params((Node *) stage, (void *) columns);
    for (int arg = 0; arg < count; arg++) {
        Node *column =
            columns[arg] ? columns[arg] : (Node *) makeNullConst(INT4OID, -1, InvalidOid);
        input->codecs[arg] = damson_codec(exprType(column), exprTypmod(column));
        input->plan.custom_scan_tlist = add_target(input->plan.custom_scan_tlist, column);
        input->plan.scan.plan.targetlist =
            add_target(input->plan.scan.plan.targetlist,
                       makeVarFromTargetEntry(INDEX_VAR, llast(input->plan.custom_scan_tlist)));
    }
    return input;
}

static Node *params_as_columns(Node *node, void *context)
{
    const Param *param = (Param *) node;
    if (!node || !IsA(node, Param))
        return expression_tree_mutator(node, params_as_columns, context);
    return (Node *) makeVar(OUTER_VAR, (AttrNumber) (param->paramid + 1), param->paramtype,
                            param->paramtypmod, param->paramcollid, 0);
}

#define ONE(Type, value) ((Type *) memcpy(palloc(sizeof(Type)), &(Type){value}, sizeof(Type)))

/* What the planner would have worked out, from this node's OIDs. */
static void resolve_types(Aggref *call)
{
    Oid types[FUNC_MAX_ARGS];
    ListCell *cell;
    call->aggargtypes = NIL;
    foreach (cell, call->aggdirectargs)
        call->aggargtypes = lappend_oid(call->aggargtypes, exprType(lfirst(cell)));
    foreach (cell, call->args) {
        const TargetEntry *arg = lfirst(cell);
        if (!arg->resjunk)
            call->aggargtypes = lappend_oid(call->aggargtypes, exprType((Node *) arg->expr));
    }
    HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
    if (!tuple)
        elog(ERROR, "cache lookup failed for aggregate %u", call->aggfnoid);
    int count = get_aggregate_argtypes(call, types);
    call->aggtranstype = resolve_aggregate_transtype(
        call->aggfnoid, ((Form_pg_aggregate) GETSTRUCT(tuple))->aggtranstype, types, count);
}

static Plan *aggregate_plan(List *calls, Input *input)
{
    Agg *plan = makeNode(Agg);
    ListCell *cell;
    foreach (cell, (List *) params_as_columns((Node *) calls, NULL)) {
        Aggref *call = lfirst(cell);
        call->aggno = call->aggtransno = foreach_current_index(cell);
        resolve_types(call);
        plan->plan.targetlist = add_target(plan->plan.targetlist, call);
    }
    plan->aggstrategy = AGG_SORTED;
    plan->aggsplit = AGGSPLIT_SIMPLE;
    plan->numCols = 1;
    plan->grpColIdx = ONE(AttrNumber, input->count - 1);
    plan->grpOperators = ONE(Oid, Int4EqualOperator);
    plan->grpCollations = ONE(Oid, InvalidOid);
    outerPlan(plan) = &input->plan.scan.plan;
    return &plan->plan;
}

static Plan *window_plan(List *stage, Input *input)
{
    const WindowClause *frame = lsecond(stage);
    const Param *position = lthird(stage);
    WindowAgg *plan = makeNode(WindowAgg);
    ListCell *cell;
    foreach (cell, (List *) params_as_columns(linitial(stage), NULL))
        plan->plan.targetlist = add_target(plan->plan.targetlist, lfirst(cell));
    plan->winref = frame->winref;
    plan->partNumCols = plan->ordNumCols = 1;
    plan->partColIdx = ONE(AttrNumber, input->count - 1);
    plan->partOperators = ONE(Oid, Int4EqualOperator);
    plan->partCollations = plan->ordCollations = ONE(Oid, InvalidOid);
    plan->ordColIdx = ONE(AttrNumber, position ? position->paramid + 1 : input->count);
    plan->ordOperators =
        ONE(Oid, position ? lookup_type_cache(position->paramtype, TYPECACHE_EQ_OPR)->eq_opr
                          : Int4EqualOperator);
    plan->frameOptions = frame->frameOptions;
    plan->startOffset = frame->startOffset;
    plan->endOffset = frame->endOffset;
    plan->startInRangeFunc = frame->startInRangeFunc;
    plan->endInRangeFunc = frame->endInRangeFunc;
    plan->inRangeAsc = frame->inRangeAsc;
    plan->inRangeNullsFirst = frame->inRangeNullsFirst;
    damson_mark_last_window(plan);
    outerPlan(plan) = &input->plan.scan.plan;
    return &plan->plan;
}

/* Every function counts as using parameter 0, so that a change of it runs them all again. */
static Plan *function_plan(List *stage)
{
    FunctionScan *plan = makeNode(FunctionScan);
    ListCell *cell;
    plan->scan.scanrelid = 1;
    plan->functions = copyObjectImpl(linitial(stage));
    plan->funcordinality = DatumGetBool(lthird_node(Const, stage)->constvalue);
    foreach (cell, plan->functions)
        lfirst_node(RangeTblFunction, cell)->funcparams = bms_make_singleton(0);
    foreach (cell, (List *) lsecond(stage)) {
        const Const *blank = lfirst(cell);
        plan->scan.plan.targetlist =
            add_target(plan->scan.plan.targetlist,
                       makeVar(1, (AttrNumber) (foreach_current_index(cell) + 1), blank->consttype,
                               blank->consttypmod, blank->constcollid, 0));
    }
    return &plan->scan.plan;
}

static void empty_output(Output *output)
{
    output->origins = (DmBuffer){.arena = output->request->arena};
    for (int at = 0; at < output->width; at++)
        output->values[at] = output->nulls[at] = output->origins;
    output->request->rows->count = 0;
}

static Output create_output(DmHostRequest *request, TupleDesc columns)
{
    Output output = {request,
                     columns->natts,
                     palloc(sizeof(DamsonCodec) * columns->natts),
                     palloc(sizeof(DmBuffer) * columns->natts),
                     palloc(sizeof(DmBuffer) * columns->natts),
                     {0}};
    for (int at = 0; at < output.width; at++)
        output.codecs[at] = damson_codec(TupleDescAttr(columns, at)->atttypid,
                                         TupleDescAttr(columns, at)->atttypmod);
    empty_output(&output);
    return output;
}

static void hand_over(const Output *output)
{
    DmHostRows *rows = output->request->rows;
    rows->origins = (DmRow *) output->origins.data;
    rows->vectors = DM_ARRAY(output->request->arena, DmVector, output->width);
    for (int at = 0; at < output->width; at++)
        rows->vectors[at] = (DmVector){.type = output->codecs[at].engine_type,
                                       .values = output->values[at].data,
                                       .nulls = (const uint8 *) output->nulls[at].data};
}

static void pass_on_if_full(Output *output)
{
    DmHostRequest *request = output->request;
    if (request->rows->count < DM_BATCH_ROWS && request->arena->held_bytes < MOST_STREAMED_BYTES)
        return;
    hand_over(output);
    request->stream->write(request->stream);
    dm_arena_release(request->arena);
    empty_output(output);
}

static void take_rows(Output *output, PlanState *plan, DmRow origin)
{
    for (TupleTableSlot *slot = ExecProcNode(plan); !TupIsNull(slot); slot = ExecProcNode(plan)) {
        MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(plan->state));
        slot_getallattrs(slot);
        for (int at = 0; at < output->width; at++) {
            DmValue value = {.string.words = {0, 0}};
            if (!slot->tts_isnull[at])
                damson_encode(&output->codecs[at], slot->tts_values[at], &value,
                              output->request->arena);
            dm_put_bytes(&output->values[at], &value,
                         dm_kind_bytes(output->codecs[at].engine_type.kind));
            dm_put_bytes(&output->nulls[at], &slot->tts_isnull[at], 1);
        }
        dm_put_bytes(&output->origins, &origin, sizeof origin);
        output->request->rows->count++;
        MemoryContextSwitchTo(caller);
        ResetPerTupleExprContext(plan->state);
        if (output->request->stream)
            pass_on_if_full(output);
    }
}

static void set_params(EState *executor, const Input *input, uint32 row)
{
    for (int arg = 0; arg < input->count; arg++) {
        ParamExecData *param = &executor->es_param_exec_vals[arg];
        param->value = arg_at(input, arg, row, &param->isnull);
    }
}

/* PostgreSQL evaluates a frame's offsets once for each scan. */
static void scan_each_partition(Output *output, PlanState *plan, Input *input)
{
    MemoryContext params =
        AllocSetContextCreate(CurrentMemoryContext, "Damson frame offsets", ALLOCSET_SMALL_SIZES);
    input->stops_at_partitions = true;
    while (input->next_row < input->row_count) {
        MemoryContext caller = MemoryContextSwitchTo(params);
        set_params(plan->state, input, input->next_row);
        MemoryContextSwitchTo(caller);
        ExecReScan(plan);
        take_rows(output, plan, 0);
        MemoryContextReset(params);
    }
}

void damson_run_host_stage(List *stage, DmHostRequest *request)
{
    const DmNode *node = request->node;
    bool unnests = node->kind == DM_NODE_UNNEST;
    Input *input = create_input(stage, request, (int) node->values.count + (unnests ? 0 : 2));
    EState *executor = CreateExecutorState();
    MemoryContext caller = MemoryContextSwitchTo(executor->es_query_cxt);
    executor->es_param_exec_vals = palloc0(sizeof(ParamExecData) * input->count);
    PlanState *plan = ExecInitNode(unnests                        ? function_plan(stage)
                                   : node->frame == DM_HOST_GROUP ? aggregate_plan(stage, input)
                                                                  : window_plan(stage, input),
                                   executor, 0);
    Output output = create_output(request, ExecGetResultType(plan));
    if (!unnests && node->frame == DM_HOST_WINDOW &&
        DatumGetBool(lfourth_node(Const, stage)->constvalue)) {
        scan_each_partition(&output, plan, input);
    } else if (!unnests) {
        set_params(executor, input, 0); /* for a frame's offsets */
        take_rows(&output, plan, 0);
    }
    for (DmHostRows *rows = request->rows;
         unnests && rows->next_origin < request->count && rows->count < DM_BATCH_ROWS;
         rows->next_origin++) {
        set_params(executor, input, rows->next_origin);
        plan->chgParam = bms_make_singleton(0);
        take_rows(&output, plan, (DmRow) rows->next_origin);
    }
    hand_over(&output);
    ExecEndNode(plan);
    ExecResetTupleTable(executor->es_tupleTable, false);
    MemoryContextSwitchTo(caller);
    FreeExecutorState(executor);
}
