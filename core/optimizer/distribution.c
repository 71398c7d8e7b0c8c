#include "optimizer/distribution.h"

#include "plan/exprs.h"

DmDistribution dm_hashed_on(DmPlan *plan, DmExprList keys)
{
    DmDistribution distribution = {.spread = DM_PARTITIONED};
    DM_EACH (key, keys) {
        DmExprList part = {0};
        DM_APPEND(plan->arena, part, dm_expr_unwidened(*key));
        DM_APPEND(plan->arena, distribution.key, part);
    }
    return distribution;
}

DmDistribution dm_distribution_alias(DmPlan *plan, DmDistribution distribution, DmExpr *known,
                                     DmExpr *alias)
{
    DmDistribution wider = {.spread = distribution.spread};
    known = dm_expr_unwidened(known);
    alias = dm_expr_unwidened(alias);
    DM_EACH (part, distribution.key) {
        DmExprList equals = *part;
        if (dm_exprs_contain(equals, known) && !dm_exprs_contain(equals, alias)) {
            equals.capacity = 0; /* appending then copies, and leaves the original alone */
            DM_APPEND(plan->arena, equals, alias);
        }
        DM_APPEND(plan->arena, wider.key, equals);
    }
    return wider;
}

bool dm_distribution_groups(DmDistribution distribution, DmExprList keys)
{
    if (distribution.spread != DM_PARTITIONED)
        return true;
    DM_EACH (part, distribution.key) {
        bool covered = false;
        DM_EACH (key, keys)
            covered |= dm_exprs_contain(*part, dm_expr_unwidened(*key));
        if (!covered)
            return false;
    }
    return distribution.key.count > 0;
}

DmPath dm_path_move(DmPlacer *placer, DmPath path, DmMotionKind motion, DmExprList keys)
{
    DmPath moved = {.node = dm_node_create(placer->plan, DM_NODE_MOTION, path.node)};
    moved.node->motion = motion;
    if (motion == DM_REDISTRIBUTE) {
        moved.node->keys = keys;
        moved.distribution = dm_hashed_on(placer->plan, keys);
    } else {
        moved.distribution.spread = motion == DM_GATHER ? DM_ON_COORDINATOR : DM_REPLICATED;
    }
    moved.node->spread = moved.distribution.spread;
    return moved;
}

DmPath dm_path_gather(DmPlacer *placer, DmPath path)
{
    if (path.distribution.spread == DM_ON_COORDINATOR)
        return path;
    return dm_path_move(placer, path, DM_GATHER, (DmExprList){0});
}
