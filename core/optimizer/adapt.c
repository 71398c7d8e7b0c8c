#include "optimizer/adapt.h"

#include <math.h>

#include "plan/exprs.h"
#include "plan/skew.h"
#include "vector/placement.h"

/* A key is hot if it would give its segment this much more than the mean, and has this many rows.
 */
#define TOLERATED_EXCESS 0.2
#define LEAST_HOT_ROWS 1000.0

static DmHotValues read_hot_values(const DmPlacer *placer, DmColumn column)
{
    DmPlan *plan = placer->plan;
    DmHotValues hot = {.column = column};
    DmColumnSample sample;
    if (!placer->options->sample(placer->options->context, column, &sample))
        return hot;
    uint64_t *hashes = DM_ARRAY(plan->arena, uint64_t, sample.frequent_count);
    dm_placement_hash(&sample.values, 1, sample.frequent_count, hashes);
    for (uint32_t at = 0; at < sample.frequent_count; at++) {
        if (sample.shares[at] * (plan->segment_count - 1) > TOLERATED_EXCESS) {
            DM_APPEND(plan->arena, hot.hashes, hashes[at]);
            hot.largest_share = fmax(hot.largest_share, sample.shares[at]);
        }
    }
    return hot;
}

static DmHotValues hot_values_of(DmPlacer *placer, DmColumn column)
{
    DM_EACH (known, placer->hot_values) {
        if (known->column == column)
            return *known;
    }
    DmHotValues hot = read_hot_values(placer, column);
    DM_APPEND(placer->plan->arena, placer->hot_values, hot);
    return hot;
}

DmHotValues dm_hot_values(DmPlacer *placer, DmExprList keys, double rows)
{
    if (!placer->options->hot_keys || placer->plan->segment_count < 2 || keys.count != 1 ||
        rows < LEAST_HOT_ROWS || dm_expr_unwidened(keys.items[0])->op != DM_OP_COLUMN)
        return (DmHotValues){0};
    DmHotValues hot = hot_values_of(placer, dm_expr_unwidened(keys.items[0])->id);
    return rows * hot.largest_share >= LEAST_HOT_ROWS ? hot : (DmHotValues){0};
}

static bool can_route_by_keys(const DmNode *join)
{
    DM_EACH (key, join->keys) {
        if ((*key)->type.local_type)
            return false;
    }
    return join->keys.count > 0 && !join->null_aware;
}

static void look_for_hot_keys(DmPlacer *placer, DmNode *join)
{
    const DmNode *probe = join->inputs.items[0];
    const DmNode *build = join->inputs.items[1];
    bool probe_rows_can_stay = dm_probe_rows_can_stay(join->join, join->conditions);
    bool build_rows_can_stay =
        dm_build_rows_can_stay(join->join) && dm_moves_between_segments(build);
    if (!placer->options->hot_keys || !dm_moves_between_segments(probe) ||
        build->spread != DM_PARTITIONED || !(probe_rows_can_stay || build_rows_can_stay))
        return;
    DmHotValues known = dm_hot_values(placer, join->keys, probe_rows_can_stay ? probe->rows : 0);
    join->hot_key_channel = placer->plan->motion_count++;
    DM_EACH (hash, known.hashes)
        DM_APPEND(placer->plan->arena, join->hot_hashes, *hash);
}

static DmNode *stand_by(DmPlan *plan, DmNode *input, DmMotionKind kind, const DmNode *broadcast)
{
    DmNode *motion = dm_node_create(plan, DM_NODE_MOTION, input);
    motion->id = plan->node_count++;
    motion->source = plan->motion_count++;
    motion->motion = kind;
    motion->outputs = input->outputs;
    motion->is_standby = true;
    motion->broadcast_channel = broadcast->source;
    return motion;
}

static DmNode *prepare_for_overflow(DmPlan *plan, DmNode *join, bool must_stay)
{
    DmNode **probe = &join->inputs.items[0];
    DmNode *broadcast = join->inputs.items[1];
    broadcast->keys = join->build_keys;
    *probe = stand_by(plan, *probe, DM_REDISTRIBUTE, broadcast);
    (*probe)->keys = join->keys;
    return must_stay ? stand_by(plan, join, DM_EXPLICIT_REDISTRIBUTE, broadcast) : join;
}

/* Whether the rows of the node's inputs must be where the plan says. `must_stay` is for its own. */
static bool inputs_must_stay(const DmNode *node, bool must_stay)
{
    switch (node->kind) {
    case DM_NODE_MOTION:
        return false;
    case DM_NODE_JOIN:
        return must_stay || node->inputs.items[0]->spread == node->inputs.items[1]->spread;
    case DM_NODE_AGGREGATE:
        return must_stay || node->stage != DM_PARTIAL;
    case DM_NODE_FILTER:
    case DM_NODE_MAP:
    case DM_NODE_EXPAND:
    case DM_NODE_UNNEST:
    case DM_NODE_NUMBER:
    case DM_NODE_SORT:
    case DM_NODE_LIMIT:
    case DM_NODE_APPEND:
        return must_stay;
    default:
        return true;
    }
}

static DmNode *adapt(DmPlacer *placer, DmNode *node, bool must_stay)
{
    bool is_pinned = inputs_must_stay(node, must_stay);
    DM_EACH (input, node->inputs)
        *input = adapt(placer, *input, is_pinned);
    if (node->kind != DM_NODE_JOIN || node->inputs.items[0]->spread != DM_PARTITIONED ||
        !can_route_by_keys(node))
        return node;
    const DmNode *build = node->inputs.items[1];
    if (build->kind == DM_NODE_MOTION && build->motion == DM_BROADCAST)
        return prepare_for_overflow(placer->plan, node, must_stay);
    if (!must_stay)
        look_for_hot_keys(placer, node);
    return node;
}

void dm_make_joins_adaptive(DmPlacer *placer)
{
    DmPlan *plan = placer->plan;
    plan->broadcast_limit_bytes = (uint64_t) placer->options->broadcast_limit_bytes;
    if (plan->segment_count < 2)
        return;
    plan->root = adapt(placer, plan->root, false);
    for (uint32_t shared = 0; shared < plan->shared.count; shared++) {
        bool is_hashed = placer->shared.items[shared].distribution.key.count > 0;
        plan->shared.items[shared] = adapt(placer, plan->shared.items[shared], is_hashed);
    }
}
