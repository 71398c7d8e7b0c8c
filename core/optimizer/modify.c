#include "optimizer/modify.h"

#include "optimizer/placer.h"
#include "plan/exprs.h"

/* Whether `column` comes from a table's scan in the same slice. A shared scan may define it too,
 * but those rows may have moved before they were stored. */
static bool is_unmoved(const DmNode *node, DmColumn column)
{
    if (node->kind == DM_NODE_MOTION)
        return false;
    DM_EACH (input, node->inputs) {
        if (is_unmoved(*input, column))
            return true;
    }
    return node->kind == DM_NODE_SCAN && dm_node_definition(node, column);
}

static bool is_hashed_on(DmDistribution distribution, DmExprList keys)
{
    if (distribution.spread != DM_PARTITIONED || distribution.key.count != keys.count)
        return false;
    for (uint32_t key = 0; key < keys.count; key++) {
        if (!dm_exprs_contain(distribution.key.items[key], dm_expr_unwidened(keys.items[key])))
            return false;
    }
    return true;
}

static DmPath send_home(DmPlacer *placer, DmPath input, DmExpr *row_id)
{
    if (is_unmoved(input.node, row_id->id))
        return input;
    DmExprList keys = {0};
    DM_APPEND(placer->plan->arena, keys, row_id);
    DmPath path = dm_path_move(placer, input, DM_REDISTRIBUTE, keys);
    path.node->motion = DM_EXPLICIT_REDISTRIBUTE;
    return (DmPath){path.node, {.spread = DM_PARTITIONED}};
}

/* Even replicated input is broadcast from one segment, since only that makes copies identical. */
static DmPath send_new_rows(DmPlacer *placer, DmPath input, const DmNode *insert)
{
    if (insert->spread == DM_REPLICATED)
        return dm_path_move(placer, input, DM_BROADCAST, (DmExprList){0});
    bool may_stay = insert->keys.count == 0 ? input.distribution.spread == DM_PARTITIONED
                                            : is_hashed_on(input.distribution, insert->keys);
    return may_stay && !insert->table_segments
               ? input
               : dm_path_move(placer, input, DM_REDISTRIBUTE, insert->keys);
}

DmPath dm_place_modify(DmPlacer *placer, DmPath input, DmNode *modify)
{
    if (modify->spread == DM_ON_COORDINATOR)
        input = dm_path_gather(placer, input);
    else if (modify->action == DM_INSERT)
        input = send_new_rows(placer, input, modify);
    else
        input = send_home(placer, input, modify->values.items[0]);
    if (modify->action == DM_INSERT)
        modify->keys = (DmExprList){0};
    DmPath path = dm_path_extend(input, modify);
    path.distribution = (DmDistribution){.spread = modify->spread};
    return path;
}
