/* compare.c: the comparison operators. Whatever can be ordered as integers goes to the kernels. */
#include "vector/float_bits.h"
#include "vector/numeric_layout.h"
#include "vector/operators.h"
#include "vector/rows.h"

/* If either side is constant, `b` is. */
typedef struct {
    DmVector a;
    DmVector b;
    bool b_is_constant;
    DmOutcomes outcomes;
    uint32_t count;
    DmArena *scratch;
} Comparison;

DM_INLINE bool holds(DmOutcomes outcomes, int order)
{
    return outcomes >> ((order >= 0) + (order > 0)) & 1;
}

/* Every comparison with a constant is a range, which for <> wraps around. */
static uint32_t match_bound(const Comparison *comparison, int64_t bound, DmRow *positions)
{
    DmOutcomes outcomes = comparison->outcomes;
    bool is_narrow = comparison->a.type.kind == DM_INT32;
    int64_t greatest = is_narrow ? INT32_MAX : INT64_MAX;
    int64_t least = -greatest - 1;
    if (outcomes == 0 || (outcomes == DM_BELOW && bound == least) ||
        (outcomes == DM_ABOVE && bound == greatest))
        return 0;
    bool wraps = outcomes == (DM_BELOW | DM_ABOVE);
    uint64_t gap = !(outcomes & DM_SAME);
    uint64_t low = outcomes & DM_BELOW && !wraps ? (uint64_t) least : (uint64_t) bound + gap;
    uint64_t high = outcomes & DM_ABOVE && !wraps ? (uint64_t) greatest : (uint64_t) bound - gap;
    if (is_narrow)
        return dm_kernels()->select_range32(comparison->a.values, (uint32_t) low,
                                            (uint32_t) (high - low), comparison->count, positions);
    return dm_kernels()->select_range64(comparison->a.values, low, high - low, comparison->count,
                                        positions);
}

static uint32_t match_int32(const Comparison *comparison, DmRow *positions)
{
    if (comparison->b_is_constant)
        return match_bound(comparison, *(const int32_t *) comparison->b.values, positions);
    return dm_kernels()->select_pairs32(comparison->a.values, comparison->b.values,
                                        comparison->outcomes, comparison->count, positions);
}

static uint32_t match_int64(const Comparison *comparison, DmRow *positions)
{
    if (comparison->b_is_constant)
        return match_bound(comparison, *(const int64_t *) comparison->b.values, positions);
    return dm_kernels()->select_pairs64(comparison->a.values, comparison->b.values,
                                        comparison->outcomes, comparison->count, positions);
}

const int64_t *dm_ranks(const DmVector *vector, uint32_t count, DmArena *arena)
{
    DmKind kind = vector->type.kind;
    const void *values = vector->values;
    if (kind == DM_INT64 || kind == DM_DECIMAL)
        return values;
    int64_t *ranks = DM_ARRAY(arena, int64_t, count);
    for (uint32_t row = 0; kind == DM_BOOL && row < count; row++)
        ranks[row] = ((const uint8_t *) values)[row];
    for (uint32_t row = 0; kind == DM_INT32 && row < count; row++)
        ranks[row] = ((const int32_t *) values)[row];
    for (uint32_t row = 0; kind == DM_FLOAT32 && row < count; row++)
        ranks[row] = dm_float_rank(((const float *) values)[row]);
    for (uint32_t row = 0; kind == DM_FLOAT64 && row < count; row++)
        ranks[row] = dm_float_rank(((const double *) values)[row]);
    return ranks;
}

static uint32_t match_ranks(Comparison comparison, DmRow *positions)
{
    uint32_t b_count = comparison.b_is_constant ? 1 : comparison.count;
    comparison.a.values = dm_ranks(&comparison.a, comparison.count, comparison.scratch);
    comparison.b.values = dm_ranks(&comparison.b, b_count, comparison.scratch);
    return match_int64(&comparison, positions);
}

/* A constant that lies between two decimals equals neither, and is above the lower one. */
static uint32_t match_decimal_bound(Comparison comparison, DmRow *positions)
{
    bool exact;
    DmNumeric constant = *dm_as_numerics(&comparison.b, 1, comparison.scratch);
    int64_t bound = dm_numeric_floor_decimal(constant, comparison.a.type.scale, &exact);
    if (!exact)
        comparison.outcomes = (comparison.outcomes & DM_ABOVE) |
                              (comparison.outcomes & DM_BELOW ? DM_BELOW | DM_SAME : 0);
    return match_bound(&comparison, bound, positions);
}

static uint32_t match_numerics(Comparison comparison, DmRow *positions)
{
    uint32_t count = comparison.count;
    DmArena *scratch = comparison.scratch;
    if (comparison.a.type.kind == DM_DECIMAL && comparison.b_is_constant)
        return match_decimal_bound(comparison, positions);
    if (comparison.a.type.kind == DM_DECIMAL && comparison.b.type.kind == DM_DECIMAL) {
        uint32_t scale = DM_MAX(comparison.a.type.scale, comparison.b.type.scale);
        const int64_t *a = dm_rescale(&comparison.a, scale, count, scratch);
        const int64_t *b = dm_rescale(&comparison.b, scale, count, scratch);
        if (a && b)
            return dm_kernels()->select_pairs64(a, b, comparison.outcomes, count, positions);
    }
    const DmNumeric *a = dm_as_numerics(&comparison.a, count, scratch);
    const DmNumeric *b = dm_as_numerics(&comparison.b, count, scratch);
    uint32_t kept_count = 0;
    for (uint32_t row = 0; row < count; row++)
        kept_count = dm_keep_if(holds(comparison.outcomes, dm_numeric_compare(a[row], b[row])), row,
                                positions, kept_count);
    return kept_count;
}

static uint32_t match_strings(const Comparison *comparison, DmRow *positions)
{
    const DmString *a = comparison->a.values;
    const DmString *b = comparison->b.values;
    size_t b_step = !comparison->b_is_constant;
    DmOutcomes outcomes = comparison->outcomes;
    bool wants_equal = outcomes == DM_SAME;
    uint32_t count = comparison->count;
    uint32_t kept_count = 0;
    if (!wants_equal && outcomes != (DM_BELOW | DM_ABOVE)) {
        for (uint32_t row = 0; row < count; row++)
            kept_count = dm_keep_if(holds(outcomes, dm_string_compare(&a[row], &b[row * b_step])),
                                    row, positions, kept_count);
    } else if (comparison->b_is_constant && b->length <= DM_STRING_INLINE_BYTES) {
        DmString constant = *b;
        for (uint32_t row = 0; row < count; row++)
            kept_count = dm_keep_if(dm_same_words(&a[row], &constant) == wants_equal, row,
                                    positions, kept_count);
    } else {
        for (uint32_t row = 0; row < count; row++)
            kept_count = dm_keep_if(dm_string_equal(&a[row], &b[row * b_step]) == wants_equal, row,
                                    positions, kept_count);
    }
    return kept_count;
}

uint32_t dm_match_comparison(const DmCall *call, bool wanted, DmRow *positions)
{
    DmOutcomes outcomes = dm_operators[call->expr->op].outcomes ^ (wanted ? 0 : DM_ANY_OUTCOME);
    bool swaps = dm_is_constant(dm_arg(call->expr, 0));
    if (swaps)
        outcomes = (outcomes & DM_SAME) | (outcomes & DM_BELOW ? DM_ABOVE : 0) |
                   (outcomes & DM_ABOVE ? DM_BELOW : 0);
    Comparison comparison = {.a = call->args[swaps],
                             .b = call->args[!swaps],
                             .b_is_constant = dm_is_constant(dm_arg(call->expr, !swaps)),
                             .outcomes = outcomes,
                             .count = call->count,
                             .scratch = call->scratch};
    switch (comparison.a.type.kind) {
    case DM_INT32:
        return match_int32(&comparison, positions);
    case DM_DECIMAL:
    case DM_NUMERIC:
        return match_numerics(comparison, positions);
    case DM_STRING:
        return match_strings(&comparison, positions);
    default:
        return match_ranks(comparison, positions);
    }
}
