#include "optimizer/join_method.h"

#include <math.h>

#include "optimizer/adapt.h"
#include "optimizer/estimate.h"
#include "plan/exprs.h"
#include "plan/skew.h"

/* Costs are in units of one probe, summed over the segments. */
#define BUILD_ROW_COST 2.5
#define BUILD_BYTE_COST 0.04
#define MERGE_COST_SHARE 0.6 /* of hashing's, for both inputs */
#define OUTPUT_ROW_COST 1.0
#define MOVE_ROW_COST 1.5
#define MOVE_BYTE_COST 0.1
#define MOTION_COST 1000.0
#define LAST_RESORT_COST 1e15

/* The coordinator has no more cores than a segment, and serves every session. */
#define COORDINATOR_PENALTY 2.0

/* Further keys are compared row by row, among those that agree on the merged one. */
#define MOST_ROWS_PER_MERGED_KEY 8

typedef struct {
    DmPlacer *placer;
    const DmJoinSpec *spec;
    const DmJoinInput *inputs;
    DmJoinMethod *methods;
    uint32_t count;
} Search;

static DmExpr *as_numeric(DmPlan *plan, DmExpr *expr)
{
    DmType numeric = {.kind = DM_NUMERIC, .scale = expr->type.scale};
    return expr->type.kind == DM_NUMERIC ? expr
                                         : dm_expr_create(plan, DM_OP_CAST, numeric, expr, NULL);
}

void dm_join_add_key(DmPlan *plan, DmJoinSpec *spec, DmExpr *left, DmExpr *right)
{
    if (left->type.kind != right->type.kind ||
        (left->type.kind == DM_DECIMAL && left->type.scale != right->type.scale)) {
        left = as_numeric(plan, left);
        right = as_numeric(plan, right);
    }
    DM_APPEND(plan->arena, spec->keys[0], left);
    DM_APPEND(plan->arena, spec->keys[1], right);
}

DmExpr *dm_stored_order(DmPlan *plan, const DmNode *node)
{
    while (node->kind == DM_NODE_FILTER || node->kind == DM_NODE_MAP)
        node = node->inputs.items[0];
    DM_EACH (definition, node->defines) {
        if (node->kind == DM_NODE_SCAN && plan->columns.items[definition->column].is_sorted)
            return dm_expr_column(plan, definition->column);
    }
    return NULL;
}

static bool is_in_order_of(const Search *search, uint32_t side, uint32_t key)
{
    const DmJoinInput *input = &search->inputs[side];
    DmExpr *value = search->spec->keys[side].items[key];
    return input->order && dm_kind_is_integral(value->type.kind) &&
           dm_expr_equal(dm_expr_unwidened(value), input->order) &&
           (search->spec->keys[side].count == 1 ||
            input->rows <=
                MOST_ROWS_PER_MERGED_KEY * dm_distinct_values(search->placer->plan, input->order));
}

static int32_t key_to_merge_on(const Search *search)
{
    for (uint32_t key = 0; key < search->spec->keys[0].count; key++) {
        if (is_in_order_of(search, 0, key) && is_in_order_of(search, 1, key))
            return (int32_t) key;
    }
    return -1;
}

static bool is_in_part(DmExprList part, DmExpr *key)
{
    return dm_exprs_contain(part, dm_expr_unwidened(key));
}

static bool are_colocated(const DmJoinSpec *spec, DmDistribution left, DmDistribution right)
{
    if (left.key.count == 0 || left.key.count != right.key.count || spec->null_aware)
        return false;
    for (uint32_t part = 0; part < left.key.count; part++) {
        bool paired = false;
        for (uint32_t key = 0; key < spec->keys[0].count; key++)
            paired |= is_in_part(left.key.items[part], spec->keys[0].items[key]) &&
                      is_in_part(right.key.items[part], spec->keys[1].items[key]);
        if (!paired)
            return false;
    }
    return true;
}

/* Whether each node can join what it has. A replicated input must not be one whose rows come out
 * once, matched or not: every segment would decide that for itself. */
static bool can_join_in_place(const DmJoinSpec *spec, DmDistribution left, DmDistribution right)
{
    if (left.spread == right.spread)
        return left.spread != DM_PARTITIONED || are_colocated(spec, left, right);
    if (left.spread == DM_ON_COORDINATOR || right.spread == DM_ON_COORDINATOR)
        return false;
    return right.spread == DM_REPLICATED ? spec->kind != DM_JOIN_FULL : spec->kind == DM_JOIN_INNER;
}

/* The NULLs that an outer join adds are not where their hash says. */
static DmDistribution result_distribution(DmPlan *plan, const DmJoinSpec *spec,
                                          const DmDistribution sides[2])
{
    if (spec->kind == DM_JOIN_FULL)
        return (DmDistribution){.spread = sides[0].spread};
    if (spec->kind != DM_JOIN_INNER || sides[0].spread == DM_ON_COORDINATOR)
        return sides[0];
    uint32_t side = sides[0].spread == DM_REPLICATED;
    DmDistribution result = sides[side];
    for (uint32_t key = 0; key < spec->keys[0].count; key++)
        result = dm_distribution_alias(plan, result, spec->keys[side].items[key],
                                       spec->keys[!side].items[key]);
    for (uint32_t part = 0; side == 0 && part < sides[1].key.count; part++) {
        DM_EACH (alias, sides[1].key.items[part])
            result = dm_distribution_alias(plan, result, sides[0].key.items[part].items[0], *alias);
    }
    return result;
}

static double move_cost(const DmPlacer *placer, const DmJoinInput *input, const DmMove *move)
{
    const DmOptimizerOptions *options = placer->options;
    if (!move->moves)
        return 0;
    double cost = input->rows * (MOVE_ROW_COST + MOVE_BYTE_COST * input->row_bytes);
    bool unwanted = false;
    if (move->motion == DM_BROADCAST) {
        cost *= placer->plan->segment_count;
        unwanted = options->preference == DM_PREFER_PARTITIONED ||
                   (options->preference == DM_MOVE_BY_COST &&
                    input->rows * input->row_bytes > options->broadcast_limit_bytes);
    } else if (move->motion == DM_REDISTRIBUTE) {
        unwanted = options->preference == DM_PREFER_BROADCAST;
    }
    return MOTION_COST + cost + (unwanted ? LAST_RESORT_COST : 0);
}

static double join_cost(const Search *search, const DmDistribution sides[2], uint32_t build,
                        bool merges)
{
    const DmJoinInput *inputs = search->inputs;
    double segments = fmax(1, search->placer->plan->segment_count);
    double rows[2];
    for (uint32_t side = 0; side < 2; side++)
        rows[side] = inputs[side].rows * (sides[side].spread == DM_REPLICATED ? segments : 1);
    double cost =
        rows[build] * (BUILD_ROW_COST + BUILD_BYTE_COST * inputs[build].row_bytes) + rows[!build];
    cost = cost * (merges ? MERGE_COST_SHARE : 1) + search->spec->rows * OUTPUT_ROW_COST;
    if (search->spec->keys[0].count == 0)
        cost += inputs[0].rows * inputs[1].rows;
    bool alone = sides[0].spread == DM_ON_COORDINATOR && search->placer->plan->segment_count > 0;
    return alone ? cost * segments * COORDINATOR_PENALTY : cost;
}

static DmDistribution after_move(DmPlan *plan, DmDistribution before, const DmMove *move)
{
    if (!move->moves)
        return before;
    if (move->motion == DM_REDISTRIBUTE)
        return dm_hashed_on(plan, move->keys);
    return (DmDistribution){.spread =
                                move->motion == DM_GATHER ? DM_ON_COORDINATOR : DM_REPLICATED};
}

static DmJoinKind kind_probing_with(const DmJoinSpec *spec, uint32_t probe)
{
    static const DmJoinKind mirrored[] = {
        [DM_JOIN_INNER] = DM_JOIN_INNER,     [DM_JOIN_LEFT] = DM_JOIN_RIGHT,
        [DM_JOIN_FULL] = DM_JOIN_FULL,       [DM_JOIN_SEMI] = DM_JOIN_RIGHT_SEMI,
        [DM_JOIN_ANTI] = DM_JOIN_RIGHT_ANTI,
    };
    return probe ? mirrored[spec->kind] : spec->kind;
}

/* The rows of one side that its hottest key would send to a single segment. */
static double hot_rows(const Search *search, uint32_t side, const DmMove *move)
{
    if (!move->moves || move->motion != DM_REDISTRIBUTE)
        return 0;
    double rows = search->inputs[side].rows;
    return rows * dm_hot_values(search->placer, move->keys, rows).largest_share;
}

static bool hot_rows_can_stay(const Search *search, uint32_t probe)
{
    const DmJoinSpec *spec = search->spec;
    return search->inputs[probe].distribution.spread == DM_PARTITIONED &&
           spec->keys[probe].count == 1 &&
           dm_probe_rows_can_stay(kind_probing_with(spec, probe), spec->residual);
}

/* The other segments wait for the one that has the hot key. */
static double skew_cost(const Search *search, const double hot[2], uint32_t build)
{
    double probed = hot_rows_can_stay(search, !build) ? 0 : hot[!build];
    return (search->placer->plan->segment_count - 1.0) *
           (hot[build] * (MOVE_ROW_COST + BUILD_ROW_COST) +
            probed * (MOVE_ROW_COST + 1 + OUTPUT_ROW_COST));
}

static bool leaves_coordinator(const Search *search, const DmDistribution sides[2])
{
    return sides[0].spread != DM_ON_COORDINATOR &&
           (search->inputs[0].distribution.spread == DM_ON_COORDINATOR ||
            search->inputs[1].distribution.spread == DM_ON_COORDINATOR);
}

static void consider(Search *search, DmMove left, DmMove right)
{
    DmPlan *plan = search->placer->plan;
    const DmJoinSpec *spec = search->spec;
    DmDistribution sides[2] = {after_move(plan, search->inputs[0].distribution, &left),
                               after_move(plan, search->inputs[1].distribution, &right)};
    if (!can_join_in_place(spec, sides[0], sides[1]) ||
        (plan->local_calls.count > 0 && leaves_coordinator(search, sides)))
        return;
    bool can_mirror = spec->kind != DM_JOIN_MARK && !spec->null_aware;
    double hot[2] = {hot_rows(search, 0, &left), hot_rows(search, 1, &right)};
    int32_t merged_key = left.moves || right.moves ? -1 : key_to_merge_on(search);
    double building_right =
        join_cost(search, sides, 1, merged_key >= 0) + skew_cost(search, hot, 1);
    double building_left =
        can_mirror ? join_cost(search, sides, 0, merged_key >= 0) + skew_cost(search, hot, 0)
                   : INFINITY;
    uint32_t probe = building_left < building_right;
    bool leaves_hot_rows = hot[probe] > 0 && hot_rows_can_stay(search, probe);
    search->methods[search->count++] = (DmJoinMethod){
        .moves = {left, right},
        .builds_left = probe,
        .merged_key = merged_key,
        .order =
            (probe ? right : left).moves || !dm_join_outputs_left(kind_probing_with(spec, probe))
                ? NULL
                : search->inputs[probe].order,
        .distribution = leaves_hot_rows ? (DmDistribution){.spread = DM_PARTITIONED}
                                        : result_distribution(plan, spec, sides),
        .cost = fmin(building_left, building_right) +
                move_cost(search->placer, &search->inputs[0], &left) +
                move_cost(search->placer, &search->inputs[1], &right),
    };
}

/* The Motion that takes the other input to where the matches in `side` are, if there is one. */
static DmMove move_towards(const Search *search, uint32_t side)
{
    const DmJoinSpec *spec = search->spec;
    DmDistribution target = search->inputs[side].distribution;
    DmMove move = {.motion = DM_REDISTRIBUTE};
    DM_EACH (part, target.key) {
        for (uint32_t key = 0; key < spec->keys[side].count; key++) {
            if (is_in_part(*part, spec->keys[side].items[key])) {
                DM_APPEND(search->placer->plan->arena, move.keys, spec->keys[!side].items[key]);
                break;
            }
        }
    }
    move.moves = target.key.count > 0 && move.keys.count == target.key.count;
    return move;
}

static DmMove move_unless(const DmJoinInput *input, DmSpread already, DmMotionKind motion)
{
    return (DmMove){.moves = input->distribution.spread != already, .motion = motion};
}

uint32_t dm_join_methods(DmPlacer *placer, const DmJoinSpec *spec, const DmJoinInput inputs[2],
                         DmJoinMethod methods[DM_MAX_JOIN_METHODS])
{
    Search search = {placer, spec, inputs, methods, 0};
    const DmMove stay = {0};
    consider(&search, stay, stay);
    if (search.count > 0)
        return search.count;

    DmMove to_left = move_towards(&search, 0);
    DmMove to_right = move_towards(&search, 1);
    if (to_left.moves)
        consider(&search, stay, to_left);
    if (to_right.moves)
        consider(&search, to_right, stay);
    if (!to_left.moves && !to_right.moves)
        consider(&search, (DmMove){true, DM_REDISTRIBUTE, spec->keys[0]},
                 (DmMove){true, DM_REDISTRIBUTE, spec->keys[1]});
    consider(&search, stay, move_unless(&inputs[1], DM_REPLICATED, DM_BROADCAST));
    consider(&search, move_unless(&inputs[0], DM_REPLICATED, DM_BROADCAST), stay);
    /* Segments have no work to take over from a coordinator that holds neither input. */
    bool holds_one = inputs[0].distribution.spread == DM_ON_COORDINATOR ||
                     inputs[1].distribution.spread == DM_ON_COORDINATOR;
    if (holds_one || search.count == 0)
        consider(&search, move_unless(&inputs[0], DM_ON_COORDINATOR, DM_GATHER),
                 move_unless(&inputs[1], DM_ON_COORDINATOR, DM_GATHER));
    return search.count;
}

static DmExprList with_first(DmPlan *plan, DmExprList keys, int32_t first)
{
    if (first <= 0)
        return keys;
    DmExprList swapped = {dm_copy(plan->arena, keys.items, keys.count * sizeof(DmExpr *)),
                          keys.count, keys.count};
    swapped.items[0] = keys.items[first];
    swapped.items[first] = keys.items[0];
    return swapped;
}

DmPath dm_join_build(DmPlacer *placer, const DmJoinSpec *spec, const DmJoinMethod *method,
                     const DmPath inputs[2])
{
    DmNode *nodes[2];
    for (uint32_t side = 0; side < 2; side++) {
        const DmMove *move = &method->moves[side];
        nodes[side] = move->moves
                          ? dm_path_move(placer, inputs[side], move->motion, move->keys).node
                          : inputs[side].node;
    }
    uint32_t probe = method->builds_left;
    DmNode *join = dm_node_join(placer->plan, kind_probing_with(spec, probe), nodes[probe],
                                nodes[!probe], spec->residual);
    join->merges = method->merged_key >= 0;
    join->keys = with_first(placer->plan, spec->keys[probe], method->merged_key);
    join->build_keys = with_first(placer->plan, spec->keys[!probe], method->merged_key);
    join->null_aware = spec->null_aware;
    join->spread = method->distribution.spread;
    join->rows = spec->rows;
    return (DmPath){join, method->distribution};
}
