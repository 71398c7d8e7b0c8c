/* branch.c: CASE and COALESCE. Each branch evaluates only the rows that reach it, and the pieces
 * are then laid over one another, in order. */
#include "vector/gather.h"
#include "vector/operators.h"
#include "vector/rows.h"

typedef struct {
    DmVector vector;
    const DmRow *rows;
    uint32_t count;
    bool is_null_constant; /* and so has no say in the scale */
} Piece;

static Piece evaluate_piece(const DmEvaluator *evaluator, const DmExpr *branch, const DmRow *rows,
                            uint32_t count)
{
    return (Piece){dm_eval(evaluator, branch, rows, count), rows, count,
                   dm_is_constant(branch) && branch->is_null};
}

/* Every row keeps its own scale, so numerics stay decimals only if all the pieces agree. */
static DmType merged_type(DmType planned, const Piece *pieces, uint32_t piece_count)
{
    const DmType *shared = NULL;
    for (uint32_t i = 0; planned.kind == DM_NUMERIC && i < piece_count; i++) {
        const DmType *type = &pieces[i].vector.type;
        if (pieces[i].is_null_constant)
            continue;
        if (type->kind != DM_DECIMAL || (shared && shared->scale != type->scale))
            return planned;
        shared = type;
    }
    return shared ? *shared : planned;
}

static DmVector merge(DmType planned, const Piece *pieces, uint32_t piece_count,
                      const DmRow *selection, uint32_t count, DmArena *scratch)
{
    DmType type = merged_type(planned, pieces, piece_count);
    if (piece_count == 1)
        return dm_vector_conform(&pieces->vector, type, count, scratch);
    uint32_t span = dm_row_span(selection, count);
    uint32_t item_bytes = dm_kind_bytes(type.kind);
    void *values = dm_alloc(scratch, (size_t) span * item_bytes);
    uint8_t *nulls = NULL;
    for (const Piece *piece = pieces; piece < pieces + piece_count; piece++) {
        DmVector vector = piece->is_null_constant
                              ? dm_vector_repeat(type, NULL, piece->count, scratch)
                              : dm_vector_conform(&piece->vector, type, piece->count, scratch);
        dm_scatter_items(values, vector.values, item_bytes, piece->rows, piece->count);
        if (vector.nulls && !nulls)
            nulls = dm_alloc_zero(scratch, span);
        for (uint32_t i = 0; nulls && i < piece->count; i++)
            nulls[dm_row_at(piece->rows, i)] = dm_vector_is_null(&vector, i);
    }
    if (nulls && !memchr(nulls, 1, span))
        nulls = NULL;
    DmVector merged = {.type = type, .values = values, .nulls = nulls};
    return dm_vector_gather(&merged, selection, count, scratch);
}

DmVector dm_evaluate_case(const DmEvaluator *evaluator, const DmExpr *expr, const DmRow *selection,
                          uint32_t count)
{
    DmArena *scratch = evaluator->scratch;
    uint32_t otherwise = expr->args.count - 1;
    Piece *pieces = DM_ARRAY(scratch, Piece, otherwise / 2 + 1);
    uint32_t piece_count = 0;
    uint8_t *taken = dm_alloc_zero(scratch, dm_row_span(selection, count));
    DmRow *undecided = DM_ARRAY(scratch, DmRow, count);
    DmRow *chosen = DM_ARRAY(scratch, DmRow, count); /* the pieces' rows, one list after another */
    const DmRow *rows = selection;
    uint32_t row_count = count;
    for (uint32_t when = 0; when < otherwise && row_count > 0; when += 2) {
        uint32_t chosen_count =
            dm_select_where(evaluator, dm_arg(expr, when), true, rows, row_count, chosen);
        if (chosen_count == 0)
            continue;
        pieces[piece_count++] =
            evaluate_piece(evaluator, dm_arg(expr, when + 1), chosen, chosen_count);
        dm_mark_rows(chosen, chosen_count, taken);
        chosen += chosen_count;
        row_count = dm_keep_unmarked(rows, row_count, taken, undecided);
        rows = undecided;
    }
    if (row_count > 0)
        pieces[piece_count++] = evaluate_piece(evaluator, dm_arg(expr, otherwise), rows, row_count);
    return merge(expr->type, pieces, piece_count, selection, count, scratch);
}

DmVector dm_evaluate_coalesce(const DmEvaluator *evaluator, const DmExpr *expr,
                              const DmRow *selection, uint32_t count)
{
    Piece *pieces = DM_ARRAY(evaluator->scratch, Piece, expr->args.count);
    uint32_t piece_count = 0;
    const DmRow *rows = selection;
    uint32_t row_count = count;
    while (piece_count < expr->args.count && row_count > 0) {
        Piece piece = evaluate_piece(evaluator, dm_arg(expr, piece_count), rows, row_count);
        pieces[piece_count++] = piece;
        if (!piece.vector.nulls)
            break;
        DmRow *still_null = DM_ARRAY(evaluator->scratch, DmRow, row_count);
        row_count = dm_keep_flagged(rows, row_count, piece.vector.nulls, true, still_null);
        rows = still_null;
    }
    return merge(expr->type, pieces, piece_count, selection, count, evaluator->scratch);
}

DmVector dm_evaluate_extreme(const DmEvaluator *evaluator, const DmExpr *expr,
                             const DmRow *selection, uint32_t count)
{
    DmArena *scratch = evaluator->scratch;
    size_t width = dm_kind_bytes(expr->type.kind);
    char *values = dm_alloc_zero(scratch, count * width);
    uint8_t *nulls = memset(dm_alloc(scratch, count), 1, count);
    DM_EACH (arg, expr->args) {
        DmVector rivals = dm_eval(evaluator, *arg, selection, count);
        rivals = dm_vector_conform(&rivals, expr->type, count, scratch);
        for (uint32_t row = 0; row < count; row++) {
            if (dm_vector_is_null(&rivals, row))
                continue;
            const void *rival = dm_vector_at(&rivals, row);
            int order = dm_value_compare(expr->type.kind, rival, values + row * width);
            if (nulls[row] || (expr->op == DM_OP_GREATEST ? order > 0 : order < 0))
                memcpy(values + row * width, rival, width);
            nulls[row] = 0;
        }
    }
    DmVector result = {
        .type = expr->type, .values = values, .nulls = memchr(nulls, 1, count) ? nulls : NULL};
    return dm_vector_narrow(&result, count, scratch);
}
