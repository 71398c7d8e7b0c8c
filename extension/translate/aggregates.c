/* aggregates.c: PostgreSQL's aggregates, in terms of the few that the engine has. */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "optimizer/grouping.h"
#include "translate/translator.h"

typedef struct {
    DamsonTranslator *t;
    DmExpr *arg; /* NULL in the rows that FILTER rejects; absent for count(*) */
    bool is_distinct;
} Call;

static DmExpr *define(const Call *call, DmAggregate function, DmType type, DmExpr *arg)
{
    DmPlan *plan = call->t->plan;
    DamsonLevel *level = call->t->level;
    DM_EACH (known, level->aggregate->defines) {
        if (known->source == function && (!arg || dm_expr_equal(known->args.items[0], arg)) &&
            dm_columns_contain(level->distinct_results, known->column) == call->is_distinct)
            return dm_expr_column(plan, known->column);
    }
    DmColumn column = dm_node_define(plan, level->aggregate, type, NULL, function, arg);
    if (call->is_distinct)
        DM_APPEND(plan->arena, level->distinct_results, column);
    return dm_expr_column(plan, column);
}

/* Without keys, the aggregate may yet become the optional side of a join or a sum of counts, and
 * in both no input shows as NULL. */
static DmExpr *count(const Call *call)
{
    DmExpr *rows = define(call, call->arg ? DM_COUNT : DM_COUNT_ROWS, DM_TYPE(DM_INT64), call->arg);
    return call->t->level->query->groupClause ? rows : dm_expr_zero_if_null(call->t->plan, rows);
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
    return dm_expr_create(t->plan, DM_OP_DIVIDE, type, total,
                          damson_cast(t, count(call), type.kind));
}

/* The argument and the filter see the rows before grouping. */
static DmExpr *translate_argument(DamsonTranslator *t, const Aggref *aggref)
{
    DamsonLevel *level = t->level;
    DmNode *aggregate = level->aggregate;
    DmNode **input = level->input;
    bool was_guarded = t->is_guarded;
    level->aggregate = NULL;
    level->input = aggregate->inputs.items;
    DmExpr *filter =
        aggref->aggfilter ? damson_translate_expr(t, (Node *) aggref->aggfilter) : NULL;
    t->is_guarded |= filter != NULL;
    DmExpr *arg =
        aggref->args
            ? damson_translate_expr(t, (Node *) linitial_node(TargetEntry, aggref->args)->expr)
            : NULL;
    t->is_guarded = was_guarded;
    level->aggregate = aggregate;
    level->input = input;
    if (!filter)
        return arg;
    if (!arg)
        arg = dm_expr_boolean(t->plan, true);
    DmExpr *choice = dm_expr_create(t->plan, DM_OP_CASE, arg->type, filter, arg);
    DM_APPEND(t->plan->arena, choice->args, dm_expr_null(t->plan, arg->type));
    return choice;
}

static void note_distinct(Call *call, const Aggref *aggref, Oid type)
{
    DamsonTranslator *t = call->t;
    call->is_distinct = true;
    call->arg = damson_comparable(t, call->arg, type, aggref->inputcollid, false);
    if (!call->arg)
        damson_decline(t, "DISTINCT over values of this type or collation");
    if (t->level->distinct_value && !dm_expr_equal(t->level->distinct_value, call->arg))
        damson_decline(t, "DISTINCT aggregates over different values");
    t->level->distinct_value = call->arg;
}

static bool is_one_of(const char *name, const char *a, const char *b, const char *c)
{
    return strcmp(name, a) == 0 || strcmp(name, b) == 0 || strcmp(name, c) == 0;
}

static bool is_summable(Oid type)
{
    return type == INT2OID || type == INT4OID || type == INT8OID || type == FLOAT4OID ||
           type == FLOAT8OID || type == NUMERICOID;
}

DmExpr *damson_translate_aggregate(DamsonTranslator *t, const Aggref *aggref)
{
    if (aggref->agglevelsup > 0 || !t->level->aggregate)
        damson_decline(t, "an outer query's aggregates");
    const char *name =
        aggref->aggfnoid < FirstGenbkiObjectId ? get_func_name(aggref->aggfnoid) : "";
    bool is_least = is_one_of(name, "min", "bool_and", "every");
    bool is_greatest = is_one_of(name, "max", "bool_or", "");
    if (!*name || aggref->aggorder ||
        !(is_least || is_greatest || is_one_of(name, "count", "sum", "avg")))
        damson_decline(t, "the aggregate %s%s", format_procedure(aggref->aggfnoid),
                       aggref->aggorder ? " with ORDER BY" : "");
    Oid type = aggref->args ? getBaseType(linitial_oid(aggref->aggargtypes)) : InvalidOid;
    Call call = {.t = t, .arg = translate_argument(t, aggref)};
    damson_note_function(t, aggref->aggfnoid);

    if (!call.arg)
        return count(&call);
    if (is_least || is_greatest) {
        if (damson_comparable(t, call.arg, type, aggref->inputcollid, true) == call.arg)
            return define(&call, is_least ? DM_MINIMUM : DM_MAXIMUM, call.arg->type, call.arg);
    } else if (strcmp(name, "count") == 0 || is_summable(type)) {
        if (aggref->aggdistinct)
            note_distinct(&call, aggref, type);
        if (strcmp(name, "count") == 0)
            return count(&call);
        return strcmp(name, "sum") == 0 ? sum(&call, call.arg) : average(&call);
    }
    damson_decline(t, "the aggregate %s over this type or collation",
                   format_procedure(aggref->aggfnoid));
}

/* A first aggregate groups by the distinct value too, and computes parts of the other results. */
void damson_expand_distinct_aggregates(DamsonTranslator *t)
{
    DmPlan *plan = t->plan;
    const DamsonLevel *level = t->level;
    DmNode *outer = level->aggregate;
    DmExpr *value = dm_expr_column(
        plan, dm_node_compute(plan, outer->inputs.items, level->distinct_value, NULL));
    DmNode *inner = dm_node_create(plan, DM_NODE_AGGREGATE, outer->inputs.items[0]);
    outer->inputs.items[0] = inner;
    DM_EACH (key, outer->keys)
        DM_APPEND(plan->arena, inner->keys, *key);
    if (!dm_exprs_contain(inner->keys, value))
        DM_APPEND(plan->arena, inner->keys, value);
    DM_EACH (definition, outer->defines) {
        if (!dm_columns_contain(level->distinct_results, definition->column)) {
            dm_aggregate_in_two_steps(plan, definition, inner);
            continue;
        }
        DmExpr **arg = definition->args.items; /* avg may have cast it */
        *arg = damson_cast(t, value, (*arg)->type.kind);
    }
}
