/* subquery_values.c: when the values of a subquery in FROM are computed. */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"

#include "compat/calls.h"
#include "translate/translator.h"

/* Each use repeats a deferred value, so views upon views must not let it grow without bound. */
#define MOST_DEFERRED_SIZE 200

static uint32_t size_of(const DmExpr *expr)
{
    uint32_t size = 1;
    DM_EACH (arg, expr->args)
        size += size_of(*arg);
    return size;
}

/* PostgreSQL puts such a subquery's expressions in the place of its columns, so the conditions and
 * the CASEs of the query around it guard them. */
bool damson_is_merged_by_postgres(const Query *query)
{
    return !query->hasAggs && !query->groupClause && !query->havingQual && !query->distinctClause &&
           !query->sortClause && !query->limitCount && !query->limitOffset &&
           !query->setOperations && !query->groupingSets && !query->hasWindowFuncs &&
           !query->hasTargetSRFs && !contain_volatile_functions((Node *) query->targetList);
}

DmColumn damson_own_column(DamsonTranslator *t, DmNode **node, DmExpr *value)
{
    if (dm_expr_uses_only(value, dm_node_available(t->plan, *node)))
        return dm_node_compute(t->plan, node, value, NULL);
    *node = dm_node_create(t->plan, DM_NODE_MAP, *node);
    return dm_node_define(t->plan, *node, value->type, NULL, 0, value);
}

static void compute(DamsonTranslator *t, DmNode **node, DmExpr **value)
{
    *value = dm_expr_column(t->plan, damson_own_column(t, node, *value));
}

DamsonRows damson_subquery_rows(DamsonTranslator *t, const Query *query, DamsonLevel *outer,
                                bool may_defer)
{
    DamsonRows rows = damson_translate_select(t, copyObjectImpl(query), outer, NULL, NULL);
    may_defer = may_defer && damson_is_merged_by_postgres(query);
    /* A condition may stay above any other subquery, where all its columns cost nothing. */
    for (uint32_t at = 0; !may_defer && rows.costs && at < rows.values.count; at++)
        rows.costs[at] =
            (DamsonCost){.is_exact = rows.costs[at].is_exact && rows.costs[at].per_row == 0};
    DM_EACH (value, rows.values) {
        if (!may_defer || !dm_expr_can_fail(*value) || !dm_expr_contains_op(*value, DM_OP_COLUMN) ||
            size_of(*value) > MOST_DEFERRED_SIZE)
            compute(t, &rows.node, value);
    }
    return rows;
}

static bool uses_deferred(Node *node, void *context)
{
    const DamsonLevel *level = context;
    if (!node || IsA(node, Aggref) || damson_known_value(level, node))
        return false;
    if (!IsA(node, Var))
        return expression_tree_walker(node, uses_deferred, context);
    const Var *var = (Var *) node;
    for (Index up = 0; level && up < var->varlevelsup; up++)
        level = level->outer;
    if (!level || var->varno >= level->source_count || var->varattno <= 0)
        return false;
    const DamsonRows *source = &level->sources[var->varno];
    return source->costs && dm_expr_can_fail(source->values.items[var->varattno - 1]);
}

bool damson_uses_deferred(const DamsonTranslator *t, Node *expr)
{
    return uses_deferred(expr, t->level);
}

static bool is_strict_throughout(const DmExpr *expr)
{
    DM_EACH (arg, expr->args) {
        if (!is_strict_throughout(*arg))
            return false;
    }
    return expr->args.count == 0 ? expr->op != DM_OP_HOST : dm_op_is_strict(expr->op);
}

/* A value that is NULL with its columns can wait, as in PostgreSQL, for the rows that match. */
static bool may_pass_outer_join(const DmExpr *value, DmColumnList own)
{
    return is_strict_throughout(value) && dm_expr_uses_any(value, own) &&
           dm_expr_uses_only(value, own);
}

void damson_compute_deferred(DamsonTranslator *t, Node *item, DmNode **node)
{
    DmColumnList own = dm_node_available(t->plan, *node);
    Relids sources = get_relids_in_jointree(item, false, false);
    for (int source = -1; (source = bms_next_member(sources, source)) >= 0;) {
        DM_EACH (value, t->level->sources[source].values) {
            if (*value && (*value)->op != DM_OP_COLUMN && !may_pass_outer_join(*value, own))
                compute(t, node, value);
        }
    }
}
