/* One description of the form serves both directions, so that they cannot drift apart. */
#include "plan/wire.h"

#include "vector/numeric.h"

#define WIRE_VERSION 1

typedef struct {
    DmBuffer *buffer; /* when writing */
    DmReader *reader; /* when reading */
    DmPlan *plan;
    uint32_t depth;
    size_t items_left; /* when reading: how many the input could hold, in all the lists to come */
} Wire;

static void require(const Wire *wire, bool holds, const char *why)
{
    if (wire->reader && !holds)
        dm_reader_refuse(wire->reader, why);
}

static void pass_bytes(Wire *wire, void *place, size_t bytes)
{
    if (wire->reader)
        memcpy(place, dm_get_bytes(wire->reader, bytes), bytes);
    else
        dm_put_bytes(wire->buffer, place, bytes);
}

static uint32_t pass_number(Wire *wire, uint32_t number, uint64_t end)
{
    pass_bytes(wire, &number, sizeof number);
    require(wire, number < end, "a number is out of range");
    return number;
}

static void pass_text(Wire *wire, const char **text)
{
    if (wire->reader)
        *text = dm_get_text(wire->reader);
    else
        dm_put_text(wire->buffer, *text);
}

static uint32_t pass_count(Wire *wire, uint32_t count)
{
    return pass_number(wire, count, wire->reader ? wire->reader->left_bytes : UINT32_MAX);
}

/* Nested lists could otherwise each claim the whole input, and the memory for it. */
static uint32_t pass_length(Wire *wire, uint32_t length)
{
    length = pass_number(wire, length, wire->items_left + 1);
    wire->items_left -= length;
    return length;
}

/* A field with a value below `end`. */
#define PASS(wire, field, end) ((field) = pass_number(wire, field, end))
#define PASS_FLAG(wire, field) PASS(wire, field, 2)
#define PASS_ANY(wire, field) PASS(wire, field, UINT64_MAX)
#define PASS_COLUMN(wire, field) PASS(wire, field, (wire)->plan->columns.count)

/* A list's length. When reading, also makes room for its items. */
#define PASS_LENGTH(wire, list)                                                                    \
    do {                                                                                           \
        (list).count = pass_length(wire, (list).count);                                            \
        if ((wire)->reader)                                                                        \
            (list).items =                                                                         \
                DM_NEW_ARRAY((wire)->plan->arena, __typeof__(*(list).items), (list).count);        \
    } while (0)

static void pass_type(Wire *wire, DmType *type)
{
    pass_bytes(wire, type, sizeof *type);
    require(wire,
            type->kind < DM_KIND_COUNT &&
                (type->kind != DM_DECIMAL || type->scale <= DM_DECIMAL_MAX_SCALE),
            "a type is unknown");
}

static void pass_value(Wire *wire, DmKind kind, DmValue *value)
{
    if (kind == DM_STRING) {
        uint32_t length = pass_count(wire, value->string.length);
        if (wire->reader)
            value->string = dm_string(dm_get_bytes(wire->reader, length), length);
        else
            dm_put_bytes(wire->buffer, dm_string_bytes(&value->string), length);
    } else if (kind != DM_NUMERIC) {
        pass_bytes(wire, value, dm_kind_bytes(kind));
        require(wire,
                (kind != DM_BOOL || value->boolean <= 1) &&
                    (kind != DM_DECIMAL || value->int64 != INT64_MIN),
                "a constant is out of range");
    } else if (wire->reader) {
        value->numeric = dm_numeric_read(wire->reader, wire->plan->arena);
    } else {
        dm_numeric_write(wire->buffer, value->numeric);
    }
}

static void pass_exprs(Wire *wire, DmExprList *exprs);

static void pass_expr(Wire *wire, DmExpr **place)
{
    require(wire, ++wire->depth < 2 * DM_MAX_PLAN_DEPTH, "it is nested too deeply");
    DmExpr *expr = wire->reader ? DM_NEW(wire->plan->arena, DmExpr) : *place;
    PASS(wire, expr->op, DM_OP_COUNT);
    pass_type(wire, &expr->type);
    PASS_ANY(wire, expr->id);
    pass_text(wire, &expr->label);
    if (expr->op == DM_OP_CONSTANT && !PASS_FLAG(wire, expr->is_null))
        pass_value(wire, expr->type.kind, &expr->value);
    pass_exprs(wire, &expr->args);
    require(wire, dm_expr_is_well_formed(expr), "an expression is malformed");
    require(wire, expr->op != DM_OP_COLUMN || expr->id < wire->plan->columns.count,
            "a column is unknown");
    *place = expr;
    wire->depth--;
}

static void pass_exprs(Wire *wire, DmExprList *exprs)
{
    PASS_LENGTH(wire, *exprs);
    DM_EACH (expr, *exprs)
        pass_expr(wire, expr);
}

static void pass_optional_expr(Wire *wire, DmExpr **place)
{
    if (pass_number(wire, *place != NULL, 2))
        pass_expr(wire, place);
}

static void pass_columns(Wire *wire, DmColumnList *columns)
{
    PASS_LENGTH(wire, *columns);
    DM_EACH (column, *columns)
        PASS_COLUMN(wire, *column);
}

static void pass_node_lists(Wire *wire, DmNode *node)
{
    PASS_LENGTH(wire, node->defines);
    DM_EACH (definition, node->defines) {
        PASS_COLUMN(wire, definition->column);
        PASS_ANY(wire, definition->source);
        pass_exprs(wire, &definition->args);
    }
    pass_columns(wire, &node->outputs);
    pass_exprs(wire, &node->conditions);
    pass_exprs(wire, &node->keys);
    pass_exprs(wire, &node->build_keys);
    pass_exprs(wire, &node->values);
    PASS_LENGTH(wire, node->order);
    DM_EACH (key, node->order) {
        PASS_COLUMN(wire, key->column);
        PASS_FLAG(wire, key->descending);
        PASS_FLAG(wire, key->nulls_first);
    }
    PASS_LENGTH(wire, node->runtime_filters);
    DM_EACH (filter, node->runtime_filters) {
        PASS(wire, filter->join_id, wire->plan->node_count);
        PASS_ANY(wire, filter->key);
        PASS_COLUMN(wire, filter->column);
        PASS(wire, filter->id, wire->plan->node_count);
        PASS_FLAG(wire, filter->is_far);
    }
    PASS_LENGTH(wire, node->hot_hashes);
    DM_EACH (hash, node->hot_hashes)
        pass_bytes(wire, hash, sizeof *hash);
}

static bool has_its_inputs(const DmNode *node)
{
    if (node->kind == DM_NODE_APPEND)
        return node->inputs.count > 0;
    if (node->kind == DM_NODE_JOIN)
        return node->inputs.count == 2 && node->keys.count == node->build_keys.count &&
               (node->keys.count > 0 || !node->merges);
    return node->inputs.count == (node->kind > DM_NODE_ONE_ROW);
}

static void pass_node(Wire *wire, DmNode **place)
{
    const DmPlan *plan = wire->plan;
    require(wire, ++wire->depth < 2 * DM_MAX_PLAN_DEPTH, "it is nested too deeply");
    DmNode *node = wire->reader ? DM_NEW(plan->arena, DmNode) : *place;
    PASS(wire, node->kind, DM_NODE_KIND_COUNT);
    PASS(wire, node->id, plan->node_count);
    PASS(wire, node->spread, DM_SPREAD_COUNT);
    pass_bytes(wire, &node->rows, sizeof node->rows);
    PASS(wire, node->source,
         node->kind == DM_NODE_MOTION        ? plan->motion_count
         : node->kind == DM_NODE_SHARED_SCAN ? plan->shared.count
                                             : UINT32_MAX);
    PASS(wire, node->table_segments, DM_MAX(plan->segment_count, 1));
    PASS(wire, node->key_set_channel, DM_MAX(plan->motion_count, 1));
    PASS(wire, node->hot_key_channel, DM_MAX(plan->motion_count, 1));
    PASS_FLAG(wire, node->is_standby);
    PASS(wire, node->broadcast_channel, DM_MAX(plan->motion_count, 1));
    PASS(wire, node->join, DM_JOIN_KIND_COUNT);
    PASS(wire, node->motion, DM_MOTION_KIND_COUNT);
    PASS(wire, node->action, DM_ACTION_COUNT);
    PASS(wire, node->frame, DM_WINDOW_FRAME_COUNT);
    PASS(wire, node->stage, DM_STAGE_COUNT);
    PASS_FLAG(wire, node->null_aware);
    PASS_FLAG(wire, node->merges);
    pass_optional_expr(wire, &node->limit);
    pass_optional_expr(wire, &node->offset);
    pass_node_lists(wire, node);
    PASS_LENGTH(wire, node->inputs);
    DM_EACH (input, node->inputs)
        pass_node(wire, input);
    require(wire, has_its_inputs(node), "a node lacks its inputs");
    *place = node;
    wire->depth--;
}

static void pass_plan(Wire *wire)
{
    DmPlan *plan = wire->plan;
    require(wire, pass_number(wire, WIRE_VERSION, UINT64_MAX) == WIRE_VERSION,
            "it comes from another version of Damson");
    PASS_ANY(wire, plan->segment_count);
    plan->node_count = pass_count(wire, plan->node_count);
    plan->motion_count = pass_count(wire, plan->motion_count);
    pass_bytes(wire, &plan->broadcast_limit_bytes, sizeof plan->broadcast_limit_bytes);
    PASS_LENGTH(wire, plan->columns);
    DM_EACH (column, plan->columns) {
        pass_type(wire, &column->type);
        pass_text(wire, &column->name);
    }
    pass_columns(wire, &plan->results);
    PASS_LENGTH(wire, plan->local_calls);
    DM_EACH (call, plan->local_calls)
        PASS_ANY(wire, *call);
    PASS_LENGTH(wire, plan->shared);
    DM_EACH (shared, plan->shared)
        pass_node(wire, shared);
    pass_node(wire, &plan->root);
}

void dm_plan_write(DmBuffer *buffer, const DmPlan *plan)
{
    DmPlan same = *plan; /* writing stores each field back, unchanged */
    pass_plan(&(Wire){.buffer = buffer, .plan = &same});
}

DmPlan *dm_plan_read(DmReader *reader, DmArena *arena)
{
    DmPlan *plan = DM_NEW(arena, DmPlan);
    plan->arena = arena;
    pass_plan(&(Wire){.reader = reader, .plan = plan, .items_left = reader->left_bytes / 4});
    return plan;
}
