#include "plan/bind.h"

#include "base/error.h"
#include "plan/exprs.h"
#include "vector/placement.h"

#define NO_SEGMENT_YET (-1)
#define ALL_SEGMENTS (-2)

typedef struct {
    DmPlan *plan;
    const DmVector *params;
    uint32_t param_count;
    uint32_t any_segment;
} Binder;

static void bind_expr(DmExpr **place, void *context)
{
    const Binder *binder = context;
    DmExpr *expr = *place;
    DM_EACH (arg, expr->args)
        bind_expr(arg, context);
    if (expr->op != DM_OP_PARAM)
        return;
    if (expr->id >= binder->param_count)
        dm_raise(DM_INTERNAL_ERROR, "plan lacks the value of parameter %u", expr->id);
    DmVector value =
        dm_vector_conform(&binder->params[expr->id], expr->type, 1, binder->plan->arena);
    expr->op = DM_OP_CONSTANT;
    expr->id = 0;
    expr->is_null = dm_vector_is_null(&value, 0);
    if (!expr->is_null)
        memcpy(&expr->value, value.values, dm_kind_bytes(expr->type.kind));
}

static void bind_params(Binder *binder, DmNode *node)
{
    dm_node_visit_exprs(node, bind_expr, binder);
    DM_EACH (input, node->inputs)
        bind_params(binder, *input);
}

static const DmExpr *value_sought(const DmNode *scan, const DmExpr *key)
{
    DM_EACH (condition, scan->conditions) {
        DmExpr *subject;
        DmExpr *bound;
        DmOp op;
        if (dm_expr_compares_to_constant(*condition, &subject, &op, &bound) && op == DM_OP_EQUAL &&
            dm_expr_equal(dm_expr_unwidened(subject), key))
            return dm_expr_unwidened(bound);
    }
    return NULL;
}

static int32_t segment_of_lookup(const DmPlan *plan, const DmNode *scan)
{
    if (scan->table_segments == 1)
        return 0;
    if (scan->keys.count == 0)
        return ALL_SEGMENTS;
    DmVector *values = DM_ARRAY(plan->arena, DmVector, scan->keys.count);
    for (uint32_t key = 0; key < scan->keys.count; key++) {
        const DmExpr *value = value_sought(scan, scan->keys.items[key]);
        if (!value)
            return ALL_SEGMENTS;
        values[key] =
            dm_vector_repeat(value->type, value->is_null ? NULL : &value->value, 1, plan->arena);
    }
    uint64_t hash;
    dm_placement_hash(values, scan->keys.count, 1, &hash);
    return (int32_t) dm_placement_segment(hash, dm_table_segments(plan, scan));
}

static bool starts_slice(const DmNode *node)
{
    return node->kind == DM_NODE_MOTION && !node->is_standby;
}

/* The one segment that holds all the partitioned rows which this part of a slice reads. */
static int32_t only_segment(const DmPlan *plan, const DmNode *node)
{
    if (node->spread == DM_REPLICATED)
        return NO_SEGMENT_YET;
    if (node->kind == DM_NODE_SCAN)
        return segment_of_lookup(plan, node);
    if (starts_slice(node) || node->kind == DM_NODE_SHARED_SCAN)
        return ALL_SEGMENTS;
    int32_t segment = NO_SEGMENT_YET;
    DM_EACH (input, node->inputs) {
        int32_t needed = only_segment(plan, *input);
        if (segment == NO_SEGMENT_YET)
            segment = needed;
        else if (needed != NO_SEGMENT_YET && needed != segment)
            return ALL_SEGMENTS;
    }
    return segment;
}

static DmCrew senders_of(const Binder *binder, const DmNode *top)
{
    if (top->spread == DM_ON_COORDINATOR)
        return (DmCrew){0};
    int32_t segment = only_segment(binder->plan, top);
    if (segment == ALL_SEGMENTS)
        return (DmCrew){0, binder->plan->segment_count};
    return (DmCrew){segment == NO_SEGMENT_YET ? binder->any_segment : (uint32_t) segment, 1};
}

static void assign_crew(const Binder *binder, DmNode *node, DmCrew crew)
{
    node->crew = crew;
    DM_EACH (input, node->inputs)
        assign_crew(binder, *input, starts_slice(node) ? senders_of(binder, *input) : crew);
}

void dm_plan_bind(DmPlan *plan, const DmVector *params, uint32_t param_count, uint32_t any_segment)
{
    Binder binder = {plan, params, param_count, any_segment};
    DM_EACH (shared, plan->shared) {
        bool local = (*shared)->spread == DM_ON_COORDINATOR;
        bind_params(&binder, *shared);
        assign_crew(&binder, *shared, (DmCrew){0, local ? 0 : plan->segment_count});
    }
    bind_params(&binder, plan->root);
    DmNode *root = plan->root;
    bool is_dealt_rows =
        root->spread == DM_REPLICATED || (root->table_segments && root->action == DM_INSERT);
    assign_crew(&binder, root,
                is_dealt_rows ? (DmCrew){0, dm_table_segments(plan, root)}
                              : senders_of(&binder, root));
}

static bool tree_involves(const DmNode *node, int32_t segment)
{
    DM_EACH (input, node->inputs) {
        if (tree_involves(*input, segment))
            return true;
    }
    return node->kind == DM_NODE_MOTION && (dm_crew_includes(node->crew, segment) ||
                                            dm_crew_includes(node->inputs.items[0]->crew, segment));
}

bool dm_plan_involves(const DmPlan *plan, int32_t segment)
{
    DM_EACH (shared, plan->shared) {
        if (tree_involves(*shared, segment))
            return true;
    }
    return dm_crew_includes(plan->root->crew, segment) || tree_involves(plan->root, segment);
}
