#include "optimizer/local_calls.h"

typedef struct {
    const DmPlan *plan;
    bool found;
} Search;

static bool calls_locally(const DmPlan *plan, const DmExpr *expr)
{
    DM_EACH (arg, expr->args) {
        if (calls_locally(plan, *arg))
            return true;
    }
    return expr->op == DM_OP_HOST && dm_call_is_local(plan, expr->id);
}

static void search_expr(DmExpr **expr, void *context)
{
    Search *search = context;
    search->found |= calls_locally(search->plan, *expr);
}

static bool has_local_call(const DmPlan *plan, DmNode *node)
{
    Search search = {plan, dm_node_has_host_stage(node) && dm_call_is_local(plan, node->source)};
    dm_node_visit_exprs(node, search_expr, &search);
    return search.found;
}

static DmNode *on_coordinator(DmPlan *plan, DmNode *node)
{
    return dm_node_create(plan, DM_NODE_LOCAL_MAP, node);
}

/* A condition that can fail stays behind those that may guard it. */
static DmNode *filter_after_gathering(DmPlan *plan, DmNode *node)
{
    DmExprList below = {0};
    DmExprList above = {0};
    DM_EACH (condition, node->conditions) {
        if (calls_locally(plan, *condition) || (above.count > 0 && dm_expr_can_fail(*condition)))
            DM_APPEND(plan->arena, above, *condition);
        else
            DM_APPEND(plan->arena, below, *condition);
    }
    node->conditions = below;
    return dm_node_filter(plan, on_coordinator(plan, node), above);
}

DmNode *dm_gather_for_local_calls(DmPlan *plan, DmNode *node)
{
    if (plan->local_calls.count == 0)
        return node;
    DM_EACH (input, node->inputs)
        *input = dm_gather_for_local_calls(plan, *input);
    if (!has_local_call(plan, node))
        return node;
    if (node->kind == DM_NODE_SCAN)
        return filter_after_gathering(plan, node);
    DM_EACH (input, node->inputs)
        *input = on_coordinator(plan, *input);
    return node;
}

static bool stays_on_segments(const DmPlan *plan, DmNode *node)
{
    DM_EACH (input, node->inputs) {
        if (!stays_on_segments(plan, *input))
            return false;
    }
    return node->spread != DM_ON_COORDINATOR && !has_local_call(plan, node);
}

static DmNode *scan_of_stored(DmPlan *plan, DmNode *gather)
{
    DmNode *scan = dm_node_create(plan, DM_NODE_SHARED_SCAN, NULL);
    scan->id = plan->node_count++;
    scan->rows = gather->rows;
    scan->source = plan->shared.count;
    scan->outputs = gather->outputs;
    DM_EACH (column, gather->outputs)
        DM_APPEND(plan->arena, scan->defines, (DmDefinition){.column = *column, .source = *column});
    DM_APPEND(plan->arena, plan->shared, gather);
    return scan;
}

static DmNode *store_gathers(DmPlan *plan, DmNode *node, bool *is_sound)
{
    if (node->spread != DM_ON_COORDINATOR) {
        *is_sound &= stays_on_segments(plan, node);
        return node;
    }
    DM_EACH (input, node->inputs)
        *input = store_gathers(plan, *input, is_sound);
    return node->kind == DM_NODE_MOTION ? scan_of_stored(plan, node) : node;
}

bool dm_store_gathered_rows(DmPlan *plan)
{
    bool is_sound = true;
    uint32_t shared_count = plan->shared.count;
    if (plan->local_calls.count == 0)
        return true;
    for (uint32_t shared = 0; shared < shared_count; shared++) {
        DmNode *subplan = store_gathers(plan, plan->shared.items[shared], &is_sound);
        plan->shared.items[shared] = subplan;
    }
    plan->root = store_gathers(plan, plan->root, &is_sound);
    return is_sound;
}
