/* Conditions keep their order, lower ones first, so that a guard stays before what it guards. Only
 * those that meet at a scan then go by their costs, as PostgreSQL's do. */
#include "optimizer/pushdown.h"

#include "plan/exprs.h"

static DmNode *push(DmPlan *plan, DmNode *node, DmExprList conditions);

static DmExprList concatenate(DmPlan *plan, DmExprList first, DmExprList second)
{
    DmExprList all = {0};
    DM_EACH (condition, first)
        dm_expr_split(plan, *condition, &all);
    DM_EACH (condition, second)
        dm_expr_split(plan, *condition, &all);
    return all;
}

/* What `(a1 AND b1) OR (a2 AND b2)` implies about a's columns: `a1 OR a2`. NULL if nothing. */
static DmExpr *implied_about(DmPlan *plan, DmExpr *condition, DmColumnList columns)
{
    if (dm_expr_uses_only(condition, columns))
        return dm_expr_can_fail(condition) ? NULL : condition;
    if (condition->op != DM_OP_AND && condition->op != DM_OP_OR)
        return NULL;
    DmExprList parts = {0};
    DM_EACH (arg, condition->args) {
        DmExpr *part = implied_about(plan, *arg, columns);
        if (part && !dm_exprs_contain(parts, part))
            DM_APPEND(plan->arena, parts, part);
        else if (!part && condition->op == DM_OP_OR)
            return NULL;
    }
    return parts.count > 0 ? dm_expr_connect(plan, condition->op, parts) : NULL;
}

/* From `a = b` and `a = 5`, adds `b = 5`. */
static void spread_constants(DmPlan *plan, DmExprList *conditions)
{
    for (uint32_t known = 0; known < conditions->count; known++) {
        DmExpr *subject;
        DmExpr *bound;
        DmOp op;
        if (!dm_expr_compares_to_constant(conditions->items[known], &subject, &op, &bound) ||
            op != DM_OP_EQUAL || subject->op != DM_OP_COLUMN)
            continue;
        for (uint32_t link = 0; link < conditions->count; link++) {
            const DmExpr *equality = conditions->items[link];
            for (uint32_t side = 0; equality->op == DM_OP_EQUAL && side < 2; side++) {
                DmExpr *other = dm_arg(equality, !side);
                if (other->op == DM_OP_COLUMN && dm_expr_equal(dm_arg(equality, side), subject))
                    dm_expr_split(plan, dm_expr_test(plan, DM_OP_EQUAL, other, bound), conditions);
            }
        }
    }
}

static bool any_rejects_nulls(DmExprList conditions, DmColumnList columns)
{
    DM_EACH (condition, conditions) {
        if (dm_expr_rejects_nulls(*condition, columns))
            return true;
    }
    return false;
}

static void simplify_outer_join(DmNode *join, DmExprList above, DmColumnList sides[2])
{
    if (join->join == DM_JOIN_FULL && any_rejects_nulls(above, sides[0])) {
        join->join = DM_JOIN_LEFT;
    } else if (join->join == DM_JOIN_FULL && any_rejects_nulls(above, sides[1])) {
        DmNode *left = join->inputs.items[0];
        DmColumnList left_columns = sides[0];
        join->inputs.items[0] = join->inputs.items[1];
        join->inputs.items[1] = left;
        sides[0] = sides[1];
        sides[1] = left_columns;
        join->join = DM_JOIN_LEFT;
    }
    if (join->join == DM_JOIN_LEFT && any_rejects_nulls(above, sides[1]))
        join->join = DM_JOIN_INNER;
}

/* Hands each condition, or what it implies, to the sides that are open. Returns those that stay. */
static DmExprList deal_out(DmPlan *plan, DmExprList conditions, const DmColumnList sides[2],
                           const bool open[2], DmExprList below[2])
{
    DmExprList staying = {0};
    DM_EACH (condition, conditions) {
        bool moved = false;
        for (uint32_t side = 0; side < 2 && !moved; side++) {
            moved = open[side] && dm_expr_uses_only(*condition, sides[side]);
            if (moved)
                dm_expr_split(plan, *condition, &below[side]);
        }
        if (moved)
            continue;
        DM_APPEND(plan->arena, staying, *condition);
        for (uint32_t side = 0; side < 2; side++) {
            DmExpr *implied = open[side] ? implied_about(plan, *condition, sides[side]) : NULL;
            if (implied)
                dm_expr_split(plan, implied, &below[side]);
        }
    }
    return staying;
}

static DmNode *push_into_join(DmPlan *plan, DmNode *join, DmExprList above)
{
    DmColumnList sides[2] = {dm_node_available(plan, join->inputs.items[0]),
                             dm_node_available(plan, join->inputs.items[1])};
    DmExprList below[2] = {{0}, {0}};
    simplify_outer_join(join, above, sides);

    DmExprList own = concatenate(plan, join->conditions, (DmExprList){0});
    if (join->join == DM_JOIN_INNER) {
        own = concatenate(plan, own, above);
        above = (DmExprList){0};
        spread_constants(plan, &own);
    }
    bool own_may_enter[2] = {!dm_join_keeps_unmatched_left(join->join),
                             !dm_join_keeps_unmatched_right(join->join) && !join->null_aware};
    bool above_may_enter[2] = {join->join != DM_JOIN_FULL, false};
    above = deal_out(plan, above, sides, above_may_enter, below);
    join->conditions = deal_out(plan, own, sides, own_may_enter, below);
    for (uint32_t side = 0; side < 2; side++)
        join->inputs.items[side] = push(plan, join->inputs.items[side], below[side]);
    return dm_node_filter(plan, join, above);
}

/* What `condition` becomes below a node with one input, or NULL if it must stay above. */
static DmExpr *form_below(DmPlan *plan, const DmNode *node, DmExpr *condition)
{
    switch (node->kind) {
    case DM_NODE_FILTER: /* a barrier */
        return dm_expr_can_reveal(condition) ? NULL : condition;
    case DM_NODE_MAP: {
        DmExpr *inlined = dm_expr_inline(plan, condition, node, 0);
        bool repeats_host_call =
            dm_expr_contains_op(inlined, DM_OP_HOST) && !dm_expr_equal(inlined, condition);
        return repeats_host_call ? NULL : inlined;
    }
    case DM_NODE_WINDOW:
    case DM_NODE_AGGREGATE: {
        DmColumnList keys = {0};
        DM_EACH (key, node->keys)
            DM_APPEND(plan->arena, keys, (*key)->id);
        return keys.count > 0 && dm_expr_uses_only(condition, keys) ? condition : NULL;
    }
    case DM_NODE_EXPAND:
    case DM_NODE_UNNEST:
    case DM_NODE_NUMBER:
    case DM_NODE_LOCAL_MAP:
        return dm_expr_uses_only(condition, dm_node_available(plan, node->inputs.items[0]))
                   ? condition
                   : NULL;
    case DM_NODE_SORT:
        return condition;
    default:
        return NULL;
    }
}

static DmNode *push_through(DmPlan *plan, DmNode *node, DmExprList conditions)
{
    DmExprList below = concatenate(plan, node->conditions, (DmExprList){0});
    DmExprList above = {0};
    node->conditions = (DmExprList){0};
    DM_EACH (condition, conditions) {
        bool may_be_guarded = above.count > 0 && dm_expr_can_fail(*condition);
        DmExpr *form = may_be_guarded ? NULL : form_below(plan, node, *condition);
        dm_expr_split(plan, form ? form : *condition, form ? &below : &above);
    }
    node->inputs.items[0] = push(plan, node->inputs.items[0], below);
    return dm_node_filter(plan, node, above);
}

static DmNode *push_into_append(DmPlan *plan, DmNode *append, DmExprList conditions)
{
    for (uint32_t input = 0; input < append->inputs.count; input++) {
        DmExprList below = {0};
        DM_EACH (condition, conditions)
            dm_expr_split(plan, dm_expr_inline(plan, *condition, append, input), &below);
        append->inputs.items[input] = push(plan, append->inputs.items[input], below);
    }
    return append;
}

/* The order shows only in errors, so a condition moves only to get ahead of one that can fail. */
static void put_guards_first(DmExprList conditions)
{
    for (uint32_t at = 1; at < conditions.count; at++) {
        DmExpr *guard = conditions.items[at];
        uint32_t place = at;
        for (uint32_t rival = at; guard->cost > 0 && rival-- > 0;) {
            if (conditions.items[rival]->cost <= guard->cost)
                break;
            if (dm_expr_can_fail(conditions.items[rival]))
                place = rival;
        }
        memmove(conditions.items + place + 1, conditions.items + place,
                (at - place) * sizeof(DmExpr *));
        conditions.items[place] = guard;
    }
}

static DmNode *push(DmPlan *plan, DmNode *node, DmExprList conditions)
{
    if (node->kind == DM_NODE_SCAN) {
        node->conditions = concatenate(plan, node->conditions, conditions);
        put_guards_first(node->conditions);
        return node;
    }
    if (node->kind == DM_NODE_FILTER && !node->barrier)
        return push(plan, node->inputs.items[0], concatenate(plan, node->conditions, conditions));
    if (node->kind == DM_NODE_JOIN)
        return push_into_join(plan, node, conditions);
    if (node->kind == DM_NODE_APPEND)
        return push_into_append(plan, node, conditions);
    if (node->inputs.count == 0)
        return dm_node_filter(plan, node, conditions);
    return push_through(plan, node, conditions);
}

DmNode *dm_push_down(DmPlan *plan, DmNode *node)
{
    return push(plan, node, (DmExprList){0});
}
