#include "optimizer/placer.h"

#include <math.h>

#include "optimizer/estimate.h"
#include "optimizer/grouping.h"
#include "optimizer/join_order.h"
#include "optimizer/modify.h"
#include "optimizer/pushdown.h"
#include "plan/exprs.h"

#define USUAL_SET_ROWS 10.0

DmPath dm_path_extend(DmPath input, DmNode *node)
{
    node->inputs.items[0] = input.node;
    node->spread = input.distribution.spread;
    node->rows = input.node->rows;
    return (DmPath){node, input.distribution};
}

static void apply_selectivity(DmPlacer *placer, DmNode *node)
{
    node->rows =
        fmax(1, node->rows * dm_selectivity(placer->plan, placer->options, node->conditions));
}

static DmPath place_scan(DmPlacer *placer, DmNode *scan)
{
    const DmOptimizerOptions *options = placer->options;
    DmNode *parts = options->compose ? options->compose(options->context, scan) : NULL;
    if (parts)
        return dm_place(placer, dm_push_down(placer->plan, dm_node_filter(placer->plan, parts,
                                                                          scan->conditions)));
    DmDistribution distribution =
        dm_hashed_on(placer->plan, scan->table_segments ? (DmExprList){0} : scan->keys);
    distribution.spread = scan->spread;
    apply_selectivity(placer, scan);
    return (DmPath){scan, distribution};
}

static void inherit_statistics(DmPlan *plan, DmColumn column, DmColumn source)
{
    plan->columns.items[column].distinct = plan->columns.items[source].distinct;
    plan->columns.items[column].width_bytes = plan->columns.items[source].width_bytes;
}

static DmPath place_shared_scan(DmPlacer *placer, DmNode *scan)
{
    DmPlan *plan = placer->plan;
    DmPath stored = placer->shared.items[scan->source];
    DmDistribution distribution = {.spread = stored.distribution.spread};
    DM_EACH (definition, scan->defines)
        inherit_statistics(plan, definition->column, definition->source);
    /* Two scans of one subplan must not share the names of its key. */
    DM_EACH (part, stored.distribution.key) {
        DmExprList renamed = {0};
        DM_EACH (definition, scan->defines) {
            if (dm_exprs_contain(*part, dm_expr_column(plan, definition->source)))
                DM_APPEND(plan->arena, renamed, dm_expr_column(plan, definition->column));
        }
        DM_APPEND(plan->arena, distribution.key, renamed);
    }
    scan->spread = distribution.spread;
    scan->rows = stored.node->rows;
    return (DmPath){scan, distribution};
}

DmPath dm_place_map(DmPlacer *placer, DmPath input, DmNode *map)
{
    DmPlan *plan = placer->plan;
    DmPath path = dm_path_extend(input, map);
    DM_EACH (definition, map->defines) {
        DmExpr *value = definition->args.items[0];
        plan->columns.items[definition->column].distinct = dm_distinct_values(plan, value);
        path.distribution = dm_distribution_alias(plan, path.distribution, value,
                                                  dm_expr_column(plan, definition->column));
    }
    return path;
}

static void cap_rows(DmNode *node, const DmNode *limit, double copies)
{
    if (limit->limit && limit->limit->op == DM_OP_CONSTANT && !limit->limit->is_null)
        node->rows = fmax(1, fmin(node->rows, copies * (double) limit->limit->value.int64));
}

/* Segments sort their own rows, and the coordinator merges. `limit` may be NULL. */
static DmPath place_sort(DmPlacer *placer, DmNode *sort, const DmNode *limit)
{
    DmPath path = dm_path_extend(dm_place(placer, sort->inputs.items[0]), sort);
    if (limit) {
        sort->limit = limit->limit;
        sort->offset = limit->offset;
        cap_rows(sort, limit, sort->spread == DM_PARTITIONED ? placer->plan->segment_count : 1);
    }
    path = dm_path_gather(placer, path);
    path.node->order = sort->order;
    return path;
}

/* The last word is the coordinator's even over replicated rows, whose copies might each keep
 * different ones. */
static DmPath place_limit(DmPlacer *placer, DmNode *limit)
{
    DmNode *input = limit->inputs.items[0];
    DmPath path =
        input->kind == DM_NODE_SORT ? place_sort(placer, input, limit) : dm_place(placer, input);
    if (path.distribution.spread != DM_ON_COORDINATOR && limit->limit) {
        DmNode *partial = dm_node_create(placer->plan, DM_NODE_LIMIT, path.node);
        partial->stage = DM_PARTIAL;
        partial->limit = limit->limit;
        partial->offset = limit->offset;
        cap_rows(partial, limit, placer->plan->segment_count);
        path.node = partial;
    }
    path = dm_path_extend(dm_path_gather(placer, path), limit);
    cap_rows(limit, limit, 1);
    return path;
}

static bool is_key_part_of_all(const DmDefinition *definition, const DmPath *paths, uint32_t part)
{
    for (uint32_t input = 0; input < definition->args.count; input++) {
        DmDistribution distribution = paths[input].distribution;
        if (distribution.key.count != paths[0].distribution.key.count ||
            !dm_exprs_contain(distribution.key.items[part],
                              dm_expr_unwidened(definition->args.items[input])))
            return false;
    }
    return true;
}

/* Inputs that are all hashed on the same columns of an append leave it hashed on them. */
static DmDistribution common_distribution(DmPlan *plan, const DmNode *append, const DmPath *paths)
{
    DmDistribution common = {.spread = append->spread};
    for (uint32_t part = 0; part < paths[0].distribution.key.count; part++) {
        DmExprList equals = {0};
        DM_EACH (definition, append->defines) {
            if (is_key_part_of_all(definition, paths, part))
                DM_APPEND(plan->arena, equals, dm_expr_column(plan, definition->column));
        }
        if (equals.count == 0)
            return (DmDistribution){.spread = append->spread};
        DM_APPEND(plan->arena, common.key, equals);
    }
    return common;
}

/* Each row must be in one place, so inputs that are not partitioned are dealt out by a constant. */
static DmPath place_append(DmPlacer *placer, DmNode *append)
{
    DmPlan *plan = placer->plan;
    DmPath *paths = DM_ARRAY(plan->arena, DmPath, append->inputs.count);
    uint32_t with_spread[DM_SPREAD_COUNT] = {0};
    append->rows = 0;
    for (uint32_t input = 0; input < append->inputs.count; input++) {
        paths[input] = dm_place(placer, append->inputs.items[input]);
        with_spread[paths[input].distribution.spread]++;
        append->rows += paths[input].node->rows;
    }
    bool must_stay = with_spread[DM_ON_COORDINATOR] > 0 && plan->local_calls.count > 0;
    append->spread = with_spread[DM_PARTITIONED] > 0 && !must_stay ? DM_PARTITIONED
                     : with_spread[DM_ON_COORDINATOR] > 0          ? DM_ON_COORDINATOR
                                                                   : DM_REPLICATED;
    for (uint32_t input = 0; input < append->inputs.count; input++) {
        DmPath path = paths[input];
        if (append->spread == DM_ON_COORDINATOR) {
            path = dm_path_gather(placer, path);
        } else if (path.distribution.spread != append->spread) {
            DmExprList keys = {0};
            DM_APPEND(plan->arena, keys, dm_expr_bigint(plan, input));
            path = dm_path_move(placer, path, DM_REDISTRIBUTE, keys);
        }
        append->inputs.items[input] = path.node;
        paths[input] = path;
    }
    DM_EACH (definition, append->defines) {
        double *distinct = &plan->columns.items[definition->column].distinct;
        DM_EACH (value, definition->args)
            *distinct = fmax(*distinct, dm_distinct_values(plan, *value));
    }
    return (DmPath){append, common_distribution(plan, append, paths)};
}

static DmPath place_filter(DmPlacer *placer, DmNode *filter)
{
    DmPath input = dm_place(placer, filter->inputs.items[0]);
    if (filter->conditions.count == 0)
        return input; /* a barrier that has done its work */
    DmPath path = dm_path_extend(input, filter);
    apply_selectivity(placer, filter);
    return path;
}

static DmPath place_window(DmPlacer *placer, DmNode *window)
{
    DmPath input = dm_place(placer, window->inputs.items[0]);
    if (!dm_distribution_groups(input.distribution, window->keys))
        input = window->keys.count > 0 ? dm_path_move(placer, input, DM_REDISTRIBUTE, window->keys)
                                       : dm_path_gather(placer, input);
    return dm_path_extend(input, window);
}

/* Each copy of replicated rows would get numbers of its own. */
static DmPath place_number(DmPlacer *placer, DmNode *number)
{
    DmPath input = dm_place(placer, number->inputs.items[0]);
    if (input.distribution.spread == DM_REPLICATED)
        input = dm_path_gather(placer, input);
    placer->plan->columns.items[number->defines.items[0].column].distinct = input.node->rows;
    return dm_path_extend(input, number);
}

static DmPath place_multiplier(DmPlacer *placer, DmNode *node, double factor)
{
    DmPath path = dm_path_extend(dm_place(placer, node->inputs.items[0]), node);
    node->rows *= factor;
    DM_EACH (definition, node->defines) {
        double *distinct = &placer->plan->columns.items[definition->column].distinct;
        DM_EACH (value, definition->args)
            *distinct = fmax(*distinct, dm_distinct_values(placer->plan, *value));
    }
    return path;
}

DmPath dm_place(DmPlacer *placer, DmNode *node)
{
    switch (node->kind) {
    case DM_NODE_SCAN:
        return place_scan(placer, node);
    case DM_NODE_SHARED_SCAN:
        return place_shared_scan(placer, node);
    case DM_NODE_FILTER:
        return place_filter(placer, node);
    case DM_NODE_MAP:
        return dm_place_map(placer, dm_place(placer, node->inputs.items[0]), node);
    case DM_NODE_JOIN:
        return dm_place_joins(placer, node);
    case DM_NODE_AGGREGATE:
        return dm_place_aggregate(placer, dm_place(placer, node->inputs.items[0]), node);
    case DM_NODE_WINDOW:
        return place_window(placer, node);
    case DM_NODE_EXPAND:
        return place_multiplier(placer, node, node->source);
    case DM_NODE_UNNEST:
        return place_multiplier(placer, node, USUAL_SET_ROWS);
    case DM_NODE_NUMBER:
        return place_number(placer, node);
    case DM_NODE_LOCAL_MAP:
        return dm_path_extend(dm_path_gather(placer, dm_place(placer, node->inputs.items[0])),
                              node);
    case DM_NODE_MODIFY:
        return dm_place_modify(placer, dm_place(placer, node->inputs.items[0]), node);
    case DM_NODE_SORT:
        return place_sort(placer, node, NULL);
    case DM_NODE_LIMIT:
        return place_limit(placer, node);
    case DM_NODE_APPEND:
        return place_append(placer, node);
    default:
        assert(node->kind == DM_NODE_ONE_ROW);
        return (DmPath){node, {.spread = DM_ON_COORDINATOR}};
    }
}
