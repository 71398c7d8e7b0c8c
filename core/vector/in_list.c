/* in_list.c: IN over a list of constants, which is sorted once. */
#include <stdlib.h>

#include "base/error.h"
#include "vector/numeric.h"
#include "vector/operators.h"
#include "vector/rows.h"

#define FEW_STRINGS 8

typedef struct {
    bool has_null;
    bool is_few_inline_strings;
    DmKind kind;     /* of `values`; decimals are widened */
    DmValue *values; /* sorted */
    uint32_t count;
    /* Sorted dm_ranks. For numerics, those that are decimals at the scale of the planned type. */
    int64_t *ranks;
    uint32_t rank_count;
} InList;

static int compare_values(const void *a, const void *b, void *kind)
{
    return dm_value_compare(*(const DmKind *) kind, a, b);
}

static void rank_values(InList *list, uint32_t scale, DmArena *arena)
{
    list->ranks = DM_ARRAY(arena, int64_t, list->count);
    for (uint32_t i = 0; i < list->count; i++) {
        DmVector one = {.type = DM_TYPE(list->kind), .values = &list->values[i]};
        bool exact = true;
        list->ranks[list->rank_count] =
            list->kind == DM_NUMERIC
                ? dm_numeric_floor_decimal(list->values[i].numeric, scale, &exact)
                : *dm_ranks(&one, 1, arena);
        list->rank_count += exact;
    }
}

const void *dm_prepare_in(const DmExpr *expr, DmArena *arena)
{
    DmType type = dm_arg(expr, 0)->type;
    InList *list = DM_NEW(arena, InList);
    list->kind = type.kind == DM_DECIMAL ? DM_NUMERIC : type.kind;
    list->values = DM_ARRAY(arena, DmValue, expr->args.count);
    for (uint32_t i = 1; i < expr->args.count; i++) {
        const DmExpr *item = dm_arg(expr, i);
        if (!dm_is_constant(item))
            dm_raise(DM_INTERNAL_ERROR, "parameter %u has no value", item->id);
        if (item->is_null)
            list->has_null = true;
        else if (item->type.kind == DM_DECIMAL)
            list->values[list->count++].numeric =
                dm_numeric_from_decimal(item->value.int64, item->type.scale);
        else
            list->values[list->count++] = item->value;
    }
    qsort_r(list->values, list->count, sizeof(DmValue), compare_values, &list->kind);
    if (list->kind != DM_STRING) {
        rank_values(list, type.scale, arena);
        return list;
    }
    list->is_few_inline_strings = list->count <= FEW_STRINGS;
    for (uint32_t i = 0; i < list->count; i++)
        list->is_few_inline_strings &= list->values[i].string.length <= DM_STRING_INLINE_BYTES;
    return list;
}

bool dm_in_list_has_null(const DmExpr *expr)
{
    return ((const InList *) expr->prepared)->has_null;
}

/* The number of steps is fixed, so no branch depends on the data. */
DM_INLINE bool has_rank(const InList *list, int64_t rank)
{
    const int64_t *base = list->ranks;
    for (uint32_t left = list->rank_count; left > 1; left -= left / 2)
        base += base[left / 2] <= rank ? left / 2 : 0;
    return list->rank_count > 0 && *base == rank;
}

DM_INLINE bool has_inline_string(const InList *list, const DmString *string)
{
    bool found = false;
    for (uint32_t i = 0; i < list->count; i++)
        found |= dm_same_words(string, &list->values[i].string);
    return found;
}

static bool has_value(const InList *list, const void *value)
{
    uint32_t low = 0;
    uint32_t high = list->count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        int order = dm_value_compare(list->kind, value, &list->values[middle]);
        if (order == 0)
            return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

static bool ranks_apply(DmType actual, DmType planned)
{
    if (actual.kind == DM_DECIMAL)
        return actual.scale == planned.scale;
    return actual.kind != DM_NUMERIC && actual.kind != DM_STRING;
}

uint32_t dm_match_in(const DmCall *call, bool wanted, DmRow *positions)
{
    const InList list = *(const InList *) call->expr->prepared;
    const DmVector *subject = &call->args[0];
    uint32_t count = call->count;
    uint32_t kept_count = 0;
    if (!wanted && list.has_null)
        return 0;
    if (ranks_apply(subject->type, dm_arg(call->expr, 0)->type)) {
        const int64_t *ranks = dm_ranks(subject, count, call->scratch);
        for (uint32_t row = 0; row < count; row++)
            kept_count =
                dm_keep_if(has_rank(&list, ranks[row]) == wanted, row, positions, kept_count);
    } else if (list.is_few_inline_strings) {
        const DmString *strings = subject->values;
        for (uint32_t row = 0; row < count; row++)
            kept_count = dm_keep_if(has_inline_string(&list, &strings[row]) == wanted, row,
                                    positions, kept_count);
    } else {
        DmVector values = dm_vector_conform(subject, DM_TYPE(list.kind), count, call->scratch);
        for (uint32_t row = 0; row < count; row++)
            kept_count = dm_keep_if(has_value(&list, dm_vector_at(&values, row)) == wanted, row,
                                    positions, kept_count);
    }
    return kept_count;
}
