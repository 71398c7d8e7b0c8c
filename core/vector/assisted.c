/* assisted.c: operators that answer for the usual rows themselves, and ask the host about the rest.
 * Rare values and errors are then PostgreSQL's by construction. */
#include "vector/operators.h"

static void ask_host(const DmEvaluator *evaluator, const DmExpr *expr, const DmVector *subjects,
                     const DmRow *rows, uint32_t count, char *results, uint8_t *nulls)
{
    size_t width = dm_kind_bytes(expr->type.kind);
    DmVector asked = dm_vector_gather(subjects, rows, count, evaluator->scratch);
    DmVector answers =
        evaluator->host_call(evaluator->host_context, expr, &asked, count, evaluator->scratch);
    answers = dm_vector_conform(&answers, expr->type, count, evaluator->scratch);
    for (uint32_t at = 0; at < count; at++) {
        memcpy(results + rows[at] * width, dm_vector_at(&answers, at), width);
        nulls[rows[at]] = dm_vector_is_null(&answers, at);
    }
}

DmVector dm_evaluate_assisted(const DmEvaluator *evaluator, const DmExpr *expr,
                              const DmRow *selection, uint32_t count)
{
    DmArena *scratch = evaluator->scratch;
    DmAttempt *attempt = dm_operators[expr->op].attempt;
    DmVector subjects = dm_eval(evaluator, dm_arg(expr, 0), selection, count);
    if (subjects.type.kind == DM_DECIMAL)
        subjects = dm_vector_conform(&subjects, DM_TYPE(DM_NUMERIC), count, scratch);
    size_t width = dm_kind_bytes(expr->type.kind);
    char *results = dm_alloc_zero(scratch, count * width);
    uint8_t *nulls = dm_alloc(scratch, count);
    DmRow *unusual = DM_ARRAY(scratch, DmRow, count);
    uint32_t unusual_count = 0;
    for (uint32_t row = 0; row < count; row++) {
        nulls[row] = dm_vector_is_null(&subjects, row);
        if (!nulls[row] &&
            !attempt(expr, dm_vector_at(&subjects, row), results + row * width, scratch))
            unusual[unusual_count++] = (DmRow) row;
    }
    if (unusual_count > 0)
        ask_host(evaluator, expr, &subjects, unusual, unusual_count, results, nulls);
    DmVector vector = {
        .type = expr->type, .values = results, .nulls = memchr(nulls, 1, count) ? nulls : NULL};
    return dm_vector_narrow(&vector, count, scratch);
}
