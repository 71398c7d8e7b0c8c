/* select.c: conditions as filters.
 *
 * A filter asks either for the rows where a condition is true or for those where it is false. NULL
 * rows are in neither answer, and NOT merely swaps the question. */
#include "vector/operators.h"
#include "vector/rows.h"

#define ROWS_PER_ENTRY 4 /* with fewer, going through the dictionary saves nothing */

static bool dictionary_helps(const DmCall *call)
{
    const DmVector *subject = &call->args[0];
    return subject->codes && subject->type.kind == DM_STRING &&
           subject->code_count <= call->count / ROWS_PER_ENTRY &&
           (call->expr->op == DM_OP_IN || dm_is_constant(dm_arg(call->expr, 1)));
}

/* Tests one row for each code. Row 0 stands in for the codes that do not occur. */
static uint32_t match_by_code(const DmCall *call, bool wanted, DmRow *positions)
{
    const uint16_t *codes = call->args[0].codes;
    uint32_t count = call->count;
    DmCall entries = *call;
    entries.count = call->args[0].code_count;
    DmRow *examples = DM_NEW_ARRAY(call->scratch, DmRow, entries.count);
    for (uint32_t row = 0; row < count; row++)
        examples[codes[row]] = (DmRow) row;
    entries.args[0] = dm_vector_gather(&call->args[0], examples, entries.count, call->scratch);

    uint8_t *passes = dm_alloc_zero(call->scratch, entries.count);
    dm_mark_rows(examples, dm_operators[call->expr->op].match(&entries, wanted, examples), passes);
    uint32_t kept_count = 0;
    for (uint32_t row = 0; row < count; row++)
        kept_count = dm_keep_if(passes[codes[row]], row, positions, kept_count);
    return kept_count;
}

uint32_t dm_match(const DmCall *call, bool wanted, DmRow *positions)
{
    if (dictionary_helps(call))
        return match_by_code(call, wanted, positions);
    return dm_operators[call->expr->op].match(call, wanted, positions);
}

uint32_t dm_select_where(const DmEvaluator *evaluator, const DmExpr *expr, bool wanted,
                         const DmRow *selection, uint32_t count, DmRow *kept)
{
    const DmOpMethods *methods = &dm_operators[expr->op];
    if (methods->select)
        return methods->select(evaluator, expr, wanted, selection, count, kept);
    DmRow *positions = selection ? DM_ARRAY(evaluator->scratch, DmRow, count) : kept;
    const uint8_t *nulls;
    uint32_t kept_count;
    if (methods->match) {
        DmCall call = dm_call(evaluator, expr, selection, count);
        kept_count = dm_match(&call, wanted, positions);
        nulls = call.nulls;
    } else {
        DmVector booleans = dm_eval(evaluator, expr, selection, count);
        kept_count = dm_keep_flagged(NULL, count, booleans.values, wanted, positions);
        nulls = booleans.nulls;
    }
    if (nulls)
        kept_count = dm_keep_unmarked(positions, kept_count, nulls, positions);
    if (selection) /* in place if need be: no position is below its own index */
        for (uint32_t i = 0; i < kept_count; i++)
            kept[i] = selection[positions[i]];
    return kept_count;
}

static uint32_t select_where_all(const DmEvaluator *evaluator, const DmExprList *args, bool wanted,
                                 const DmRow *selection, uint32_t count, DmRow *kept)
{
    if (args->count == 0)
        return dm_keep_all(selection, count, kept);
    for (uint32_t i = 0; i < args->count && count > 0; i++) {
        count = dm_select_where(evaluator, args->items[i], wanted, selection, count, kept);
        selection = count > 0 && dm_row_span(kept, count) == count ? NULL : kept;
    }
    return count;
}

static uint32_t select_where_any(const DmEvaluator *evaluator, const DmExprList *args, bool wanted,
                                 const DmRow *selection, uint32_t count, DmRow *kept)
{
    uint32_t span = dm_row_span(selection, count);
    uint8_t *passed = dm_alloc_zero(evaluator->scratch, span);
    DmRow *found = DM_ARRAY(evaluator->scratch, DmRow, count);
    DmRow *undecided = DM_ARRAY(evaluator->scratch, DmRow, count);
    for (uint32_t i = 0; i < args->count && count > 0; i++) {
        uint32_t found_count =
            dm_select_where(evaluator, args->items[i], wanted, selection, count, found);
        dm_mark_rows(found, found_count, passed);
        if (found_count > 0 && i + 1 < args->count) {
            count = dm_keep_unmarked(selection, count, passed, undecided);
            selection = undecided;
        }
    }
    /* `kept` may have room for only as many rows as were selected, and kernels write ahead. */
    DmRow *rows = DM_ARRAY(evaluator->scratch, DmRow, span);
    return dm_keep_all(rows, dm_keep_flagged(NULL, span, passed, true, rows), kept);
}

uint32_t dm_select_junction(const DmEvaluator *evaluator, const DmExpr *expr, bool wanted,
                            const DmRow *selection, uint32_t count, DmRow *kept)
{
    if ((expr->op == DM_OP_AND) == wanted)
        return select_where_all(evaluator, &expr->args, wanted, selection, count, kept);
    return select_where_any(evaluator, &expr->args, wanted, selection, count, kept);
}

uint32_t dm_select_not(const DmEvaluator *evaluator, const DmExpr *expr, bool wanted,
                       const DmRow *selection, uint32_t count, DmRow *kept)
{
    return dm_select_where(evaluator, dm_arg(expr, 0), !wanted, selection, count, kept);
}

uint32_t dm_select_is_null(const DmEvaluator *evaluator, const DmExpr *expr, bool wanted,
                           const DmRow *selection, uint32_t count, DmRow *kept)
{
    const uint8_t *nulls = dm_eval(evaluator, dm_arg(expr, 0), selection, count).nulls;
    if (!nulls)
        return wanted ? 0 : dm_keep_all(selection, count, kept);
    return dm_keep_flagged(selection, count, nulls, wanted, kept);
}

uint32_t dm_select_is_true(const DmEvaluator *evaluator, const DmExpr *expr, bool wanted,
                           const DmRow *selection, uint32_t count, DmRow *kept)
{
    if (wanted)
        return dm_select_where(evaluator, dm_arg(expr, 0), true, selection, count, kept);
    DmVector is_true = dm_eval(evaluator, expr, selection, count);
    return dm_keep_flagged(selection, count, is_true.values, false, kept);
}

uint32_t dm_select(const DmEvaluator *evaluator, const DmExpr *condition, const DmRow *selection,
                   uint32_t count, DmRow *kept)
{
    return count > 0 ? dm_select_where(evaluator, condition, true, selection, count, kept) : 0;
}
