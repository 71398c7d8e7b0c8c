#include "optimizer/runtime_filters.h"

#include "plan/exprs.h"
#include "plan/row_id.h"

/* The segments do not wait for each other's keys to spare fewer rows than these a Motion. */
#define LEAST_ROWS_FOR_FAR_FILTER 1000

typedef struct {
    DmPlan *plan;
    DmNode *join;
    uint32_t key;
    bool keys_differ; /* between the segments */
    bool is_far;      /* and a Motion lies on the way from the join */
} Source;

static void follow(const Source *source, DmNode *node, DmExpr *value);

/* Dropping rows from a side that may be NULL-extended, or whose matches are only looked for,
 * would change the other rows rather than remove them. */
static bool can_lose_rows(const DmNode *join, uint32_t side)
{
    return side == 0 ? !dm_join_keeps_unmatched_right(join->join)
                     : !dm_join_keeps_unmatched_left(join->join);
}

static void follow_into_join(const Source *source, DmNode *join, DmExpr *value)
{
    const DmExprList keys[2] = {join->keys, join->build_keys};
    uint32_t side = dm_columns_contain(join->inputs.items[1]->outputs, value->id);
    if (dm_node_definition(join, value->id) || !can_lose_rows(join, side))
        return;
    follow(source, join->inputs.items[side], value);
    for (uint32_t key = 0; key < keys[side].count && can_lose_rows(join, !side); key++) {
        if (dm_expr_equal(dm_expr_unwidened(keys[side].items[key]), value))
            follow(source, join->inputs.items[!side], keys[!side].items[key]);
    }
}

static void add_filter(const Source *source, DmNode *scan, DmColumn column)
{
    DmPlan *plan = source->plan;
    if (source->is_far && scan->rows < LEAST_ROWS_FOR_FAR_FILTER)
        return;
    DM_EACH (filter, scan->runtime_filters) {
        if (filter->join_id == source->join->id && filter->key == source->key &&
            filter->column == column)
            return;
    }
    if (source->is_far && !source->join->key_set_channel)
        source->join->key_set_channel = plan->motion_count++;
    DM_APPEND(plan->arena, scan->runtime_filters,
              (DmRuntimeFilter){source->join->id, source->key, column, plan->node_count++,
                                source->is_far});
}

/* A join on the coordinator has no way to tell the segments its keys. */
static void follow_across(Source source, DmNode *motion, DmExpr *value)
{
    source.is_far = source.keys_differ;
    if (source.join->spread != DM_ON_COORDINATOR &&
        motion->inputs.items[0]->spread != DM_ON_COORDINATOR)
        follow(&source, motion->inputs.items[0], value);
}

static void follow(const Source *source, DmNode *node, DmExpr *value)
{
    value = dm_expr_unwidened(value);
    if (value->op != DM_OP_COLUMN)
        return;
    const DmDefinition *definition = dm_node_definition(node, value->id);
    switch (node->kind) {
    case DM_NODE_SCAN:
        if (dm_source_is_stored(definition->source))
            add_filter(source, node, value->id);
        break;
    case DM_NODE_JOIN:
        follow_into_join(source, node, value);
        break;
    case DM_NODE_APPEND:
        for (uint32_t input = 0; input < node->inputs.count; input++)
            follow(source, node->inputs.items[input], definition->args.items[input]);
        break;
    case DM_NODE_MAP:
        follow(source, node->inputs.items[0], definition ? definition->args.items[0] : value);
        break;
    case DM_NODE_MOTION:
        follow_across(*source, node, value);
        break;
    case DM_NODE_FILTER:
    case DM_NODE_AGGREGATE:
        if (!definition)
            follow(source, node->inputs.items[0], value);
        break;
    default:
        break;
    }
}

/* Replicated rows stop being so once a filter with one segment's keys has thinned them. */
static bool is_filtered_in_slice(const DmNode *node)
{
    if (node->kind == DM_NODE_MOTION)
        return false;
    DM_EACH (input, node->inputs) {
        if (is_filtered_in_slice(*input))
            return true;
    }
    return node->runtime_filters.count > 0;
}

void dm_add_runtime_filters(DmPlan *plan, DmNode *node)
{
    if (node->kind == DM_NODE_JOIN && !dm_join_keeps_unmatched_left(node->join)) {
        const DmNode *build = node->inputs.items[1];
        bool keys_differ = build->spread != DM_REPLICATED || is_filtered_in_slice(build);
        for (uint32_t key = 0; key < node->keys.count; key++) {
            DmExpr *probe_key = node->keys.items[key];
            if (probe_key->type.kind != DM_BOOL && !probe_key->type.local_type)
                follow(&(Source){plan, node, key, keys_differ, false}, node->inputs.items[0],
                       probe_key);
        }
    }
    DM_EACH (input, node->inputs)
        dm_add_runtime_filters(plan, *input);
}
