#include "plan/exprs.h"

DmExpr *dm_expr_create(DmPlan *plan, DmOp op, DmType type, DmExpr *first, DmExpr *second)
{
    DmExpr *expr = DM_NEW(plan->arena, DmExpr);
    expr->op = op;
    expr->type = type;
    if (first)
        DM_APPEND(plan->arena, expr->args, first);
    if (second)
        DM_APPEND(plan->arena, expr->args, second);
    return expr;
}

DmExpr *dm_expr_column(DmPlan *plan, DmColumn column)
{
    DmExpr *expr = dm_expr_create(plan, DM_OP_COLUMN, dm_column_type(plan, column), NULL, NULL);
    expr->id = column;
    return expr;
}

DmExpr *dm_expr_null(DmPlan *plan, DmType type)
{
    DmExpr *expr = dm_expr_create(plan, DM_OP_CONSTANT, type, NULL, NULL);
    expr->is_null = true;
    expr->label = "NULL";
    return expr;
}

DmExpr *dm_expr_bigint(DmPlan *plan, int64_t value)
{
    DmExpr *expr = dm_expr_create(plan, DM_OP_CONSTANT, DM_TYPE(DM_INT64), NULL, NULL);
    expr->value.int64 = value;
    expr->label = dm_format(plan->arena, "%lld", (long long) value);
    return expr;
}

DmExpr *dm_expr_boolean(DmPlan *plan, bool value)
{
    DmExpr *expr = dm_expr_test(plan, DM_OP_CONSTANT, NULL, NULL);
    expr->value.boolean = value;
    expr->label = value ? "true" : "false";
    return expr;
}

DmExpr *dm_expr_test(DmPlan *plan, DmOp op, DmExpr *first, DmExpr *second)
{
    return dm_expr_create(plan, op, DM_TYPE(DM_BOOL), first, second);
}

DmExpr *dm_expr_connect(DmPlan *plan, DmOp and_or, DmExprList args)
{
    assert(args.count > 0);
    if (args.count == 1)
        return args.items[0];
    DmExpr *expr = dm_expr_test(plan, and_or, NULL, NULL);
    expr->args = args;
    return expr;
}

DmExpr *dm_expr_zero_if_null(DmPlan *plan, DmExpr *bigint)
{
    return dm_expr_create(plan, DM_OP_COALESCE, bigint->type, bigint, dm_expr_bigint(plan, 0));
}

/* Stricter than equality: 1.0 and 1.00 differ, as do 0 and -0. */
static bool same_constant(const DmExpr *a, const DmExpr *b)
{
    if (a->is_null || b->is_null)
        return a->is_null == b->is_null;
    if (a->type.kind == DM_STRING)
        return dm_string_equal(&a->value.string, &b->value.string);
    return memcmp(a->value.numeric.words, b->value.numeric.words, dm_kind_bytes(a->type.kind)) == 0;
}

bool dm_expr_equal(const DmExpr *a, const DmExpr *b)
{
    if (a == b)
        return true;
    if (a->op != b->op || a->id != b->id || a->args.count != b->args.count ||
        a->type.kind != b->type.kind || a->type.scale != b->type.scale ||
        a->type.pad != b->type.pad || (a->op == DM_OP_CONSTANT && !same_constant(a, b)))
        return false;
    for (uint32_t position = 0; position < a->args.count; position++) {
        if (!dm_expr_equal(dm_arg(a, position), dm_arg(b, position)))
            return false;
    }
    return true;
}

bool dm_exprs_contain(DmExprList exprs, const DmExpr *expr)
{
    DM_EACH (candidate, exprs) {
        if (dm_expr_equal(*candidate, expr))
            return true;
    }
    return false;
}

bool dm_expr_contains_op(const DmExpr *expr, DmOp op)
{
    DM_EACH (arg, expr->args) {
        if (dm_expr_contains_op(*arg, op))
            return true;
    }
    return expr->op == op;
}

static bool builds_string(const DmExpr *expr)
{
    DM_EACH (arg, expr->args) {
        if (builds_string(*arg))
            return true;
    }
    return expr->type.kind == DM_STRING && expr->args.count > 0 && expr->op != DM_OP_TRIM_BLANKS;
}

bool dm_expr_can_reveal(const DmExpr *expr)
{
    return dm_expr_can_fail(expr) || dm_expr_calls_host(expr) || builds_string(expr);
}

void dm_expr_split(DmPlan *plan, DmExpr *condition, DmExprList *terms)
{
    if (condition->op == DM_OP_AND) {
        DM_EACH (arg, condition->args)
            dm_expr_split(plan, *arg, terms);
        return;
    }
    bool always =
        condition->op == DM_OP_CONSTANT && !condition->is_null && condition->value.boolean;
    if (!always && !dm_exprs_contain(*terms, condition))
        DM_APPEND(plan->arena, *terms, condition);
}

void dm_expr_add_columns(DmPlan *plan, const DmExpr *expr, DmColumnList *columns)
{
    if (expr->op == DM_OP_COLUMN)
        dm_columns_add(plan->arena, columns, expr->id);
    DM_EACH (arg, expr->args)
        dm_expr_add_columns(plan, *arg, columns);
}

static bool uses_column(const DmExpr *expr, DmColumnList columns, bool listed)
{
    DM_EACH (arg, expr->args) {
        if (uses_column(*arg, columns, listed))
            return true;
    }
    return expr->op == DM_OP_COLUMN && dm_columns_contain(columns, expr->id) == listed;
}

bool dm_expr_uses_only(const DmExpr *expr, DmColumnList columns)
{
    return !uses_column(expr, columns, false);
}

bool dm_expr_uses_any(const DmExpr *expr, DmColumnList columns)
{
    return uses_column(expr, columns, true);
}

DmExpr *dm_expr_inline(DmPlan *plan, DmExpr *expr, const DmNode *node, uint32_t position)
{
    if (expr->op == DM_OP_COLUMN) {
        const DmDefinition *definition = dm_node_definition(node, expr->id);
        return definition ? definition->args.items[position] : expr;
    }
    if (expr->args.count == 0)
        return expr;
    DmExpr *copy = dm_copy(plan->arena, expr, sizeof *expr);
    copy->args = (DmExprList){0};
    copy->prepared = NULL;
    DM_EACH (arg, expr->args)
        DM_APPEND(plan->arena, copy->args, dm_expr_inline(plan, *arg, node, position));
    return copy;
}

static bool becomes_null(const DmExpr *expr, DmColumnList columns)
{
    if (expr->op == DM_OP_COLUMN)
        return dm_columns_contain(columns, expr->id);
    if (expr->op == DM_OP_SINGLE)
        return becomes_null(dm_arg(expr, 0), columns);
    if (!dm_op_is_strict(expr->op))
        return false;
    DM_EACH (arg, expr->args) {
        if (becomes_null(*arg, columns))
            return true;
    }
    return false;
}

bool dm_expr_rejects_nulls(const DmExpr *condition, DmColumnList columns)
{
    if (condition->op == DM_OP_AND || condition->op == DM_OP_OR) {
        uint32_t rejecting = 0;
        DM_EACH (arg, condition->args)
            rejecting += dm_expr_rejects_nulls(*arg, columns);
        return condition->op == DM_OP_AND ? rejecting > 0 : rejecting == condition->args.count;
    }
    if (condition->op == DM_OP_NOT && dm_arg(condition, 0)->op == DM_OP_IS_NULL)
        return becomes_null(dm_arg(dm_arg(condition, 0), 0), columns);
    return becomes_null(condition, columns);
}

DmExpr *dm_expr_unwidened(DmExpr *expr)
{
    if (expr->op != DM_OP_CAST)
        return expr;
    DmKind from = dm_arg(expr, 0)->type.kind;
    DmKind to = expr->type.kind;
    bool widens = (from == DM_INT32 && to == DM_INT64) ||
                  (from == DM_DECIMAL && to == DM_NUMERIC) ||
                  (from == DM_FLOAT32 && to == DM_FLOAT64);
    return widens ? dm_arg(expr, 0) : expr;
}

/* The comparison that holds with the arguments swapped. */
static DmOp mirrored(DmOp comparison)
{
    switch (comparison) {
    case DM_OP_LESS:
        return DM_OP_GREATER;
    case DM_OP_LESS_EQUAL:
        return DM_OP_GREATER_EQUAL;
    case DM_OP_GREATER:
        return DM_OP_LESS;
    case DM_OP_GREATER_EQUAL:
        return DM_OP_LESS_EQUAL;
    default:
        return comparison;
    }
}

static bool is_fixed(const DmExpr *expr)
{
    return expr->op == DM_OP_CONSTANT || expr->op == DM_OP_PARAM;
}

bool dm_expr_compares_to_constant(const DmExpr *condition, DmExpr **subject, DmOp *op,
                                  DmExpr **bound)
{
    if (condition->op < DM_OP_EQUAL || condition->op > DM_OP_GREATER_EQUAL)
        return false;
    bool swapped = !is_fixed(dm_expr_unwidened(dm_arg(condition, 1)));
    *subject = dm_arg(condition, swapped);
    *bound = dm_arg(condition, !swapped);
    *op = swapped ? mirrored(condition->op) : condition->op;
    return is_fixed(dm_expr_unwidened(*bound));
}
