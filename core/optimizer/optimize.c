#include "optimizer/optimize.h"

#include "optimizer/adapt.h"
#include "optimizer/dependent_join.h"
#include "optimizer/local_calls.h"
#include "optimizer/placer.h"
#include "optimizer/prune.h"
#include "optimizer/pushdown.h"
#include "optimizer/runtime_filters.h"

/* Motions are numbered from the top, as EXPLAIN numbers the slices that they send. */
static void number_nodes(DmPlan *plan, DmNode *node)
{
    node->id = plan->node_count++;
    if (node->kind == DM_NODE_MOTION)
        node->source = plan->motion_count++;
    DM_EACH (input, node->inputs)
        number_nodes(plan, *input);
}

static DmPath place(DmPlacer *placer, DmNode *node)
{
    DmPlan *plan = placer->plan;
    return dm_place(placer, dm_gather_for_local_calls(plan, dm_push_down(plan, node)));
}

bool dm_optimize(DmPlan *plan, const DmOptimizerOptions *options)
{
    DmPlacer placer = {.plan = plan, .options = options};
    dm_unnest_dependent_joins(plan);
    DM_EACH (shared, plan->shared) {
        DmPath path = place(&placer, *shared);
        DM_APPEND(plan->arena, placer.shared, path);
        *shared = path.node;
    }
    DmPath root = place(&placer, plan->root);
    plan->root = root.node->kind == DM_NODE_MODIFY ? root.node : dm_path_gather(&placer, root).node;

    dm_prune(plan);
    number_nodes(plan, plan->root);
    DM_EACH (shared, plan->shared)
        number_nodes(plan, *shared);
    if (options->runtime_filters) {
        dm_add_runtime_filters(plan, plan->root);
        DM_EACH (shared, plan->shared)
            dm_add_runtime_filters(plan, *shared);
    }
    dm_make_joins_adaptive(&placer);
    return dm_store_gathered_rows(plan);
}
