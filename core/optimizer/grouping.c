#include "optimizer/grouping.h"

#include <math.h>

#include "optimizer/estimate.h"
#include "optimizer/placer.h"
#include "plan/exprs.h"

/* So few partial groups are cheaper to finish on the coordinator than to spread out again. */
#define FEW_GROUPS 10000.0

/* A partial stage must drop at least this share of the rows to pay for itself. */
#define WORTHWHILE_REDUCTION 0.3

static bool is_float(DmKind kind)
{
    return kind == DM_FLOAT32 || kind == DM_FLOAT64;
}

/* As 1.0 and 1.00 do, or 0 and -0. */
static bool equal_values_can_differ(DmKind kind)
{
    return kind == DM_NUMERIC || is_float(kind);
}

/* Each copy meets the rows in an order of its own. That shows in a float sum, and in which of
 * several equal values stands for them all. */
static bool copies_could_differ(const DmPlan *plan, const DmNode *aggregate)
{
    DM_EACH (key, aggregate->keys) {
        if (equal_values_can_differ((*key)->type.kind))
            return true;
    }
    DM_EACH (definition, aggregate->defines) {
        DmKind kind = dm_column_type(plan, definition->column).kind;
        bool is_extreme = definition->source == DM_MINIMUM || definition->source == DM_MAXIMUM;
        if ((definition->source == DM_SUM && is_float(kind)) ||
            (is_extreme && equal_values_can_differ(kind)) ||
            (definition->source == DM_ANY_VALUE && aggregate->keys.count > 0))
            return true;
    }
    return false;
}

void dm_aggregate_in_two_steps(DmPlan *plan, DmDefinition *aggregate, DmNode *first_step)
{
    DmType type = dm_column_type(plan, aggregate->column);
    DmExpr *arg = aggregate->args.count > 0 ? aggregate->args.items[0] : NULL;
    DmColumn part = dm_node_define(plan, first_step, type, NULL, aggregate->source, arg);
    if (aggregate->source == DM_COUNT_ROWS || aggregate->source == DM_COUNT)
        aggregate->source = DM_SUM;
    aggregate->args = (DmExprList){0};
    DM_APPEND(plan->arena, aggregate->args, dm_expr_column(plan, part));
}

/* Makes the partial stage, and turns `aggregate` into the one that combines its results. */
static DmPath split_off_partial(DmPlan *plan, DmPath input, DmNode *aggregate)
{
    DmNode *partial = dm_node_create(plan, DM_NODE_AGGREGATE, input.node);
    partial->keys = aggregate->keys;
    partial->stage = DM_PARTIAL;
    aggregate->stage = DM_FINAL;
    DM_EACH (definition, aggregate->defines)
        dm_aggregate_in_two_steps(plan, definition, partial);
    return (DmPath){partial, input.distribution};
}

static DmPath bring_groups_together(DmPlacer *placer, DmPath input, DmNode *aggregate)
{
    DmPlan *plan = placer->plan;
    double segments = plan->segment_count;
    double rows = input.node->rows;
    double partial_rows = segments * dm_group_count(plan, aggregate->keys, rows / segments);
    if (aggregate->keys.count == 0 || partial_rows < rows * (1 - WORTHWHILE_REDUCTION)) {
        input = split_off_partial(plan, input, aggregate);
        input.node->rows = partial_rows;
    }
    if (aggregate->keys.count == 0 || input.node->rows <= FEW_GROUPS)
        return dm_path_gather(placer, input);
    return dm_path_move(placer, input, DM_REDISTRIBUTE, aggregate->keys);
}

DmPath dm_place_aggregate(DmPlacer *placer, DmPath input, DmNode *aggregate)
{
    DmPlan *plan = placer->plan;
    double groups = dm_group_count(plan, aggregate->keys, input.node->rows);
    if (input.distribution.spread == DM_REPLICATED && copies_could_differ(plan, aggregate))
        input = dm_path_gather(placer, input);
    else if (!dm_distribution_groups(input.distribution, aggregate->keys))
        input = bring_groups_together(placer, input, aggregate);

    DmPath path = dm_path_extend(input, aggregate);
    aggregate->rows = groups;
    DM_EACH (definition, aggregate->defines)
        plan->columns.items[definition->column].distinct = groups;
    return path;
}
