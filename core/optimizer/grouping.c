#include "optimizer/grouping.h"

#include <math.h>

#include "optimizer/estimate.h"
#include "optimizer/placer.h"
#include "plan/exprs.h"

/* So few partial groups are cheaper to finish on the coordinator than to spread out again. */
#define FEW_GROUPS 10000.0

/* A partial stage must drop at least this share of the rows to pay for itself. */
#define WORTHWHILE_REDUCTION 0.3

/* The order of a float sum shows in its result, and each copy would have an order of its own. */
static bool copies_could_differ(const DmPlan *plan, const DmNode *aggregate)
{
    DM_EACH (definition, aggregate->defines) {
        DmKind kind = dm_column_type(plan, definition->column).kind;
        if (definition->source == DM_SUM && (kind == DM_FLOAT32 || kind == DM_FLOAT64))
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
