#include "optimizer/decorrelate.h"

#include "plan/exprs.h"

typedef struct {
    DmPlan *plan;
    DmColumnList inner; /* every column that the subquery defines */
    bool stuck;
} Lifter;

static void collect_inner(Lifter *lifter, const DmNode *node)
{
    DM_EACH (definition, node->defines)
        DM_APPEND(lifter->plan->arena, lifter->inner, definition->column);
    DM_EACH (input, node->inputs)
        collect_inner(lifter, *input);
}

static void require_inner(DmExpr **expr, void *context)
{
    Lifter *lifter = context;
    lifter->stuck |= !dm_expr_uses_only(*expr, lifter->inner);
}

static void take_conditions(Lifter *lifter, DmNode *node, DmExprList *lifted)
{
    DmExprList kept = {0};
    DM_EACH (condition, node->conditions) {
        DmExprList *list = dm_expr_uses_only(*condition, lifter->inner) ? &kept : lifted;
        DM_APPEND(lifter->plan->arena, *list, *condition);
    }
    node->conditions = kept;
}

/* Rewrites `inner value = outer value` as `group key = outer value`. */
static DmExpr *lift_over_aggregate(Lifter *lifter, DmNode *aggregate, DmExpr *condition)
{
    DmPlan *plan = lifter->plan;
    if (!dm_expr_uses_any(condition, lifter->inner))
        return condition;
    for (uint32_t side = 0; condition->op == DM_OP_EQUAL && side < 2; side++) {
        DmExpr *inner = dm_expr_unwidened(dm_arg(condition, side));
        DmExpr *outer = dm_arg(condition, !side);
        if (!dm_expr_uses_only(inner, lifter->inner) || dm_expr_uses_any(outer, lifter->inner))
            continue;
        DmColumn column = dm_node_compute(plan, &aggregate->inputs.items[0], inner, NULL);
        DmExpr *key = dm_expr_column(plan, column);
        dm_columns_add(plan->arena, &lifter->inner, column);
        if (!dm_exprs_contain(aggregate->keys, key))
            DM_APPEND(plan->arena, aggregate->keys, key);
        if (inner != dm_arg(condition, side))
            key = dm_expr_create(plan, DM_OP_CAST, dm_arg(condition, side)->type, key, NULL);
        return dm_expr_test(plan, DM_OP_EQUAL, key, outer);
    }
    lifter->stuck = true;
    return condition;
}

static bool lets_conditions_up(const DmNode *node, uint32_t input, bool outer_join)
{
    switch (node->kind) {
    case DM_NODE_FILTER:
    case DM_NODE_MAP:
    case DM_NODE_UNNEST:
    case DM_NODE_SORT:
        return true;
    case DM_NODE_AGGREGATE:
        return node->keys.count > 0 || outer_join;
    case DM_NODE_JOIN:
        return node->join == DM_JOIN_INNER || (input == 0 && node->join != DM_JOIN_FULL);
    default:
        return false;
    }
}

static void lift(Lifter *lifter, DmNode *node, bool outer_join, DmExprList *lifted)
{
    for (uint32_t input = 0; input < node->inputs.count; input++) {
        DmExprList below = {0};
        lift(lifter, node->inputs.items[input], false, &below);
        lifter->stuck |= below.count > 0 && !lets_conditions_up(node, input, outer_join);
        lifter->stuck |= below.count > 0 && node->barrier;
        DM_EACH (condition, below) {
            bool grouped = node->kind == DM_NODE_AGGREGATE;
            DM_APPEND(lifter->plan->arena, *lifted,
                      grouped ? lift_over_aggregate(lifter, node, *condition) : *condition);
        }
    }
    if (node->kind == DM_NODE_FILTER && !node->barrier)
        take_conditions(lifter, node, lifted);
    dm_node_visit_exprs(node, require_inner, lifter);
    DM_EACH (key, node->order)
        lifter->stuck |= !dm_columns_contain(lifter->inner, key->column);
}

DmNode *dm_decorrelate(DmPlan *plan, const DmNode *subquery, bool outer_join, DmExprList *lifted)
{
    Lifter lifter = {.plan = plan};
    DmNode *copy = dm_tree_copy(plan, subquery);
    collect_inner(&lifter, copy);
    lift(&lifter, copy, outer_join, lifted);
    return lifter.stuck ? NULL : copy;
}

static void note_failure(DmExpr **expr, void *can_fail)
{
    *(bool *) can_fail |= dm_expr_can_fail(*expr);
}

bool dm_tree_can_fail(DmNode *node)
{
    bool can_fail = dm_node_has_host_stage(node);
    dm_node_visit_exprs(node, note_failure, &can_fail);
    DM_EACH (input, node->inputs)
        can_fail = can_fail || dm_tree_can_fail(*input);
    return can_fail;
}
