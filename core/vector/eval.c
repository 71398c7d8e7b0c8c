/* eval.c: the interpreter's dispatch, and the leaves of a tree. */
#include "base/error.h"
#include "vector/operators.h"

/* An IN list is compiled as a whole, so its constants are never evaluated. */
static uint32_t evaluated_arg_count(const DmExpr *expr)
{
    return expr->op == DM_OP_IN ? 1 : expr->args.count;
}

void dm_expr_prepare(DmExpr *expr, DmArena *arena)
{
    for (uint32_t i = 0; i < evaluated_arg_count(expr); i++)
        dm_expr_prepare(expr->args.items[i], arena);
    if (!expr->prepared && dm_operators[expr->op].prepare)
        expr->prepared = dm_operators[expr->op].prepare(expr, arena);
}

const void *dm_prepare_constant(const DmExpr *expr, DmArena *arena)
{
    DmVector one = dm_vector_repeat(expr->type, expr->is_null ? NULL : &expr->value, 1, arena);
    one = dm_vector_narrow(&one, 1, arena);
    DmVector spread =
        dm_vector_repeat(one.type, expr->is_null ? NULL : one.values, DM_BATCH_ROWS, arena);
    return dm_copy(arena, &spread, sizeof spread);
}

DmVector dm_evaluate_constant(const DmEvaluator *evaluator, const DmExpr *expr,
                              const DmRow *selection, uint32_t count)
{
    return *(const DmVector *) expr->prepared;
}

DmVector dm_evaluate_column(const DmEvaluator *evaluator, const DmExpr *expr,
                            const DmRow *selection, uint32_t count)
{
    const DmVector *column = &evaluator->columns[expr->id];
    /* A selection ascends, so one that spans only `count` rows has no gaps. */
    if (selection && selection[count - 1] == selection[0] + count - 1)
        return dm_vector_skip(column, selection[0]);
    return dm_vector_gather(column, selection, count, evaluator->scratch);
}

DmVector dm_evaluate_param(const DmEvaluator *evaluator, const DmExpr *expr, const DmRow *selection,
                           uint32_t count)
{
    dm_raise(DM_INTERNAL_ERROR, "parameter %u has no value", expr->id);
}

DmVector dm_evaluate_host(const DmEvaluator *evaluator, const DmExpr *expr, const DmRow *selection,
                          uint32_t count)
{
    DmVector *args = DM_ARRAY(evaluator->scratch, DmVector, expr->args.count);
    for (uint32_t i = 0; i < expr->args.count; i++) {
        DmVector arg = dm_eval(evaluator, dm_arg(expr, i), selection, count);
        args[i] = dm_vector_conform(&arg, dm_arg(expr, i)->type, count, evaluator->scratch);
    }
    return evaluator->host_call(evaluator->host_context, expr, args, count, evaluator->scratch);
}

/* The host sees a constant, or an entry of a dictionary, only once. Row 0 stands in for the codes
 * that do not occur. */
DmVector dm_evaluate_sort_key(const DmEvaluator *evaluator, const DmExpr *expr,
                              const DmRow *selection, uint32_t count)
{
    DmArena *scratch = evaluator->scratch;
    DmVector values = dm_eval(evaluator, dm_arg(expr, 0), selection, count);
    if (dm_is_constant(dm_arg(expr, 0))) {
        values.codes = DM_NEW_ARRAY(scratch, uint16_t, count);
        values.code_count = 1;
    }
    if (!values.codes || values.code_count >= count)
        return evaluator->host_call(evaluator->host_context, expr, &values, count, scratch);
    DmRow *examples = DM_NEW_ARRAY(scratch, DmRow, values.code_count);
    for (uint32_t row = 0; row < count; row++)
        examples[values.codes[row]] = (DmRow) row;
    DmVector entries = dm_vector_gather(&values, examples, values.code_count, scratch);
    DmVector keys =
        evaluator->host_call(evaluator->host_context, expr, &entries, values.code_count, scratch);
    return dm_vector_gather(&keys, values.codes, count, scratch);
}

DmVector dm_evaluate_single(const DmEvaluator *evaluator, const DmExpr *expr,
                            const DmRow *selection, uint32_t count)
{
    DmVector row_counts = dm_eval(evaluator, dm_arg(expr, 1), selection, count);
    for (uint32_t row = 0; row < count; row++)
        if (((const int64_t *) row_counts.values)[row] > 1 && !dm_vector_is_null(&row_counts, row))
            dm_raise(DM_CARDINALITY_VIOLATION,
                     "more than one row returned by a subquery used as an expression");
    return dm_eval(evaluator, dm_arg(expr, 0), selection, count);
}

static const uint8_t *either_null(const uint8_t *a, const uint8_t *b, uint32_t count,
                                  DmArena *arena)
{
    if (!a || !b)
        return a ? a : b;
    uint8_t *restrict nulls = dm_alloc(arena, count);
    for (uint32_t row = 0; row < count; row++)
        nulls[row] = a[row] | b[row];
    return nulls;
}

DmCall dm_call(const DmEvaluator *evaluator, const DmExpr *expr, const DmRow *selection,
               uint32_t count)
{
    DmCall call = {.expr = expr, .count = count, .scratch = evaluator->scratch};
    uint32_t arg_count = evaluated_arg_count(expr);
    assert(arg_count <= DM_MAX_OPERANDS);
    for (uint32_t i = 0; i < arg_count; i++) {
        call.args[i] = dm_eval(evaluator, dm_arg(expr, i), selection, count);
        call.nulls = either_null(call.nulls, call.args[i].nulls, count, call.scratch);
    }
    return call;
}

DmVector dm_eval(const DmEvaluator *evaluator, const DmExpr *expr, const DmRow *selection,
                 uint32_t count)
{
    const DmOpMethods *methods = &dm_operators[expr->op];
    if (methods->evaluate)
        return methods->evaluate(evaluator, expr, selection, count);
    if (methods->match)
        return dm_evaluate_predicate(evaluator, expr, selection, count);
    DmCall call = dm_call(evaluator, expr, selection, count);
    return methods->compute(&call);
}
