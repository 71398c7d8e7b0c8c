/* batch_wire.c: a batch is its row count and its vector count (32 bits each), and then for each
 * vector a VectorHeader, the NULL flags if it has any, and the values, each part padded to 8 bytes.
 *
 * Strings are DmStrings with zero for a pointer, followed by the bytes of the long ones. Numerics
 * are in their stored form. Other values are as a vector holds them. */
#include "vector/batch_wire.h"

#include "vector/gather.h"
#include "vector/numeric_layout.h"

#define ALIGNMENT 8

typedef struct {
    uint8_t kind;
    uint8_t scale;
    uint8_t has_nulls;
    uint8_t unused[5];
} VectorHeader;

static void *extend_padded(DmBuffer *buffer, size_t bytes)
{
    size_t padded_bytes = dm_align(bytes, ALIGNMENT);
    char *room = dm_buffer_extend(buffer, padded_bytes);
    if (padded_bytes > bytes)
        memset(room + padded_bytes - ALIGNMENT, 0, ALIGNMENT);
    return room;
}

static void write_strings(DmBuffer *buffer, const DmVector *vector, const DmRow *selection,
                          uint32_t count)
{
    const DmString *strings = vector->values;
    char *heads = dm_buffer_extend(buffer, count * sizeof(DmString));
    size_t long_bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t row = selection ? selection[i] : i;
        DmString head = dm_vector_is_null(vector, row) ? dm_string(NULL, 0) : strings[row];
        bool is_long = head.length > DM_STRING_INLINE_BYTES;
        long_bytes += is_long ? head.length : 0;
        head.words[1] = is_long ? 0 : head.words[1];
        memcpy(heads + i * sizeof head, &head, sizeof head);
    }
    if (long_bytes == 0)
        return;
    char *next = extend_padded(buffer, long_bytes);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t row = selection ? selection[i] : i;
        if (strings[row].length > DM_STRING_INLINE_BYTES && !dm_vector_is_null(vector, row))
            next = mempcpy(next, strings[row].pointer, strings[row].length);
    }
}

static bool has_large_numerics(const DmVector *vector, const DmRow *selection, uint32_t count)
{
    const DmNumeric *numerics = vector->values;
    bool found = false;
    for (uint32_t i = 0; i < count; i++)
        found |= dm_numeric_tag(numerics[selection ? selection[i] : i]) == DM_TAG_LARGE;
    return found;
}

static void write_vector(DmBuffer *buffer, const DmVector *vector, const DmRow *selection,
                         uint32_t count)
{
    DmKind kind = vector->type.kind;
    VectorHeader header = {.kind = kind, .scale = vector->type.scale, .has_nulls = !!vector->nulls};
    dm_put_bytes(buffer, &header, sizeof header);
    if (vector->nulls)
        dm_gather_items(extend_padded(buffer, count), vector->nulls, 1, selection, count);
    if (kind == DM_STRING) {
        write_strings(buffer, vector, selection, count);
    } else if (kind == DM_NUMERIC && has_large_numerics(vector, selection, count)) {
        const DmNumeric *numerics = vector->values;
        for (uint32_t i = 0; i < count; i++)
            dm_numeric_write(buffer, numerics[selection ? selection[i] : i]);
    } else {
        void *room = extend_padded(buffer, (size_t) count * dm_kind_bytes(kind));
        dm_gather_items(room, vector->values, dm_kind_bytes(kind), selection, count);
    }
}

void dm_batch_write(DmBuffer *buffer, const DmVector *vectors, uint32_t vector_count,
                    const DmRow *selection, uint32_t count)
{
    dm_put_u32(buffer, count);
    dm_put_u32(buffer, vector_count);
    for (uint32_t i = 0; i < vector_count; i++)
        write_vector(buffer, &vectors[i], selection, count);
}

static const void *get_padded(DmReader *reader, size_t bytes)
{
    return dm_get_bytes(reader, dm_align(bytes, ALIGNMENT));
}

static const uint8_t *read_flags(DmReader *reader, uint32_t count)
{
    const uint8_t *flags = get_padded(reader, count);
    uint8_t bits = 0;
    for (uint32_t row = 0; row < count; row++)
        bits |= flags[row];
    if (bits > 1)
        dm_reader_refuse(reader, "a flag is neither 0 nor 1");
    return flags;
}

static const int64_t *read_decimals(DmReader *reader, const uint8_t *nulls, uint32_t count)
{
    const int64_t *decimals = get_padded(reader, count * sizeof *decimals);
    uint64_t suspects = 0; /* only INT64_MIN shares its sign with its negation */
    for (uint32_t row = 0; row < count; row++)
        suspects |= (uint64_t) decimals[row] & -(uint64_t) decimals[row];
    for (uint32_t row = 0; suspects >> 63 && row < count; row++)
        if (decimals[row] == INT64_MIN && !(nulls && nulls[row]))
            dm_reader_refuse(reader, "a decimal is out of range");
    return decimals;
}

static const DmNumeric *read_numerics(DmReader *reader, uint32_t count, DmArena *arena)
{
    const DmNumeric *stored = (const DmNumeric *) reader->next;
    bool all_small = count * sizeof *stored <= reader->left_bytes;
    for (uint32_t row = 0; all_small && row < count; row++)
        all_small = dm_small_fits(dm_small_unscaled(stored[row]), dm_numeric_tag(stored[row]));
    if (all_small)
        return get_padded(reader, count * sizeof *stored);
    DmNumeric *numerics = DM_ARRAY(arena, DmNumeric, count);
    for (uint32_t row = 0; row < count; row++)
        numerics[row] = dm_numeric_read(reader, arena);
    return numerics;
}

static const DmString *read_strings(DmReader *reader, uint32_t count, DmArena *arena)
{
    const DmString *heads = get_padded(reader, count * sizeof *heads);
    size_t long_bytes = 0;
    for (uint32_t row = 0; row < count; row++) {
        DmUint128 bytes = (DmUint128) heads[row].words[1] << 32 | heads[row].words[0] >> 32;
        if (heads[row].length > DM_STRING_INLINE_BYTES)
            long_bytes += heads[row].length;
        else if (bytes >> 8 * heads[row].length != 0)
            dm_reader_refuse(reader, "a short string is not padded with zeros");
    }
    if (long_bytes == 0)
        return heads;
    const char *next = get_padded(reader, long_bytes);
    DmString *strings = dm_copy(arena, heads, count * sizeof *heads);
    for (uint32_t row = 0; row < count; row++) {
        if (strings[row].length > DM_STRING_INLINE_BYTES) {
            strings[row] = dm_string(next, strings[row].length);
            next += strings[row].length;
        }
    }
    return strings;
}

static DmType check_type(const DmReader *reader, const VectorHeader *header, DmType planned)
{
    if (planned.kind == DM_NUMERIC && header->kind == DM_DECIMAL &&
        header->scale <= DM_DECIMAL_MAX_SCALE)
        return (DmType){.kind = DM_DECIMAL, .scale = header->scale};
    if (header->kind != planned.kind ||
        (planned.kind == DM_DECIMAL && header->scale != planned.scale))
        dm_reader_refuse(reader, "a column has the wrong type");
    return planned;
}

static DmVector read_vector(DmReader *reader, DmType planned, uint32_t count, DmArena *arena)
{
    const VectorHeader *header = dm_get_bytes(reader, sizeof *header);
    DmVector vector = {.type = check_type(reader, header, planned)};
    if (header->has_nulls)
        vector.nulls = read_flags(reader, count);
    switch (vector.type.kind) {
    case DM_BOOL:
        vector.values = read_flags(reader, count);
        break;
    case DM_DECIMAL:
        vector.values = read_decimals(reader, vector.nulls, count);
        break;
    case DM_NUMERIC:
        vector.values = read_numerics(reader, count, arena);
        break;
    case DM_STRING:
        vector.values = read_strings(reader, count, arena);
        break;
    default:
        vector.values = get_padded(reader, (size_t) count * dm_kind_bytes(vector.type.kind));
    }
    return vector;
}

uint32_t dm_batch_read(DmReader *reader, const DmType *types, uint32_t vector_count,
                       DmVector *vectors, DmArena *arena)
{
    uint32_t count = dm_get_u32(reader);
    if (count > DM_BATCH_ROWS)
        dm_reader_refuse(reader, "a batch has too many rows");
    if (dm_get_u32(reader) != vector_count)
        dm_reader_refuse(reader, "a batch has the wrong number of columns");
    for (uint32_t i = 0; i < vector_count; i++)
        vectors[i] = read_vector(reader, types[i], count, arena);
    return count;
}
