#include "optimizer/prune.h"

#include "base/error.h"
#include "plan/exprs.h"

typedef struct {
    DmPlan *plan;
    DmColumnList used;
} Uses;

typedef struct {
    bool is_scanned;
    DmColumnList columns;
} SharedNeeds;

static void note_use(DmExpr **expr, void *context)
{
    Uses *uses = context;
    dm_expr_add_columns(uses->plan, *expr, &uses->used);
}

static void drop_unused_definitions(DmNode *node, DmColumnList used)
{
    uint32_t kept = 0;
    DM_EACH (definition, node->defines) {
        if (dm_columns_contain(used, definition->column))
            node->defines.items[kept++] = *definition;
    }
    node->defines.count = kept;
}

/* A scan's distribution key only picks a segment, so it need not be read. */
static void prune_scan(DmPlan *plan, DmNode *scan, SharedNeeds *shared_needs)
{
    DmColumnList used = scan->outputs;
    used.capacity = 0; /* appending then copies */
    DM_EACH (condition, scan->conditions)
        dm_expr_add_columns(plan, *condition, &used);
    drop_unused_definitions(scan, used);
    if (scan->defines.count != used.count)
        dm_raise(DM_INTERNAL_ERROR, "plan uses a column that its scan does not have");
    if (scan->kind == DM_NODE_SHARED_SCAN) {
        shared_needs[scan->source].is_scanned = true;
        DM_EACH (definition, scan->defines)
            dm_columns_add(plan->arena, &shared_needs[scan->source].columns, definition->source);
    }
}

static DmNode *prune(DmPlan *plan, DmNode *node, DmColumnList needed, SharedNeeds *shared_needs)
{
    Uses uses = {.plan = plan};
    DM_EACH (key, node->order) /* a merging Motion needs the sort's keys, so keep them for it */
        dm_columns_add(plan->arena, &uses.used, key->column);
    node->outputs = needed;
    if (node->inputs.count == 0) {
        prune_scan(plan, node, shared_needs);
        return node;
    }
    if (node->kind != DM_NODE_JOIN && !node->has_effects)
        drop_unused_definitions(node, needed);
    if ((node->kind == DM_NODE_MAP || node->kind == DM_NODE_LOCAL_MAP) && node->defines.count == 0)
        return prune(plan, node->inputs.items[0], needed, shared_needs);

    dm_node_visit_exprs(node, note_use, &uses);
    DM_EACH (column, needed) {
        if (!dm_node_definition(node, *column))
            dm_columns_add(plan->arena, &uses.used, *column);
    }
    uint32_t supplied = 0;
    DM_EACH (input, node->inputs) {
        DmColumnList available = dm_node_available(plan, *input);
        DmColumnList wanted = {0};
        DM_EACH (column, uses.used) {
            if (dm_columns_contain(available, *column))
                DM_APPEND(plan->arena, wanted, *column);
        }
        supplied += wanted.count;
        *input = prune(plan, *input, wanted, shared_needs);
    }
    if (supplied != uses.used.count)
        dm_raise(DM_INTERNAL_ERROR, "plan uses a column that no input supplies");
    return node;
}

void dm_prune(DmPlan *plan)
{
    SharedNeeds *shared_needs = DM_NEW_ARRAY(plan->arena, SharedNeeds, plan->shared.count);
    DmColumnList results = {0};
    DM_EACH (column, plan->results)
        dm_columns_add(plan->arena, &results, *column);
    plan->root = prune(plan, plan->root, results, shared_needs);
    for (uint32_t shared = plan->shared.count; shared-- > 0;) {
        DmNode **subplan = &plan->shared.items[shared];
        *subplan = shared_needs[shared].is_scanned
                       ? prune(plan, *subplan, shared_needs[shared].columns, shared_needs)
                       : dm_node_create(plan, DM_NODE_ONE_ROW, NULL);
    }
}
