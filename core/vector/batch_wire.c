/* batch_wire.c: a batch is its row count and its vector count (32 bits each), and then for each
 * vector a VectorHeader, the NULL flags if it has any, and the values, each part padded to 8 bytes.
 *
 * Strings are DmStrings with zero for a pointer, followed by the bytes of the long ones. Numerics
 * are in their stored form. Other values are as a vector holds them.
 *
 * An encoded batch has two more forms. Narrow integers are the first value, then each one's signed
 * distance from it. Coded strings are a code for each row, then a string for each code. */
#include "vector/batch_wire.h"

#include <stdatomic.h>

#include "vector/gather.h"
#include "vector/numeric_layout.h"

#define ALIGNMENT 8
#define LEAST_ENCODED_ROWS 32
#define LEAST_ROWS_PER_CODE 4
#define MOST_CODES (DM_BATCH_ROWS / LEAST_ROWS_PER_CODE)

/* Those of stripes count up from 1. */
static _Atomic uint64_t next_dictionary_id = UINT64_C(1) << 63;

typedef struct {
    uint8_t kind;
    uint8_t scale;
    uint8_t has_nulls;
    uint8_t narrow_bytes; /* of a distance; 0 unless it is narrow */
    uint32_t code_count;  /* 0 unless it is coded */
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

static VectorHeader header_of(const DmVector *vector)
{
    return (VectorHeader){
        .kind = vector->type.kind, .scale = vector->type.scale, .has_nulls = !!vector->nulls};
}

static void write_start(DmBuffer *buffer, VectorHeader header, const DmVector *vector,
                        const DmRow *selection, uint32_t count)
{
    dm_put_bytes(buffer, &header, sizeof header);
    if (vector->nulls)
        dm_gather_items(extend_padded(buffer, count), vector->nulls, 1, selection, count);
}

static void write_vector(DmBuffer *buffer, const DmVector *vector, const DmRow *selection,
                         uint32_t count)
{
    DmKind kind = vector->type.kind;
    write_start(buffer, header_of(vector), vector, selection, count);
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

/* Sizes are constants wherever these are inlined, which makes each loop a plain one. */
DM_INLINE int64_t load_integer(const void *items, uint32_t row, uint32_t bytes)
{
    return bytes == 1   ? ((const int8_t *) items)[row]
           : bytes == 2 ? ((const int16_t *) items)[row]
           : bytes == 4 ? ((const int32_t *) items)[row]
                        : ((const int64_t *) items)[row];
}

DM_INLINE void add_to_all(void *restrict into, uint32_t into_bytes, const void *restrict from,
                          uint32_t from_bytes, uint64_t addend, uint32_t count)
{
    for (uint32_t row = 0; row < count; row++) {
        uint64_t sum = (uint64_t) load_integer(from, row, from_bytes) + addend;
        if (into_bytes == 1)
            ((uint8_t *) into)[row] = (uint8_t) sum;
        else if (into_bytes == 2)
            ((uint16_t *) into)[row] = (uint16_t) sum;
        else if (into_bytes == 4)
            ((uint32_t *) into)[row] = (uint32_t) sum;
        else
            ((uint64_t *) into)[row] = sum;
    }
}

/* Distances wrap, as does adding them back. */
static uint32_t distance_bytes(const void *values, uint32_t value_bytes, uint32_t count)
{
    const uint32_t *narrow = values;
    const uint64_t *wide = values;
    uint32_t narrow_bits = 0;
    uint64_t bits = 0;
    for (uint32_t row = 0; value_bytes == 4 && row < count; row++)
        narrow_bits |= (narrow[row] - narrow[0]) ^ (narrow[row] - narrow[0]) << 1;
    for (uint32_t row = 0; value_bytes == 8 && row < count; row++)
        bits |= (wide[row] - wide[0]) ^ (wide[row] - wide[0]) << 1;
    bits |= narrow_bits;
    return bits >> 8 == 0 ? 1 : bits >> 16 == 0 ? 2 : bits >> 32 == 0 ? 4 : 8;
}

DM_INLINE void write_distances(DmBuffer *buffer, const void *values, uint32_t value_bytes,
                               uint32_t narrow_bytes, uint32_t count)
{
    uint64_t first = (uint64_t) load_integer(values, 0, value_bytes);
    dm_put_u64(buffer, first);
    void *room = extend_padded(buffer, (size_t) count * narrow_bytes);
    if (narrow_bytes == 1)
        add_to_all(room, 1, values, value_bytes, -first, count);
    else if (narrow_bytes == 2)
        add_to_all(room, 2, values, value_bytes, -first, count);
    else
        add_to_all(room, 4, values, value_bytes, -first, count);
}

/* Returns the bytes that it saves, as does the next. */
static size_t encode_integers(DmBuffer *buffer, const DmVector *vector, const DmRow *selection,
                              uint32_t count)
{
    uint64_t selected[DM_BATCH_ROWS];
    uint32_t value_bytes = dm_kind_bytes(vector->type.kind);
    const void *values = selection ? selected : vector->values;
    if (selection)
        dm_gather_items(selected, vector->values, value_bytes, selection, count);
    uint32_t narrow_bytes = distance_bytes(values, value_bytes, count);
    VectorHeader header = header_of(vector);
    header.narrow_bytes = (uint8_t) (narrow_bytes < value_bytes ? narrow_bytes : 0);
    write_start(buffer, header, vector, selection, count);
    if (header.narrow_bytes == 0)
        memcpy(extend_padded(buffer, (size_t) count * value_bytes), values,
               (size_t) count * value_bytes);
    else if (value_bytes == 4)
        write_distances(buffer, values, 4, narrow_bytes, count);
    else
        write_distances(buffer, values, 8, narrow_bytes, count);
    return (size_t) count * (value_bytes - narrow_bytes);
}

/* A code that no row has gets an empty string. */
static size_t encode_strings(DmBuffer *buffer, const DmVector *vector, const DmRow *selection,
                             uint32_t count)
{
    const DmString *strings = vector->values;
    DmString entries[MOST_CODES];
    VectorHeader header = header_of(vector);
    size_t plain_bytes = count * sizeof(DmString);
    header.code_count = vector->code_count;
    write_start(buffer, header, vector, selection, count);
    size_t length_before = buffer->length;
    uint16_t *codes = extend_padded(buffer, count * sizeof *codes);
    memset(entries, 0, vector->code_count * sizeof *entries);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t row = selection ? selection[i] : i;
        uint16_t code = vector->codes[row];
        memcpy(&codes[i], &code, sizeof code);
        entries[code] = strings[row];
        plain_bytes += strings[row].length > DM_STRING_INLINE_BYTES ? strings[row].length : 0;
    }
    write_strings(buffer, &(DmVector){.values = entries}, NULL, vector->code_count);
    return plain_bytes - (buffer->length - length_before);
}

size_t dm_batch_encode(DmBuffer *buffer, const DmVector *vectors, uint32_t vector_count,
                       const DmRow *selection, uint32_t count)
{
    size_t length_before = buffer->length;
    size_t saved_bytes = 0;
    dm_put_u32(buffer, count);
    dm_put_u32(buffer, vector_count);
    for (const DmVector *vector = vectors; vector < vectors + vector_count; vector++) {
        if (count >= LEAST_ENCODED_ROWS && dm_kind_is_integral(vector->type.kind))
            saved_bytes += encode_integers(buffer, vector, selection, count);
        else if (count >= LEAST_ENCODED_ROWS && vector->type.kind == DM_STRING && vector->codes &&
                 vector->code_count <= count / LEAST_ROWS_PER_CODE)
            saved_bytes += encode_strings(buffer, vector, selection, count);
        else
            write_vector(buffer, vector, selection, count);
    }
    return buffer->length - length_before + saved_bytes;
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

DM_INLINE void add_distances(void *values, uint32_t value_bytes, const void *distances,
                             uint32_t narrow_bytes, uint64_t first, uint32_t count)
{
    if (narrow_bytes == 1)
        add_to_all(values, value_bytes, distances, 1, first, count);
    else if (narrow_bytes == 2)
        add_to_all(values, value_bytes, distances, 2, first, count);
    else
        add_to_all(values, value_bytes, distances, 4, first, count);
}

static const void *read_numbers(DmReader *reader, const VectorHeader *header, uint32_t count,
                                DmArena *arena)
{
    uint32_t value_bytes = dm_kind_bytes(header->kind);
    uint32_t narrow_bytes = header->narrow_bytes;
    if (narrow_bytes == 0)
        return get_padded(reader, (size_t) count * value_bytes);
    if (narrow_bytes != 1 && narrow_bytes != 2 && narrow_bytes != 4)
        dm_reader_refuse(reader, "integers have an unknown width");
    uint64_t first = dm_get_u64(reader);
    const void *distances = get_padded(reader, (size_t) count * narrow_bytes);
    void *values = dm_alloc(arena, (size_t) count * value_bytes);
    if (value_bytes == 4)
        add_distances(values, 4, distances, narrow_bytes, first, count);
    else
        add_distances(values, 8, distances, narrow_bytes, first, count);
    return values;
}

static const int64_t *check_decimals(const DmReader *reader, const int64_t *decimals,
                                     const uint8_t *nulls, uint32_t count)
{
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

/* The codes stay with the vector, so that grouping can go by them. */
static void read_coded_strings(DmReader *reader, DmVector *vector, uint32_t code_count,
                               uint32_t count, DmArena *arena)
{
    const uint16_t *codes = get_padded(reader, count * sizeof *codes);
    uint16_t greatest = 0;
    for (uint32_t row = 0; row < count; row++)
        greatest = DM_MAX(greatest, codes[row]);
    if (greatest >= code_count || code_count > MOST_CODES || vector->nulls)
        dm_reader_refuse(reader, "a string's code is out of range");
    const DmString *entries = read_strings(reader, code_count, arena);
    DmString *strings = DM_ARRAY(arena, DmString, count);
    dm_gather_items(strings, entries, sizeof *strings, codes, count);
    vector->values = strings;
    vector->codes = codes;
    vector->code_count = code_count;
    vector->dictionary_id = next_dictionary_id++;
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
        vector.values =
            check_decimals(reader, read_numbers(reader, header, count, arena), vector.nulls, count);
        break;
    case DM_NUMERIC:
        vector.values = read_numerics(reader, count, arena);
        break;
    case DM_STRING:
        if (header->code_count > 0)
            read_coded_strings(reader, &vector, header->code_count, count, arena);
        else
            vector.values = read_strings(reader, count, arena);
        break;
    default:
        vector.values = read_numbers(reader, header, count, arena);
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
