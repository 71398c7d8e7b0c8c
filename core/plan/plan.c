#include "plan/plan.h"

DmColumn dm_plan_add_column(DmPlan *plan, DmType type, const char *name)
{
    DmColumnInfo info = {.type = type,
                         .name = name ? dm_copy_text(plan->arena, name) : NULL,
                         .width_bytes = dm_kind_bytes(type.kind)};
    DM_APPEND(plan->arena, plan->columns, info);
    return plan->columns.count - 1;
}

DmNode *dm_node_create(DmPlan *plan, DmNodeKind kind, DmNode *input)
{
    DmNode *node = DM_NEW(plan->arena, DmNode);
    node->kind = kind;
    node->rows = 1;
    if (input) {
        DM_APPEND(plan->arena, node->inputs, input);
        node->spread = input->spread;
        node->rows = input->rows;
    }
    return node;
}

DmNode *dm_node_filter(DmPlan *plan, DmNode *input, DmExprList conditions)
{
    if (conditions.count == 0)
        return input;
    DmNode *filter = dm_node_create(plan, DM_NODE_FILTER, input);
    filter->conditions = conditions;
    return filter;
}

DmNode *dm_node_join(DmPlan *plan, DmJoinKind kind, DmNode *left, DmNode *right,
                     DmExprList conditions)
{
    DmNode *join = dm_node_create(plan, DM_NODE_JOIN, left);
    DM_APPEND(plan->arena, join->inputs, right);
    join->join = kind;
    join->conditions = conditions;
    return join;
}

DmColumn dm_node_define(DmPlan *plan, DmNode *node, DmType type, const char *name, uint32_t source,
                        DmExpr *arg)
{
    DmDefinition definition = {.column = dm_plan_add_column(plan, type, name), .source = source};
    if (arg)
        DM_APPEND(plan->arena, definition.args, arg);
    DM_APPEND(plan->arena, node->defines, definition);
    return definition.column;
}

DmColumn dm_node_number(DmPlan *plan, DmNode **node)
{
    if ((*node)->kind != DM_NODE_NUMBER) {
        *node = dm_node_create(plan, DM_NODE_NUMBER, *node);
        dm_node_define(plan, *node, DM_TYPE(DM_INT64), "(row number)", 0, NULL);
    }
    return (*node)->defines.items[0].column;
}

DmNode *dm_node_window(DmPlan *plan, DmNode *input, DmExprList keys, DmOrder order)
{
    DmColumn number = dm_node_number(plan, &input);
    DmNode *window = dm_node_create(plan, DM_NODE_WINDOW, input);
    DM_EACH (key, keys) {
        DM_APPEND(plan->arena, window->keys, *key);
        DM_APPEND(plan->arena, window->order, (DmSortKey){.column = (*key)->id});
    }
    DM_EACH (key, order)
        DM_APPEND(plan->arena, window->order, *key);
    DM_APPEND(plan->arena, window->order, (DmSortKey){.column = number});
    return window;
}

#define COPY_ITEMS(arena, list)                                                                    \
    ((list).capacity = (list).count,                                                               \
     (list).items = (list).count ? dm_copy(arena, (list).items,                                    \
                                           (list).count * sizeof(__typeof__(*(list).items)))       \
                                 : NULL)

DmNode *dm_tree_copy(DmPlan *plan, const DmNode *node)
{
    DmNode *copy = dm_copy(plan->arena, node, sizeof *node);
    COPY_ITEMS(plan->arena, copy->defines);
    COPY_ITEMS(plan->arena, copy->conditions);
    COPY_ITEMS(plan->arena, copy->keys);
    COPY_ITEMS(plan->arena, copy->inputs);
    DM_EACH (input, copy->inputs)
        *input = dm_tree_copy(plan, *input);
    return copy;
}

static bool uses_definition_of(const DmExpr *expr, const DmNode *map)
{
    if (expr->op == DM_OP_COLUMN)
        return dm_node_definition(map, expr->id) != NULL;
    DM_EACH (arg, expr->args) {
        if (uses_definition_of(*arg, map))
            return true;
    }
    return false;
}

DmColumn dm_node_compute(DmPlan *plan, DmNode **node, DmExpr *value, const char *name)
{
    if (value->op == DM_OP_COLUMN)
        return value->id;
    if ((*node)->kind != DM_NODE_MAP || uses_definition_of(value, *node))
        *node = dm_node_create(plan, DM_NODE_MAP, *node);
    return dm_node_define(plan, *node, value->type, name, 0, value);
}

const DmDefinition *dm_node_definition(const DmNode *node, DmColumn column)
{
    DM_EACH (definition, node->defines) {
        if (definition->column == column)
            return definition;
    }
    return NULL;
}

static void add_available(DmArena *arena, const DmNode *node, DmColumnList *columns)
{
    DM_EACH (definition, node->defines)
        DM_APPEND(arena, *columns, definition->column);
    if (node->kind == DM_NODE_AGGREGATE) {
        DM_EACH (key, node->keys)
            DM_APPEND(arena, *columns, (*key)->id);
    } else if (node->kind == DM_NODE_JOIN) {
        if (dm_join_outputs_left(node->join))
            add_available(arena, node->inputs.items[0], columns);
        if (dm_join_outputs_right(node->join))
            add_available(arena, node->inputs.items[1], columns);
    } else if (node->kind != DM_NODE_APPEND && node->inputs.count > 0) {
        add_available(arena, node->inputs.items[0], columns);
    }
}

DmColumnList dm_node_available(const DmPlan *plan, const DmNode *node)
{
    DmColumnList columns = {0};
    add_available(plan->arena, node, &columns);
    return columns;
}

void dm_node_visit_exprs(DmNode *node, void (*visit)(DmExpr **expr, void *context), void *context)
{
    DM_EACH (definition, node->defines) {
        DM_EACH (arg, definition->args)
            visit(arg, context);
    }
    DM_EACH (condition, node->conditions)
        visit(condition, context);
    DM_EACH (key, node->keys)
        visit(key, context);
    DM_EACH (key, node->build_keys)
        visit(key, context);
    DM_EACH (value, node->values)
        visit(value, context);
    if (node->limit)
        visit(&node->limit, context);
    if (node->offset)
        visit(&node->offset, context);
}

bool dm_call_is_local(const DmPlan *plan, uint32_t host_code)
{
    DM_EACH (local, plan->local_calls) {
        if (*local == host_code)
            return true;
    }
    return false;
}

bool dm_join_outputs_left(DmJoinKind kind)
{
    return kind != DM_JOIN_RIGHT_SEMI && kind != DM_JOIN_RIGHT_ANTI;
}

bool dm_join_outputs_right(DmJoinKind kind)
{
    return kind != DM_JOIN_SEMI && kind != DM_JOIN_ANTI && kind != DM_JOIN_MARK;
}

bool dm_join_keeps_unmatched_left(DmJoinKind kind)
{
    return kind == DM_JOIN_LEFT || kind == DM_JOIN_FULL || kind == DM_JOIN_ANTI ||
           kind == DM_JOIN_MARK;
}

bool dm_join_keeps_unmatched_right(DmJoinKind kind)
{
    return kind == DM_JOIN_RIGHT || kind == DM_JOIN_FULL || kind == DM_JOIN_RIGHT_ANTI;
}

bool dm_join_marks_build_rows(DmJoinKind kind)
{
    return dm_join_keeps_unmatched_right(kind) || kind == DM_JOIN_RIGHT_SEMI;
}

uint32_t dm_columns_find(DmColumnList columns, DmColumn column)
{
    uint32_t position = 0;
    while (position < columns.count && columns.items[position] != column)
        position++;
    return position;
}

bool dm_columns_contain(DmColumnList columns, DmColumn column)
{
    return dm_columns_find(columns, column) < columns.count;
}

void dm_columns_add(DmArena *arena, DmColumnList *columns, DmColumn column)
{
    if (!dm_columns_contain(*columns, column))
        DM_APPEND(arena, *columns, column);
}
