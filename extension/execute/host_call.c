#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "execute/host_call.h"
#include "execute/host_stage.h"

typedef struct {
    ExprState *state;
    DamsonKeyer *keyer; /* instead, for a sort key */
    DamsonCodec result;
    DamsonCodec *args;
    ParamExecData *values;
} Callee;

struct DamsonHost {
    const DamsonProgram *program;
    Snapshot snapshot;
    MemoryContext memory;
    ExprContext *context;
    Callee *callees; /* each is made when it is first called */
};

DamsonHost *damson_host_create(const DamsonProgram *program, Snapshot snapshot)
{
    DamsonHost *host = palloc(sizeof *host);
    *host = (DamsonHost){.program = program,
                         .snapshot = snapshot,
                         .memory = CurrentMemoryContext,
                         .context = CreateStandaloneExprContext(),
                         .callees = palloc0(sizeof(Callee) * list_length(program->host_calls))};
    return host;
}

DamsonCodec damson_local_codec(const DamsonProgram *program, DmType type)
{
    return damson_codec(list_nth_oid(program->local_types, type.local_type - 1), -1);
}

static bool find_arg_codecs(Node *node, void *codecs)
{
    if (!node || !IsA(node, Param))
        return expression_tree_walker(node, find_arg_codecs, codecs);
    const Param *param = (Param *) node;
    ((DamsonCodec *) codecs)[param->paramid] = damson_codec(param->paramtype, param->paramtypmod);
    return false;
}

static const Callee *callee_of(DamsonHost *host, const DmExpr *call)
{
    Callee *callee = &host->callees[call->id];
    if (callee->args)
        return callee;
    MemoryContext caller = MemoryContextSwitchTo(host->memory);
    Node *body = list_nth(host->program->host_calls, (int) call->id);
    callee->args = palloc(sizeof(DamsonCodec) * call->args.count);
    callee->values = palloc0(sizeof(ParamExecData) * call->args.count);
    if (call->op == DM_OP_SORT_KEY) {
        callee->args[0] = damson_codec(exprType(linitial((List *) body)), -1);
        callee->keyer = damson_keyer_of(body);
        if (!callee->keyer)
            elog(ERROR, "this node cannot compare values of type %u", callee->args[0].type);
    } else {
        callee->result = damson_codec(exprType(body), exprTypmod(body));
        find_arg_codecs(body, callee->args);
        callee->state = ExecInitExpr((Expr *) body, NULL);
    }
    MemoryContextSwitchTo(caller);
    return callee;
}

/* Returns false, and writes nothing, if the result is NULL. */
static bool call_once(const DamsonHost *host, const Callee *callee, void *value, DmArena *arena)
{
    bool is_null;
    if (callee->keyer) {
        if (callee->values->isnull)
            return false;
        *(DmString *) value =
            damson_sort_key(callee->keyer, callee->values->value, host->snapshot, arena);
        return true;
    }
    Datum result = ExecEvalExpr(callee->state, host->context, &is_null);
    if (!is_null)
        damson_encode(&callee->result, result, value, arena);
    return !is_null;
}

static DmVector evaluate(DamsonHost *host, const DmQuery *query, const DmHostRequest *request)
{
    const DmExpr *call = request->expr;
    const Callee *callee = callee_of(host, call);
    size_t width = dm_kind_bytes(call->type.kind);
    char *values = dm_alloc_zero(request->arena, width * request->count);
    bool *nulls = DM_ARRAY(request->arena, bool, request->count);
    bool has_nulls = false;
    host->context->ecxt_param_exec_vals = callee->values;
    for (uint32 row = 0; row < request->count; row++) {
        CHECK_FOR_INTERRUPTS();
        if (dm_query_has_failed(query))
            return (DmVector){0};
        ResetExprContext(host->context);
        for (uint32 arg = 0; arg < (call->op == DM_OP_HOST ? call->args.count : 1); arg++)
            callee->values[arg].value =
                damson_datum_at(&callee->args[arg], dm_arg(call, arg)->type, &request->args[arg],
                                row, &callee->values[arg].isnull);
        nulls[row] = !call_once(host, callee, values + row * width, request->arena);
        has_nulls |= nulls[row];
    }
    DmVector results = {
        .type = call->type, .values = values, .nulls = has_nulls ? (uint8_t *) nulls : NULL};
    return call->type.kind == DM_NUMERIC
               ? dm_vector_narrow(&results, request->count, request->arena)
               : results;
}

void damson_host_serve(DamsonHost *host, const DmQuery *query, DmHostRequest *request)
{
    MemoryContext caller = MemoryContextSwitchTo(host->context->ecxt_per_tuple_memory);
    if (request->task == DM_HOST_EVALUATE) {
        request->result = evaluate(host, query, request);
    } else if (request->task == DM_HOST_STAGE) {
        damson_run_host_stage(list_nth(host->program->host_calls, (int) request->node->source),
                              request);
    } else {
        DamsonCodec codec = damson_local_codec(host->program, request->type);
        request->result = (request->task == DM_HOST_EXPORT ? damson_export : damson_import)(
            &codec, request->args, request->count, request->arena);
    }
    MemoryContextSwitchTo(caller);
    ResetExprContext(host->context);
}
