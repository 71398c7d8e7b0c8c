/* aggregates.c: PostgreSQL's aggregates, in terms of the few that the engine has, or else for the
 * host. */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "translate/translator.h"

typedef struct {
    DamsonTranslator *t;
    DmNode *node;
    DmExpr *arg;  /* NULL in the rows that FILTER rejects; absent for count(*) */
    int distinct; /* the position of its distinct value, or -1 */
} Call;

int damson_distinct_position(const DamsonGrouping *grouping, DmColumn column)
{
    for (uint32_t at = 0; at < grouping->distinct_results.count; at++) {
        if (grouping->distinct_results.items[at] == column)
            return (int) grouping->distinct_of.items[at];
    }
    return -1;
}

static DmExpr *define(const Call *call, DmAggregate function, DmType type, DmExpr *arg)
{
    DmPlan *plan = call->t->plan;
    DamsonGrouping *grouping = &call->t->level->grouping;
    DM_EACH (known, call->node->defines) {
        if (known->source == function && (!arg || dm_expr_equal(known->args.items[0], arg)) &&
            damson_distinct_position(grouping, known->column) == call->distinct)
            return dm_expr_column(plan, known->column);
    }
    DmColumn column = dm_node_define(plan, call->node, type, NULL, function, arg);
    if (call->distinct >= 0) {
        DM_APPEND(plan->arena, grouping->distinct_results, column);
        DM_APPEND(plan->arena, grouping->distinct_of, call->distinct);
    }
    return dm_expr_column(plan, column);
}

/* Without keys, the aggregate may yet become the optional side of a join or a sum of counts, and
 * in both no input shows as NULL. */
static DmExpr *count(const Call *call)
{
    DmExpr *rows = define(call, call->arg ? DM_COUNT : DM_COUNT_ROWS, DM_TYPE(DM_INT64), call->arg);
    const Query *query = call->t->level->query;
    return query->groupClause && !query->groupingSets ? rows
                                                      : dm_expr_zero_if_null(call->t->plan, rows);
}

static DmExpr *sum(const Call *call, DmExpr *arg)
{
    DmType type = {.kind = arg->type.kind, .scale = arg->type.scale};
    if (type.kind == DM_INT32)
        type.kind = DM_INT64;
    else if (type.kind == DM_INT64 || type.kind == DM_DECIMAL)
        type.kind = DM_NUMERIC;
    return define(call, DM_SUM, type, arg);
}

static DmExpr *average(const Call *call)
{
    DamsonTranslator *t = call->t;
    DmType type = {.kind = DM_NUMERIC, .scale = DAMSON_USUAL_QUOTIENT_SCALE};
    DmExpr *total;
    if (call->arg->type.kind == DM_FLOAT32 || call->arg->type.kind == DM_FLOAT64) {
        /* Unlike sum, PostgreSQL's avg starts from 0, which turns -0 into 0. */
        type = DM_TYPE(DM_FLOAT64);
        total = dm_expr_create(t->plan, DM_OP_ADD, type,
                               sum(call, damson_cast(t, call->arg, type.kind)),
                               damson_cast(t, dm_expr_bigint(t->plan, 0), type.kind));
    } else {
        total = damson_cast(t, sum(call, call->arg), type.kind);
    }
    DmExpr *mean =
        dm_expr_create(t->plan, DM_OP_DIVIDE, type, total, damson_cast(t, count(call), type.kind));
    if (type.kind == DM_FLOAT64)
        mean->id = DM_MAY_UNDERFLOW;
    return mean;
}

static DmExpr *filtered_argument(DamsonTranslator *t, List *args, Expr *filter_expr)
{
    bool was_guarded = t->is_guarded;
    DmExpr *filter = filter_expr ? damson_translate_expr(t, (Node *) filter_expr) : NULL;
    t->is_guarded |= filter != NULL;
    DmExpr *arg = args ? damson_translate_expr(t, linitial(args)) : NULL;
    t->is_guarded = was_guarded;
    if (!filter)
        return arg;
    if (!arg)
        arg = dm_expr_boolean(t->plan, true);
    DmExpr *choice = dm_expr_create(t->plan, DM_OP_CASE, arg->type, filter, arg);
    DM_APPEND(t->plan->arena, choice->args, dm_expr_null(t->plan, arg->type));
    return choice;
}

static void note_distinct(Call *call, const Node *arg)
{
    DamsonTranslator *t = call->t;
    DmExprList *values = &t->level->grouping.distinct_values;
    call->arg = damson_comparable(t, call->arg, arg, false);
    if (!dm_exprs_contain(*values, call->arg))
        DM_APPEND(t->plan->arena, *values, call->arg);
    for (call->distinct = 0; !dm_expr_equal(values->items[call->distinct], call->arg);)
        call->distinct++;
}

/* DM_AGGREGATE_COUNT if the engine has none. An average counts as a sum. */
static DmAggregate kernel_of(Oid function)
{
    static const struct {
        const char *name;
        DmAggregate kernel;
    } kernels[] = {{"count", DM_COUNT},     {"sum", DM_SUM},       {"avg", DM_SUM},
                   {"min", DM_MINIMUM},     {"every", DM_MINIMUM}, {"bool_and", DM_MINIMUM},
                   {"bool_or", DM_MAXIMUM}, {"max", DM_MAXIMUM}};
    for (size_t at = 0; function < FirstGenbkiObjectId && at < lengthof(kernels); at++) {
        if (strcmp(get_func_name(function), kernels[at].name) == 0)
            return kernels[at].kernel;
    }
    return DM_AGGREGATE_COUNT;
}

static bool is_summable(Oid type)
{
    return type == INT2OID || type == INT4OID || type == INT8OID || type == FLOAT4OID ||
           type == FLOAT8OID || type == NUMERICOID;
}

bool damson_aggregate_has_kernel(Oid function, List *args, Oid collation, bool is_distinct)
{
    Oid type = args ? getBaseType(exprType(linitial(args))) : InvalidOid;
    switch (kernel_of(function)) {
    case DM_COUNT:
        return !args || (is_distinct ? damson_is_comparable(linitial(args), false)
                                     : get_typtype(type) != TYPTYPE_PSEUDO);
    case DM_SUM:
        return is_summable(type);
    case DM_MINIMUM:
    case DM_MAXIMUM:
        return damson_can_compare(type, collation, true) &&
               (type != BPCHAROID || exprTypmod(linitial(args)) >= 0);
    default:
        return false;
    }
}

DmExpr *damson_kernel_aggregate(DamsonTranslator *t, DmNode *node, Oid function, List *args,
                                Expr *filter, bool is_distinct)
{
    DmAggregate kernel = kernel_of(function);
    Call call = {t, node, filtered_argument(t, args, filter), -1};
    damson_note_function(t, function);
    if (kernel == DM_MINIMUM || kernel == DM_MAXIMUM) {
        if (getBaseType(exprType(linitial(args))) == BPCHAROID && call.arg->type.pad == 0)
            damson_decline(t, "the least or greatest of these blank-padded values");
        return define(&call, kernel, call.arg->type, call.arg);
    }
    if (is_distinct)
        note_distinct(&call, linitial(args));
    if (kernel == DM_COUNT)
        return count(&call);
    return strcmp(get_func_name(function), "sum") == 0 ? sum(&call, call.arg) : average(&call);
}

static void translate_new_leaves(DamsonTranslator *t)
{
    DamsonGrouping *grouping = &t->level->grouping;
    while ((int) grouping->host.values.count < list_length(grouping->host_leaves))
        DM_APPEND(t->plan->arena, grouping->host.values,
                  damson_translate_expr(
                      t, list_nth(grouping->host_leaves, (int) grouping->host.values.count)));
}

/* The direct arguments of an ordered-set aggregate see the group's keys. */
static Aggref *with_direct_args_cut(DamsonTranslator *t, const Aggref *aggref)
{
    Aggref *call = copyObjectImpl(aggref);
    DmNode **input = t->level->input;
    uint32_t defined_before = t->level->aggregate->defines.count;
    t->level->input = NULL;
    call->aggdirectargs = (List *) damson_cut_leaves(t, (Node *) call->aggdirectargs,
                                                     &t->level->grouping.host_leaves);
    translate_new_leaves(t);
    t->level->input = input;
    if (t->level->aggregate->defines.count > defined_before)
        damson_decline(t, "direct arguments of this kind");
    return call;
}

/* The host gives each row its group's result, and the aggregate keeps one of them. */
static DmExpr *host_aggregate(DamsonTranslator *t, DmNode *aggregate, Aggref *call)
{
    DmPlan *plan = t->plan;
    DamsonGrouping *grouping = &t->level->grouping;
    bool was_guarded = t->is_guarded;
    Expr *filter = call->aggfilter;
    ListCell *cell;
    call->aggfilter = (Expr *) damson_cut_leaves(t, (Node *) filter, &grouping->host_leaves);
    translate_new_leaves(t);
    t->is_guarded |= call->aggfilter != NULL;
    foreach (cell, call->args) {
        TargetEntry *arg = lfirst(cell);
        arg->expr =
            (Expr *) damson_cut_filtered(t, (Node *) arg->expr, filter, &grouping->host_leaves);
    }
    translate_new_leaves(t);
    t->is_guarded = was_guarded;
    DmType type = damson_type_of(t, (Node *) call);
    const char *name = psprintf("%s(...)", get_func_name(call->aggfnoid));
    DmColumn result =
        dm_node_define(plan, &grouping->host, type, name, list_length(grouping->host_calls), NULL);
    grouping->host_calls = lappend(grouping->host_calls, call);
    return dm_expr_column(plan, dm_node_define(plan, aggregate, type, name, DM_ANY_VALUE,
                                               dm_expr_column(plan, result)));
}

DmExpr *damson_translate_aggregate(DamsonTranslator *t, const Aggref *aggref)
{
    DamsonLevel *level = t->level;
    DmNode *aggregate = level->aggregate;
    DmNode **input = level->input;
    if (aggref->agglevelsup > 0 || !aggregate)
        damson_decline(t, "an outer query's aggregates");
    List *args = get_tlist_exprs(aggref->args, false);
    bool has_kernel =
        !aggref->aggorder && damson_aggregate_has_kernel(aggref->aggfnoid, args,
                                                         aggref->inputcollid, aggref->aggdistinct);
    Aggref *call = has_kernel ? NULL : with_direct_args_cut(t, aggref);
    /* The other arguments and the filter see the rows before grouping. */
    DmExprList guards = level->guards;
    level->guards = (DmExprList){0};
    level->aggregate = NULL;
    level->input = aggregate->inputs.items;
    DmExpr *value = has_kernel ? damson_kernel_aggregate(t, aggregate, aggref->aggfnoid, args,
                                                         aggref->aggfilter, aggref->aggdistinct)
                               : host_aggregate(t, aggregate, call);
    level->aggregate = aggregate;
    level->input = input;
    level->guards = guards;
    if (!contain_volatile_functions((Node *) aggref))
        damson_note_value(t, copyObjectImpl(aggref), value);
    return value;
}
