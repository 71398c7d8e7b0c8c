#include "stripe/chunk_writer.h"

#include "stripe/block_encode.h"
#include "stripe/coded_text.h"
#include "stripe/dictionary.h"
#include "vector/numeric.h"

void dm_chunk_writer_init(DmChunkWriter *writer, DmType type, DmArena *arena, DmArena *scratch)
{
    size_t staged_bytes = type.kind == DM_NUMERIC ? sizeof(DmNumeric) : sizeof(int64_t);
    *writer = (DmChunkWriter){.type = type,
                              .scratch = scratch,
                              .chunk = {.arena = arena},
                              .staged = dm_alloc(arena, DM_BATCH_ROWS * staged_bytes)};
}

size_t dm_string_vector_bytes(const DmVector *vector, uint32_t count)
{
    const DmString *strings = vector->values;
    size_t bytes = 0;
    for (uint32_t row = 0; row < count; row++)
        bytes += dm_vector_is_null(vector, row) ? 0 : strings[row].length;
    return bytes;
}

static void stage_strings(DmChunkWriter *writer, const DmVector *vector, uint32_t count)
{
    const DmString *strings = vector->values;
    uint32_t *positions = (uint32_t *) writer->staged + writer->staged_count;
    DmBuffer *chunk = &writer->chunk;
    size_t at = chunk->length;
    dm_buffer_extend(chunk, dm_string_vector_bytes(vector, count) + DM_STRING_INLINE_BYTES);
    char *data = chunk->data;
    for (uint32_t row = 0; row < count; row++) {
        positions[row] = (uint32_t) at;
        if (dm_vector_is_null(vector, row))
            continue;
        if (strings[row].length <= DM_STRING_INLINE_BYTES)
            memcpy(data + at, strings[row].inline_bytes, DM_STRING_INLINE_BYTES);
        else
            memcpy(data + at, strings[row].pointer, strings[row].length);
        at += strings[row].length;
    }
    positions[count] = (uint32_t) at;
    chunk->length = at;
}

static void stage_numerics(DmChunkWriter *writer, const DmVector *vector, uint32_t count)
{
    DmNumeric *staged = (DmNumeric *) writer->staged + writer->staged_count;
    for (uint32_t row = 0; row < count; row++) {
        if (dm_vector_is_null(vector, row)) {
            staged[row] = (DmNumeric){{0, 0}};
        } else if (vector->type.kind == DM_DECIMAL) {
            int64_t decimal = ((const int64_t *) vector->values)[row];
            staged[row] = dm_numeric_from_decimal(decimal, vector->type.scale);
        } else {
            staged[row] = ((const DmNumeric *) vector->values)[row];
            dm_value_keep(DM_NUMERIC, &staged[row], writer->scratch);
        }
    }
}

/* Floats are staged as the integers that have their bits. */
static void stage_integers(DmChunkWriter *writer, const DmVector *vector, uint32_t count)
{
    int64_t *restrict staged = (int64_t *) writer->staged + writer->staged_count;
    const uint8_t *booleans = vector->values;
    const int32_t *narrow = vector->values;
    switch (dm_kind_bytes(writer->type.kind)) {
    case 1:
        for (uint32_t row = 0; row < count; row++)
            staged[row] = booleans[row];
        break;
    case 4:
        for (uint32_t row = 0; row < count; row++)
            staged[row] = narrow[row];
        break;
    default:
        memcpy(staged, vector->values, count * sizeof *staged);
    }
}

static void encode_numerics(DmChunkWriter *writer, uint32_t count, DmBlockRecord *record)
{
    const DmNumeric *numerics = writer->staged;
    DmVector vector = {.type = writer->type,
                       .values = numerics,
                       .nulls = record->null_count > 0 ? writer->nulls : NULL};
    DmVector narrow = dm_vector_narrow(&vector, count, writer->scratch);
    if (narrow.type.kind == DM_DECIMAL) {
        memcpy(writer->staged, narrow.values, count * sizeof(int64_t));
        record->scale = narrow.type.scale;
        dm_encode_integers(&writer->chunk, writer->staged, writer->nulls, count, record);
        return;
    }
    uint32_t positions[DM_BATCH_ROWS + 1];
    for (uint32_t row = 0; row < count; row++) {
        positions[row] = (uint32_t) writer->chunk.length;
        if (!writer->nulls[row])
            dm_numeric_write(&writer->chunk, numerics[row]);
    }
    positions[count] = (uint32_t) writer->chunk.length;
    record->encoding = DM_BLOCK_BYTES;
    record->values_at = dm_encode_list(&writer->chunk, positions, count);
}

static void end_block(DmChunkWriter *writer)
{
    uint32_t count = writer->staged_count;
    DmBlockRecord *record = &writer->blocks[writer->rows / DM_BATCH_ROWS];
    uint16_t null_count = 0;
    for (uint32_t row = 0; row < count; row++)
        null_count += writer->nulls[row];
    *record = (DmBlockRecord){.encoding = DM_BLOCK_NULLS, .null_count = null_count};
    writer->rows += count;
    writer->staged_count = 0;
    if (null_count == count)
        return;

    if (writer->type.kind == DM_STRING) {
        record->encoding = DM_BLOCK_BYTES;
        record->values_at = dm_encode_list(&writer->chunk, writer->staged, count);
    } else if (writer->type.kind == DM_NUMERIC) {
        encode_numerics(writer, count, record);
    } else {
        dm_encode_integers(&writer->chunk, writer->staged, writer->nulls, count, record);
    }
    dm_encode_nulls(&writer->chunk, writer->nulls, count, record);
}

void dm_chunk_writer_add(DmChunkWriter *writer, const DmVector *vector, uint32_t count)
{
    DmKind kind = writer->type.kind;
    assert(writer->staged_count + count <= DM_BATCH_ROWS);
    assert(vector->type.kind == kind || (kind == DM_NUMERIC && vector->type.kind == DM_DECIMAL));
    if (vector->nulls)
        memcpy(writer->nulls + writer->staged_count, vector->nulls, count);
    else
        memset(writer->nulls + writer->staged_count, 0, count);

    if (kind == DM_STRING)
        stage_strings(writer, vector, count);
    else if (kind == DM_NUMERIC)
        stage_numerics(writer, vector, count);
    else
        stage_integers(writer, vector, count);
    /* Strings wait for the end of the chunk, where a dictionary may spare most of the hashing. */
    if (kind != DM_STRING)
        dm_sketch_add(&writer->sketch, vector, count);

    writer->staged_count += count;
    if (writer->staged_count == DM_BATCH_ROWS)
        end_block(writer);
}

static void unpack_nulls(const DmBlock *block, uint8_t *nulls)
{
    for (uint32_t row = 0; block->nulls && row < block->rows; row++)
        nulls[row] = (uint8_t) dm_bitmap_at(block->nulls, row);
}

static void sketch_plain_strings(DmChunkWriter *writer, const DmChunk *plain)
{
    DmString strings[DM_BATCH_ROWS];
    for (uint32_t number = 0; number < dm_block_count(plain->rows); number++) {
        DmBlock block = dm_chunk_block(plain, number);
        if (block.record->encoding == DM_BLOCK_NULLS)
            continue;
        unpack_nulls(&block, writer->nulls);
        dm_strings_from_list(plain->data, block.record->values_at, NULL, block.rows, strings);
        DmVector vector = {
            .type = writer->type, .values = strings, .nulls = block.nulls ? writer->nulls : NULL};
        dm_sketch_add(&writer->sketch, &vector, block.rows);
    }
}

static void sketch_entries(DmChunkWriter *writer, const DmDictionary *dictionary)
{
    for (uint32_t first = 0; first < dictionary->entry_count; first += DM_BATCH_ROWS) {
        DmVector vector = {.type = writer->type, .values = dictionary->entries + first};
        dm_sketch_add(&writer->sketch, &vector,
                      DM_MIN(dictionary->entry_count - first, DM_BATCH_ROWS));
    }
}

static DmChunkTail encode_entries(DmBuffer *chunk, const DmDictionary *dictionary)
{
    uint32_t count = dictionary->entry_count;
    uint32_t *positions = DM_ARRAY(chunk->arena, uint32_t, count + 1);
    for (uint32_t code = 0; code < count; code++) {
        const DmString *entry = &dictionary->entries[code];
        positions[code] = (uint32_t) chunk->length;
        dm_put_bytes(chunk, dm_string_bytes(entry), entry->length);
    }
    positions[count] = (uint32_t) chunk->length;
    return (DmChunkTail){.entry_count = count,
                         .entries_at = dm_encode_list(chunk, positions, count)};
}

/* Replaces the record of each plain block with that of its codes. */
static void encode_codes(DmChunkWriter *writer, const DmChunk *plain, const uint16_t *codes,
                         DmBuffer *chunk)
{
    int64_t *values = writer->staged;
    for (uint32_t number = 0; number < dm_block_count(plain->rows); number++) {
        DmBlock block = dm_chunk_block(plain, number);
        if (block.record->encoding == DM_BLOCK_NULLS)
            continue;
        for (uint32_t row = 0; row < block.rows; row++)
            values[row] = codes[number * DM_BATCH_ROWS + row];
        unpack_nulls(&block, writer->nulls);
        dm_encode_integers(chunk, values, writer->nulls, block.rows, &writer->blocks[number]);
        dm_encode_nulls(chunk, writer->nulls, block.rows, &writer->blocks[number]);
    }
}

/* The chunk is in `coded` unless the result is all zeros. */
static DmChunkTail end_strings(DmChunkWriter *writer, DmBuffer *coded)
{
    memset(dm_buffer_extend(&writer->chunk, DM_STRING_SLACK_BYTES), 0, DM_STRING_SLACK_BYTES);
    writer->chunk.length -= DM_STRING_SLACK_BYTES;
    DmChunk plain = {.type = writer->type,
                     .rows = writer->rows,
                     .data = writer->chunk.data,
                     .bytes = writer->chunk.length,
                     .blocks = writer->blocks};
    DmDictionary dictionary;
    if (!dm_dictionary_build(&plain, &dictionary, writer->scratch)) {
        DmChunkTail tail = {0};
        sketch_plain_strings(writer, &plain);
        dm_code_text(&plain, coded, writer->blocks, &tail, writer->scratch);
        return tail;
    }
    sketch_entries(writer, &dictionary);
    encode_codes(writer, &plain, dictionary.codes, coded);
    return encode_entries(coded, &dictionary);
}

static void note_bounds(const DmChunkWriter *writer, DmChunkRecord *record)
{
    record->min = INT64_MAX;
    record->max = INT64_MIN;
    for (uint32_t number = 0; number < dm_block_count(writer->rows); number++) {
        const DmBlockRecord *block = &writer->blocks[number];
        if (block->encoding != DM_BLOCK_NULLS) {
            record->min = DM_MIN(record->min, block->min);
            record->max = DM_MAX(record->max, block->max);
        }
    }
}

const char *dm_chunk_writer_finish(DmChunkWriter *writer, DmChunkRecord *record)
{
    if (writer->staged_count > 0)
        end_block(writer);
    DmBuffer coded = {.arena = writer->scratch};
    DmChunkTail tail = {0};
    if (writer->type.kind == DM_STRING)
        tail = end_strings(writer, &coded);
    DmBuffer *chunk = tail.entry_count > 0 || tail.symbols_at > 0 ? &coded : &writer->chunk;
    dm_chunk_align(chunk);
    dm_put_bytes(chunk, writer->blocks, dm_block_count(writer->rows) * sizeof(DmBlockRecord));
    dm_put_bytes(chunk, &tail, sizeof tail);

    *record = (DmChunkRecord){.extent.bytes = chunk->length};
    if (dm_kind_has_bounds(writer->type.kind))
        note_bounds(writer, record);
    writer->chunk.length = 0;
    writer->rows = 0;
    return chunk->data;
}
