/* assisted.c: operators that answer for the usual rows themselves, and ask the host about the rest.
 * Rare values and errors are then PostgreSQL's by construction. */
#include "vector/operators.h"

/* In a batch of a larger dictionary, too few values repeat to look for them. */
#define MOST_CODES_PER_ROW 16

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

static DmVector attempt_each(const DmEvaluator *evaluator, const DmExpr *expr, DmVector subjects,
                             uint32_t count)
{
    DmArena *scratch = evaluator->scratch;
    DmAttempt *attempt = dm_operators[expr->op].attempt;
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

static DmVector attempt_each_code(const DmEvaluator *evaluator, const DmExpr *expr,
                                  const DmVector *subjects, uint32_t count)
{
    DmArena *scratch = evaluator->scratch;
    DmRow *numbers = DM_NEW_ARRAY(scratch, DmRow, subjects->code_count); /* from 1, once seen */
    DmRow *examples = DM_ARRAY(scratch, DmRow, count);
    DmRow *example_of = DM_ARRAY(scratch, DmRow, count);
    uint32_t distinct = 0;
    for (uint32_t row = 0; row < count; row++) {
        DmRow *number = &numbers[subjects->codes[row]];
        examples[distinct] = (DmRow) row;
        distinct += *number == 0;
        *number = *number == 0 ? (DmRow) distinct : *number;
        example_of[row] = *number - 1;
    }
    DmVector results = attempt_each(
        evaluator, expr, dm_vector_gather(subjects, examples, distinct, scratch), distinct);
    return dm_vector_gather(&results, example_of, count, scratch);
}

DmVector dm_evaluate_assisted(const DmEvaluator *evaluator, const DmExpr *expr,
                              const DmRow *selection, uint32_t count)
{
    DmVector subjects = dm_eval(evaluator, dm_arg(expr, 0), selection, count);
    if (subjects.type.kind == DM_DECIMAL)
        subjects = dm_vector_conform(&subjects, DM_TYPE(DM_NUMERIC), count, evaluator->scratch);
    return subjects.codes && subjects.code_count < count * MOST_CODES_PER_ROW
               ? attempt_each_code(evaluator, expr, &subjects, count)
               : attempt_each(evaluator, expr, subjects, count);
}
