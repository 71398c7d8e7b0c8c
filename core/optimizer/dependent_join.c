#include "optimizer/dependent_join.h"

#include "optimizer/decorrelate.h"
#include "plan/exprs.h"

/* The stored left rows of one join. */
typedef struct {
    DmPlan *plan;
    uint32_t shared;
    DmColumnList columns; /* the row's number, then those that the right input uses */
    bool is_guarded;      /* the last column says whether the right input may see the row */
} Domain;

/* A subplan that has a copy of each of the domain's columns. */
typedef struct {
    DmNode *node;
    DmExprList copies;
} Bound;

typedef struct {
    DmColumnList columns;
    bool is_found;
} Search;

static void search_expr(DmExpr **expr, void *context)
{
    Search *search = context;
    search->is_found = search->is_found || dm_expr_uses_any(*expr, search->columns);
}

bool dm_tree_uses_any(DmNode *node, DmColumnList columns)
{
    Search search = {columns, false};
    dm_node_visit_exprs(node, search_expr, &search);
    DM_EACH (key, node->order)
        search.is_found |= dm_columns_contain(columns, key->column);
    DM_EACH (input, node->inputs)
        search.is_found = search.is_found || dm_tree_uses_any(*input, columns);
    return search.is_found;
}

bool dm_can_fail_without(DmNode *node, DmColumnList columns)
{
    if (!dm_tree_uses_any(node, columns))
        return dm_tree_can_fail(node);
    DM_EACH (input, node->inputs) {
        if (dm_can_fail_without(*input, columns))
            return true;
    }
    return false;
}

typedef struct {
    DmPlan *plan;
    DmNode map; /* defines the domain's columns as their copies */
} Renaming;

static void rename_expr(DmExpr **expr, void *context)
{
    Renaming *renaming = context;
    *expr = dm_expr_inline(renaming->plan, *expr, &renaming->map, 0);
}

static void rename_node(DmNode *node, Renaming *renaming, bool with_inputs)
{
    dm_node_visit_exprs(node, rename_expr, renaming);
    DM_EACH (key, node->order) {
        const DmDefinition *copy = dm_node_definition(&renaming->map, key->column);
        if (copy)
            key->column = copy->args.items[0]->id;
    }
    for (uint32_t input = 0; with_inputs && input < node->inputs.count; input++)
        rename_node(node->inputs.items[input], renaming, true);
}

static void use_copies(const Domain *domain, DmNode *node, DmExprList copies, bool with_inputs)
{
    Renaming renaming = {.plan = domain->plan};
    for (uint32_t at = 0; at < copies.count; at++)
        DM_APPEND(domain->plan->arena, renaming.map.defines,
                  (DmDefinition){domain->columns.items[at], 0, {&copies.items[at], 1, 1}});
    rename_node(node, &renaming, with_inputs);
}

static DmExpr *define_copy(DmPlan *plan, DmNode *node, DmColumn original, uint32_t source,
                           DmExpr *arg)
{
    DmColumnInfo info = plan->columns.items[original];
    return dm_expr_column(plan, dm_node_define(plan, node, info.type, info.name, source, arg));
}

static Bound scan_domain(const Domain *domain)
{
    DmPlan *plan = domain->plan;
    Bound scan = {.node = dm_node_create(plan, DM_NODE_SHARED_SCAN, NULL)};
    scan.node->source = domain->shared;
    DM_EACH (column, domain->columns)
        DM_APPEND(plan->arena, scan.copies, define_copy(plan, scan.node, *column, *column, NULL));
    if (domain->is_guarded)
        scan.node = dm_node_filter(plan, scan.node,
                                   (DmExprList){&scan.copies.items[scan.copies.count - 1], 1, 0});
    return scan;
}

static void require_equal(DmPlan *plan, DmNode *join, DmExpr *left, DmExpr *right)
{
    DmExprList conditions = {0};
    DM_APPEND(plan->arena, conditions, dm_expr_test(plan, DM_OP_EQUAL, left, right));
    DM_EACH (condition, join->conditions)
        DM_APPEND(plan->arena, conditions, *condition);
    join->conditions = conditions;
}

static Bound bind(const Domain *domain, DmNode *node);

static Bound bind_input(const Domain *domain, DmNode *node)
{
    Bound input = bind(domain, node->inputs.items[0]);
    node->inputs.items[0] = input.node;
    use_copies(domain, node, input.copies, false);
    return (Bound){node, input.copies};
}

/* A condition that can fail must not overtake the correlated ones before it. */
static Bound bind_filter(const Domain *domain, DmNode *filter)
{
    uint32_t safe = 0;
    bool is_correlated = false;
    for (; safe < filter->conditions.count; safe++) {
        if (is_correlated && dm_expr_can_fail(filter->conditions.items[safe]))
            break;
        is_correlated |= dm_expr_uses_any(filter->conditions.items[safe], domain->columns);
    }
    Bound bound = bind_input(domain, filter);
    if (safe == filter->conditions.count)
        return bound;
    DmExprList rest = {filter->conditions.items + safe, filter->conditions.count - safe, 0};
    filter->conditions = (DmExprList){filter->conditions.items, safe, 0};
    filter->barrier = true;
    bound.node = dm_node_filter(domain->plan, filter, rest);
    return bound;
}

/* Without keys there is a group even for a left row that has no input. */
static Bound bind_aggregate(const Domain *domain, DmNode *aggregate)
{
    DmPlan *plan = domain->plan;
    bool has_keys = aggregate->keys.count > 0;
    Bound input = bind_input(domain, aggregate);
    DmExpr *number = input.copies.items[0];
    DM_APPEND(plan->arena, aggregate->keys, number);
    Bound bound = has_keys ? (Bound){.node = aggregate} : scan_domain(domain);
    if (!has_keys) {
        bound.node = dm_node_join(plan, DM_JOIN_LEFT, bound.node, aggregate, (DmExprList){0});
        require_equal(plan, bound.node, bound.copies.items[0], number);
        return bound;
    }
    DM_EACH (copy, input.copies)
        DM_APPEND(plan->arena, bound.copies,
                  dm_exprs_contain(aggregate->keys, *copy)
                      ? *copy
                      : define_copy(plan, aggregate, (*copy)->id, DM_ANY_VALUE, *copy));
    return bound;
}

static Bound bind_window(const Domain *domain, DmNode *window)
{
    DmArena *arena = domain->plan->arena;
    Bound bound = bind_input(domain, window);
    DmExprList keys = {0};
    DmOrder order = {0};
    DM_APPEND(arena, keys, bound.copies.items[0]);
    DM_APPEND(arena, order, (DmSortKey){.column = bound.copies.items[0]->id});
    DM_EACH (key, window->keys)
        DM_APPEND(arena, keys, *key);
    DM_EACH (key, window->order)
        DM_APPEND(arena, order, *key);
    window->keys = keys;
    window->order = order;
    return bound;
}

/* The sort stays, for what reads the rows in order, but only after the limit has thinned them. */
static Bound bind_limit(const Domain *domain, const DmNode *limit)
{
    DmPlan *plan = domain->plan;
    DmNode *input = limit->inputs.items[0];
    DmNode *sort = input->kind == DM_NODE_SORT ? input : NULL;
    DmNode *window = dm_node_window(plan, sort ? sort->inputs.items[0] : input, (DmExprList){0},
                                    sort ? sort->order : (DmOrder){0});
    DmType bigint = DM_TYPE(DM_INT64);
    DmExpr *place =
        dm_expr_column(plan, dm_node_define(plan, window, bigint, NULL, DM_ROW_NUMBER, NULL));
    DmExprList conditions = {0};
    window->limit = limit->limit;
    window->offset = limit->offset;
    if (limit->offset) {
        place = dm_expr_create(plan, DM_OP_SUBTRACT, bigint, place,
                               dm_expr_zero_if_null(plan, limit->offset));
        DM_APPEND(plan->arena, conditions,
                  dm_expr_test(plan, DM_OP_GREATER, place, dm_expr_bigint(plan, 0)));
    }
    if (limit->limit)
        DM_APPEND(plan->arena, conditions,
                  dm_expr_test(plan, DM_OP_LESS_EQUAL, place,
                               dm_expr_create(plan, DM_OP_COALESCE, bigint, limit->limit,
                                              dm_expr_bigint(plan, INT64_MAX))));
    Bound bound = bind_window(domain, window);
    bound.node = dm_node_filter(plan, window, conditions);
    if (sort) {
        sort->inputs.items[0] = bound.node;
        use_copies(domain, sort, bound.copies, false);
        bound.node = sort;
    }
    return bound;
}

static Bound bind_append(const Domain *domain, DmNode *append)
{
    DmPlan *plan = domain->plan;
    uint32_t own_count = append->defines.count;
    Bound bound = {.node = append};
    DM_EACH (column, domain->columns)
        DM_APPEND(plan->arena, bound.copies, define_copy(plan, append, *column, 0, NULL));
    for (uint32_t position = 0; position < append->inputs.count; position++) {
        Bound input = bind(domain, append->inputs.items[position]);
        DmNode values = {0};
        append->inputs.items[position] = input.node;
        for (uint32_t at = 0; at < own_count; at++) {
            values.values = (DmExprList){&append->defines.items[at].args.items[position], 1, 1};
            use_copies(domain, &values, input.copies, false);
        }
        for (uint32_t at = 0; at < input.copies.count; at++)
            DM_APPEND(plan->arena, append->defines.items[own_count + at].args,
                      input.copies.items[at]);
    }
    return bound;
}

static Bound bind_join(const Domain *domain, DmNode *join)
{
    DmPlan *plan = domain->plan;
    DmNode **inputs = join->inputs.items;
    bool right_needs_it =
        join->join == DM_JOIN_FULL || dm_tree_uses_any(inputs[1], domain->columns);
    Bound bound = bind_input(domain, join);
    if (join->is_dependent) {
        use_copies(domain, inputs[1], bound.copies, true);
        return bound;
    }
    if (!right_needs_it)
        return bound;
    Bound right = bind(domain, inputs[1]);
    inputs[1] = right.node;
    assert(bound.copies.items && right.copies.items);
    require_equal(plan, join, bound.copies.items[0], right.copies.items[0]);
    if (join->join != DM_JOIN_FULL)
        return bound;
    Bound either = {.node = dm_node_create(plan, DM_NODE_MAP, join)};
    for (uint32_t at = 0; at < bound.copies.count; at++) {
        DmExpr *left = bound.copies.items[at];
        DmExpr *value =
            dm_expr_create(plan, DM_OP_COALESCE, left->type, left, right.copies.items[at]);
        DM_APPEND(plan->arena, either.copies, define_copy(plan, either.node, left->id, 0, value));
    }
    return either;
}

static Bound bind(const Domain *domain, DmNode *node)
{
    if (!dm_tree_uses_any(node, domain->columns)) {
        Bound scan = scan_domain(domain);
        if (node->kind != DM_NODE_ONE_ROW)
            scan.node = dm_node_join(domain->plan, DM_JOIN_INNER, scan.node, node, (DmExprList){0});
        if (domain->is_guarded) { /* what can fail waits for a left row that wants it */
            scan.node = dm_node_create(domain->plan, DM_NODE_FILTER, scan.node);
            scan.node->barrier = true;
        }
        return scan;
    }
    switch (node->kind) {
    case DM_NODE_FILTER:
        return bind_filter(domain, node);
    case DM_NODE_AGGREGATE:
        return bind_aggregate(domain, node);
    case DM_NODE_WINDOW:
        return bind_window(domain, node);
    case DM_NODE_LIMIT:
        return bind_limit(domain, node);
    case DM_NODE_APPEND:
        return bind_append(domain, node);
    case DM_NODE_JOIN:
        return bind_join(domain, node);
    default:
        return bind_input(domain, node);
    }
}

/* Where the left rows can simply go in, if the right input only works on one row at a time. */
static DmNode **lone_row_of(DmNode **node)
{
    while ((*node)->kind == DM_NODE_MAP || (*node)->kind == DM_NODE_FILTER ||
           (*node)->kind == DM_NODE_UNNEST || (*node)->kind == DM_NODE_EXPAND)
        node = (*node)->inputs.items;
    return (*node)->kind == DM_NODE_ONE_ROW ? node : NULL;
}

static void unnest_tree(DmPlan *plan, DmNode **place);

/* The scan that takes the left input's place keeps its columns' numbers. */
static void unnest_join(DmPlan *plan, DmNode *join)
{
    DmNode **inputs = join->inputs.items;
    DmColumnList available = dm_node_available(plan, inputs[0]);
    Domain domain = {
        .plan = plan, .shared = plan->shared.count, .is_guarded = join->values.count > 0};
    DmColumn guard = domain.is_guarded
                         ? dm_node_compute(plan, &inputs[0],
                                           dm_expr_connect(plan, DM_OP_AND, join->values), NULL)
                         : 0;
    join->values = (DmExprList){0};
    DM_APPEND(plan->arena, domain.columns, dm_node_number(plan, &inputs[0]));
    DM_APPEND(plan->arena, plan->shared, inputs[0]);
    DM_EACH (column, available) {
        if (dm_tree_uses_any(inputs[1], (DmColumnList){column, 1, 1}))
            DM_APPEND(plan->arena, domain.columns, *column);
    }
    if (domain.is_guarded)
        DM_APPEND(plan->arena, domain.columns, guard);
    DM_APPEND(plan->arena, available, domain.columns.items[0]);
    inputs[0] = dm_node_create(plan, DM_NODE_SHARED_SCAN, NULL);
    inputs[0]->source = domain.shared;
    DM_EACH (column, available)
        DM_APPEND(plan->arena, inputs[0]->defines, (DmDefinition){*column, *column, {0}});

    Bound right = bind(&domain, inputs[1]);
    inputs[1] = right.node;
    require_equal(plan, join, dm_expr_column(plan, domain.columns.items[0]), right.copies.items[0]);
    join->is_dependent = false;
}

/* From the top down, so that a left input no longer depends on anything when it is stored. */
static void unnest_tree(DmPlan *plan, DmNode **place)
{
    DmNode *node = *place;
    for (uint32_t input = 0; input < node->inputs.count; input++) {
        if (input == 1 && node->is_dependent) {
            DmNode **lone_row =
                node->join == DM_JOIN_INNER ? lone_row_of(&node->inputs.items[1]) : NULL;
            if (lone_row) {
                *lone_row = node->inputs.items[0];
                *place = dm_node_filter(plan, node->inputs.items[1], node->conditions);
                return;
            }
            unnest_join(plan, node);
        }
        unnest_tree(plan, &node->inputs.items[input]);
    }
}

static bool has_dependent_join(const DmNode *node)
{
    DM_EACH (input, node->inputs) {
        if (has_dependent_join(*input))
            return true;
    }
    return node->is_dependent;
}

static bool may_pass(const DmNode *node, uint32_t input, const DmExpr *condition)
{
    if (node->kind == DM_NODE_JOIN)
        return input == 0 ? node->join != DM_JOIN_FULL : node->join == DM_JOIN_INNER;
    if (node->kind == DM_NODE_FILTER)
        return !node->barrier && (node->conditions.count == 0 || !dm_expr_can_fail(condition));
    return node->kind == DM_NODE_MAP;
}

/* Puts the condition on the left rows of the lowest dependent join that can fail, if it can. */
static bool sink_condition(DmPlan *plan, DmNode *node, DmExpr *condition)
{
    for (uint32_t at = 0; at < node->inputs.count; at++) {
        DmNode **input = &node->inputs.items[at];
        if (!may_pass(node, at, condition) ||
            !dm_expr_uses_only(condition, dm_node_available(plan, *input)))
            continue;
        if (sink_condition(plan, *input, condition))
            return true;
        if (at == 0 && node->is_dependent && dm_tree_can_fail(node->inputs.items[1])) {
            DmExprList own = {0};
            DM_APPEND(plan->arena, own, condition);
            *input = dm_node_filter(plan, *input, own);
            return true;
        }
    }
    return false;
}

/* PostgreSQL runs a right input only for the left rows that pass their own conditions. Once those
 * rows are stored, no condition can be pushed down to them. */
static void filter_left_rows_first(DmPlan *plan, DmNode *node)
{
    DM_EACH (input, node->inputs)
        filter_left_rows_first(plan, *input);
    if (node->kind != DM_NODE_FILTER || !has_dependent_join(node))
        return;
    DmExprList staying = {0};
    DM_EACH (condition, node->conditions) {
        bool may_be_guarded = staying.count > 0 && dm_expr_can_fail(*condition);
        if (may_be_guarded || !sink_condition(plan, node->inputs.items[0], *condition))
            DM_APPEND(plan->arena, staying, *condition);
    }
    node->conditions = staying;
}

static void renumber_shared_scans(DmNode *node, const uint32_t *positions)
{
    if (node->kind == DM_NODE_SHARED_SCAN)
        node->source = positions[node->source];
    DM_EACH (input, node->inputs)
        renumber_shared_scans(*input, positions);
}

void dm_unnest_dependent_joins(DmPlan *plan)
{
    DmNodeList shared = plan->shared;
    uint32_t *positions = DM_ARRAY(plan->arena, uint32_t, shared.count);
    plan->shared = (DmNodeList){0};
    for (uint32_t at = 0; at < shared.count; at++) {
        renumber_shared_scans(shared.items[at], positions);
        filter_left_rows_first(plan, shared.items[at]);
        unnest_tree(plan, &shared.items[at]);
        positions[at] = plan->shared.count;
        DM_APPEND(plan->arena, plan->shared, shared.items[at]);
    }
    renumber_shared_scans(plan->root, positions);
    filter_left_rows_first(plan, plan->root);
    unnest_tree(plan, &plan->root);
}
