/* logic.c: conditions as vectors of booleans. */
#include "vector/operators.h"
#include "vector/rows.h"

static uint8_t *matches(const DmCall *call, DmMatch *match)
{
    DmRow *positions = DM_ARRAY(call->scratch, DmRow, call->count);
    uint8_t *values = dm_alloc_zero(call->scratch, call->count);
    dm_mark_rows(positions, match(call, true, positions), values);
    return values;
}

DmVector dm_evaluate_predicate(const DmEvaluator *evaluator, const DmExpr *expr,
                               const DmRow *selection, uint32_t count)
{
    DmCall call = dm_call(evaluator, expr, selection, count);
    const uint8_t *values = matches(&call, dm_match);
    if (expr->op == DM_OP_IN && dm_in_list_has_null(expr)) {
        uint8_t *nulls = dm_alloc(call.scratch, count);
        for (uint32_t row = 0; row < count; row++)
            nulls[row] = !values[row] || dm_call_is_null(&call, row);
        call.nulls = nulls;
    }
    return dm_call_result(&call, values);
}

DmVector dm_evaluate_distinct(const DmEvaluator *evaluator, const DmExpr *expr,
                              const DmRow *selection, uint32_t count)
{
    DmCall call = dm_call(evaluator, expr, selection, count);
    uint8_t *values = matches(&call, dm_match_comparison);
    for (uint32_t row = 0; call.nulls && row < count; row++)
        if (call.nulls[row])
            values[row] =
                dm_vector_is_null(&call.args[0], row) != dm_vector_is_null(&call.args[1], row);
    return (DmVector){.type = expr->type, .values = values};
}

/* The arrays are indexed by row, and gathered at the end. */
DmVector dm_evaluate_junction(const DmEvaluator *evaluator, const DmExpr *expr,
                              const DmRow *selection, uint32_t count)
{
    uint8_t deciding = expr->op == DM_OP_OR;
    uint32_t span = dm_row_span(selection, count);
    uint8_t *decided = dm_alloc_zero(evaluator->scratch, span);
    uint8_t *nulls = dm_alloc_zero(evaluator->scratch, span);
    DmRow *undecided = DM_ARRAY(evaluator->scratch, DmRow, count);
    const DmRow *rows = selection;
    uint32_t row_count = count;
    bool has_nulls = false;
    for (uint32_t a = 0; a < expr->args.count && row_count > 0; a++) {
        DmVector arg = dm_eval(evaluator, dm_arg(expr, a), rows, row_count);
        has_nulls |= arg.nulls != NULL;
        for (uint32_t i = 0; i < row_count; i++) {
            uint8_t is_null = dm_vector_is_null(&arg, i);
            decided[dm_row_at(rows, i)] =
                (((const uint8_t *) arg.values)[i] == deciding) & ~is_null;
            nulls[dm_row_at(rows, i)] |= is_null;
        }
        row_count = dm_keep_unmarked(rows, row_count, decided, undecided);
        rows = undecided;
    }
    for (uint32_t row = 0; row < span; row++) {
        nulls[row] &= ~decided[row];
        decided[row] = decided[row] == deciding;
    }
    DmVector result = {.type = expr->type, .values = decided, .nulls = has_nulls ? nulls : NULL};
    return dm_vector_gather(&result, selection, count, evaluator->scratch);
}

DmVector dm_compute_not(const DmCall *call)
{
    const uint8_t *booleans = call->args[0].values;
    uint8_t *values = dm_alloc(call->scratch, call->count);
    for (uint32_t row = 0, count = call->count; row < count; row++)
        values[row] = !booleans[row];
    return dm_call_result(call, values);
}

DmVector dm_evaluate_is_null(const DmEvaluator *evaluator, const DmExpr *expr,
                             const DmRow *selection, uint32_t count)
{
    const uint8_t *nulls = dm_eval(evaluator, dm_arg(expr, 0), selection, count).nulls;
    return (DmVector){.type = expr->type,
                      .values = nulls ? nulls : dm_alloc_zero(evaluator->scratch, count)};
}

DmVector dm_evaluate_is_true(const DmEvaluator *evaluator, const DmExpr *expr,
                             const DmRow *selection, uint32_t count)
{
    DmVector arg = dm_eval(evaluator, dm_arg(expr, 0), selection, count);
    if (!arg.nulls)
        return arg;
    uint8_t *values = dm_alloc(evaluator->scratch, count);
    for (uint32_t row = 0; row < count; row++)
        values[row] = ((const uint8_t *) arg.values)[row] & ~arg.nulls[row];
    return (DmVector){.type = expr->type, .values = values};
}
