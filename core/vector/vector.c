#include "vector/vector.h"

#include "vector/float_bits.h"
#include "vector/gather.h"
#include "vector/numeric_layout.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static const void *gathered(const void *source, uint32_t item_bytes, const DmRow *rows,
                            uint32_t count, DmArena *arena)
{
    if (!source)
        return NULL;
    void *target = dm_alloc(arena, (size_t) count * item_bytes);
    dm_gather_items(target, source, item_bytes, rows, count);
    return target;
}

DmVector dm_vector_gather(const DmVector *vector, const DmRow *rows, uint32_t count, DmArena *arena)
{
    DmVector result = *vector;
    if (!rows)
        return result;
    result.values = gathered(vector->values, dm_kind_bytes(vector->type.kind), rows, count, arena);
    result.nulls = gathered(vector->nulls, 1, rows, count, arena);
    result.codes = gathered(vector->codes, sizeof *vector->codes, rows, count, arena);
    return result;
}

DmVector dm_vector_skip(const DmVector *vector, uint32_t first)
{
    DmVector result = *vector;
    result.values = vector->values ? dm_vector_at(vector, first) : NULL;
    result.nulls = vector->nulls ? vector->nulls + first : NULL;
    result.codes = vector->codes ? vector->codes + first : NULL;
    return result;
}

DmVector dm_vector_repeat(DmType type, const DmValue *value, uint32_t count, DmArena *arena)
{
    size_t item_bytes = dm_kind_bytes(type.kind);
    size_t bytes = count * item_bytes;
    if (!value)
        return (DmVector){.type = type,
                          .values = dm_alloc_zero(arena, bytes),
                          .nulls = memset(dm_alloc(arena, count), 1, count)};
    char *values = dm_alloc(arena, DM_MAX(bytes, item_bytes));
    memcpy(values, value, item_bytes);
    for (size_t filled = item_bytes; filled < bytes; filled *= 2)
        memcpy(values + filled, values, DM_MIN(filled, bytes - filled));
    return (DmVector){.type = type, .values = values};
}

static void keep_strings(DmString *strings, const uint8_t *nulls, uint32_t count, DmArena *arena)
{
    size_t bytes = 0;
    for (uint32_t row = 0; row < count; row++) {
        if (nulls && nulls[row])
            strings[row] = dm_string(NULL, 0);
        bytes += strings[row].length > DM_STRING_INLINE_BYTES ? strings[row].length : 0;
    }
    if (bytes == 0)
        return;
    char *next = dm_alloc(arena, bytes);
    for (uint32_t row = 0; row < count; row++) {
        if (strings[row].length > DM_STRING_INLINE_BYTES) {
            strings[row].pointer = memcpy(next, strings[row].pointer, strings[row].length);
            next += strings[row].length;
        }
    }
}

DmVector dm_vector_copy(const DmVector *vector, uint32_t count, DmArena *arena)
{
    void *values =
        dm_copy(arena, vector->values, (size_t) count * dm_kind_bytes(vector->type.kind));
    if (vector->type.kind == DM_STRING)
        keep_strings(values, vector->nulls, count, arena);
    if (vector->type.kind == DM_NUMERIC) {
        DmNumeric *numerics = values;
        for (uint32_t row = 0; row < count; row++)
            numerics[row] = dm_vector_is_null(vector, row) ? dm_small(0, 0)
                                                           : dm_numeric_copy(numerics[row], arena);
    }
    return (DmVector){.type = vector->type,
                      .values = values,
                      .nulls = vector->nulls ? dm_copy(arena, vector->nulls, count) : NULL};
}

DmVector dm_vector_conform(const DmVector *vector, DmType type, uint32_t count, DmArena *arena)
{
    DmVector result = *vector;
    result.type = type;
    if (vector->type.kind != DM_DECIMAL || type.kind != DM_NUMERIC)
        return result;
    const int64_t *decimals = vector->values;
    uint32_t scale = vector->type.scale;
    DmNumeric *numerics = DM_ARRAY(arena, DmNumeric, count);
    for (uint32_t row = 0; row < count; row++)
        numerics[row] = dm_widen_decimal(decimals[row], scale);
    result.values = numerics;
    return result;
}

DmVector dm_vector_narrow(const DmVector *vector, uint32_t count, DmArena *arena)
{
    if (vector->type.kind != DM_NUMERIC)
        return *vector;
    const DmNumeric *numerics = vector->values;
    uint32_t first = 0;
    while (first < count && dm_vector_is_null(vector, first))
        first++;
    uint32_t scale = first < count ? dm_numeric_tag(numerics[first]) : vector->type.scale;
    if (scale > DM_DECIMAL_MAX_SCALE)
        return *vector;
    int64_t *decimals = DM_ARRAY(arena, int64_t, count);
    for (uint32_t row = 0; row < count; row++) {
        DmNumeric value = dm_vector_is_null(vector, row) ? dm_small(0, scale) : numerics[row];
        decimals[row] = (int64_t) value.words[0];
        if (value.words[1] != dm_small(decimals[row], scale).words[1] ||
            !dm_is_decimal(decimals[row]))
            return *vector;
    }
    DmVector result = *vector;
    result.type = (DmType){.kind = DM_DECIMAL, .scale = (uint8_t) scale};
    result.values = decimals;
    return result;
}

/* Values in packed rows need not be aligned. */
DM_INLINE DmValue load(const void *source, size_t bytes)
{
    DmValue value;
    memcpy(&value, source, bytes);
    return value;
}

void dm_value_keep(DmKind kind, void *value, DmArena *arena)
{
    if (kind != DM_STRING && kind != DM_NUMERIC)
        return;
    DmValue kept = load(value, sizeof kept);
    if (kind == DM_NUMERIC)
        kept.numeric = dm_numeric_copy(kept.numeric, arena);
    else if (kept.string.length > DM_STRING_INLINE_BYTES)
        kept.string.pointer = dm_copy(arena, kept.string.pointer, kept.string.length);
    memcpy(value, &kept, sizeof kept);
}

int dm_value_compare(DmKind kind, const void *a, const void *b)
{
    switch (kind) {
    case DM_BOOL:
        return load(a, 1).boolean - load(b, 1).boolean;
    case DM_INT32:
        return ORDER(load(a, 4).int32, load(b, 4).int32);
    case DM_FLOAT32:
        return ORDER(dm_float_rank(load(a, 4).float32), dm_float_rank(load(b, 4).float32));
    case DM_FLOAT64:
        return ORDER(dm_float_rank(load(a, 8).float64), dm_float_rank(load(b, 8).float64));
    case DM_NUMERIC:
        return dm_numeric_compare(load(a, 16).numeric, load(b, 16).numeric);
    case DM_STRING: {
        DmString x = load(a, 16).string;
        DmString y = load(b, 16).string;
        return dm_string_compare(&x, &y);
    }
    default:
        return ORDER(load(a, 8).int64, load(b, 8).int64);
    }
}
