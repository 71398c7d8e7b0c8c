/* Turns the selected rows of a block into a vector. */
#include "stripe/chunk.h"
#include "stripe/coded_text.h"
#include "stripe/scan_kernels.h"
#include "vector/numeric.h"
#include "vector/padded_string.h"

static void repeat_integer(int64_t value, uint32_t count, uint32_t value_bytes, void *values)
{
    if (value_bytes == 4) {
        for (uint32_t row = 0; row < count; row++)
            dm_lane_store(values, row, 4, (uint64_t) value);
    } else {
        for (uint32_t row = 0; row < count; row++)
            dm_lane_store(values, row, 8, (uint64_t) value);
    }
}

static void unpack_runs(const DmBlock *block, int64_t base, uint32_t value_bytes, void *values)
{
    const DmScanKernels *kernels = dm_scan_kernels();
    uint32_t run_values[DM_BATCH_ROWS + 16];
    _Alignas(DM_LINE_BYTES) uint32_t distances[DM_BATCH_ROWS];
    if (value_bytes == 4) {
        kernels->unpack(block->packed, base, 4, run_values);
        kernels->expand_runs(run_values, block->starts, block->rows, values);
        return;
    }
    kernels->unpack(block->packed, 0, 4, run_values);
    kernels->expand_runs(run_values, block->starts, block->rows, distances);
    kernels->unpack((DmPacked){(const char *) distances, 32, block->rows}, base, 8, values);
}

static void gather_runs(const DmBlock *block, const DmRow *selection, uint32_t count, int64_t base,
                        uint32_t value_bytes, void *values)
{
    const DmScanKernels *kernels = dm_scan_kernels();
    if (count > block->rows / 4) {
        _Alignas(DM_LINE_BYTES) uint32_t distances[DM_BATCH_ROWS];
        unpack_runs(block, 0, 4, distances);
        kernels->gather((DmPacked){(const char *) distances, 32, block->rows}, selection, count,
                        base, value_bytes, values);
        return;
    }
    DmRow runs[DM_BATCH_ROWS];
    kernels->find_runs(block->starts, selection, count, runs);
    kernels->gather(block->packed, runs, count, base, value_bytes, values);
}

void dm_block_integers(const DmBlock *block, const DmRow *selection, uint32_t count, int64_t base,
                       uint32_t value_bytes, void *values)
{
    bool all = count == block->rows;
    if (block->packed.width == 0)
        repeat_integer(base, count, value_bytes, values);
    else if (block->starts && all)
        unpack_runs(block, base, value_bytes, values);
    else if (block->starts)
        gather_runs(block, selection, count, base, value_bytes, values);
    else if (all)
        dm_scan_kernels()->unpack(block->packed, base, value_bytes, values);
    else
        dm_scan_kernels()->gather(block->packed, selection, count, base, value_bytes, values);
}

void dm_strings_from_list(const char *data, uint32_t list_at, const DmRow *selection,
                          uint32_t count, DmString *restrict strings)
{
    const uint32_t *positions = (const uint32_t *) (data + list_at);
    for (size_t i = 0; i < count; i++) {
        size_t row = selection ? selection[i] : i;
        strings[i] = dm_padded_string(data + positions[row], positions[row + 1] - positions[row]);
    }
}

/* What the decoders of one call share. */
typedef struct {
    const DmChunk *chunk;
    DmBlock block;
    const DmRow *selection;
    uint32_t count;
    DmArena *scratch;
} Request;

static void *allocate_lines(DmArena *arena, uint32_t count, uint32_t value_bytes)
{
    char *memory = dm_alloc(arena, dm_align(count, 64) * value_bytes + DM_LINE_BYTES);
    return memory + -(uintptr_t) memory % DM_LINE_BYTES;
}

static const uint8_t *decode_nulls(const Request *request)
{
    const uint64_t *bitmap = request->block.nulls;
    uint32_t count = request->count;
    if (!bitmap)
        return NULL;
    uint8_t *nulls = dm_alloc(request->scratch, dm_align(count, 8));
    if (request->selection) {
        uint8_t any = 0;
        for (uint32_t i = 0; i < count; i++) {
            nulls[i] = (uint8_t) dm_bitmap_at(bitmap, request->selection[i]);
            any |= nulls[i];
        }
        return any ? nulls : NULL;
    }
    for (uint32_t row = 0; row < count; row += 8) {
        /* Byte i keeps bit i, and the addition carries it to the top of that byte. */
        uint64_t copies = dm_in_each_lane(((const uint8_t *) bitmap)[row / 8], 1);
        uint64_t carried = (copies & UINT64_C(0x8040201008040201)) + dm_in_each_lane(0x7f, 1);
        dm_lane_store(nulls, row / 8, 8, carried >> 7 & dm_in_each_lane(1, 1));
    }
    return nulls;
}

static const void *decode_integers(const Request *request, uint32_t value_bytes)
{
    void *values = allocate_lines(request->scratch, request->count, value_bytes);
    dm_block_integers(&request->block, request->selection, request->count,
                      request->block.record->min, value_bytes, values);
    return values;
}

static const uint8_t *decode_booleans(const Request *request)
{
    uint32_t count = request->count;
    uint32_t wide[DM_BATCH_ROWS];
    uint8_t *values = dm_alloc(request->scratch, count);
    dm_block_integers(&request->block, request->selection, count, request->block.record->min, 4,
                      wide);
    for (uint32_t row = 0; row < count; row++)
        values[row] = (uint8_t) wide[row];
    return values;
}

static void decode_entries(const Request *request, DmVector *vector)
{
    const DmChunk *chunk = request->chunk;
    const DmString *entries = chunk->entries;
    uint32_t count = request->count;
    uint16_t last_code = (uint16_t) (chunk->entry_count - 1);
    uint32_t wide[DM_BATCH_ROWS];
    uint16_t *codes = DM_ARRAY(request->scratch, uint16_t, count);
    DmString *strings = DM_ARRAY(request->scratch, DmString, count);
    dm_block_integers(&request->block, request->selection, count, request->block.record->min, 4,
                      wide);
    for (uint32_t row = 0; row < count; row++)
        codes[row] = DM_MIN((uint16_t) wide[row], last_code);
#pragma GCC unroll 4
    for (uint32_t row = 0; row < count; row++)
        strings[row] = entries[codes[row]];
    vector->values = strings;
    if (!vector->nulls) {
        vector->codes = codes;
        vector->code_count = chunk->entry_count;
        vector->dictionary_id = chunk->dictionary_id;
    }
}

static const DmString *decode_strings(const Request *request)
{
    DmString *strings = DM_ARRAY(request->scratch, DmString, request->count);
    dm_strings_from_list(request->chunk->data, request->block.record->values_at, request->selection,
                         request->count, strings);
    return strings;
}

static const DmNumeric *decode_numerics(const Request *request)
{
    const char *data = request->chunk->data;
    const uint32_t *positions = (const uint32_t *) (data + request->block.record->values_at);
    const char *subject = dm_format(request->scratch, "stripe file \"%s\"", request->chunk->path);
    DmNumeric *values = DM_NEW_ARRAY(request->scratch, DmNumeric, request->count);
    for (uint32_t i = 0; i < request->count; i++) {
        uint32_t row = request->selection ? request->selection[i] : i;
        DmReader reader = {data + positions[row], positions[row + 1] - positions[row], subject};
        if (reader.left_bytes > 0)
            values[i] = dm_numeric_read(&reader, request->scratch);
    }
    return values;
}

DmVector dm_chunk_decode(const DmChunk *chunk, uint32_t block, const DmRow *selection,
                         uint32_t count, DmArena *scratch)
{
    Request request = {chunk, dm_chunk_block(chunk, block), selection, count, scratch};
    const DmBlockRecord *record = request.block.record;
    assert(selection || count == request.block.rows);
    if (record->encoding == DM_BLOCK_NULLS)
        return dm_vector_repeat(chunk->type, NULL, count, scratch);

    DmKind kind = chunk->type.kind;
    DmVector vector = {.type = chunk->type, .nulls = decode_nulls(&request)};
    if (record->encoding == DM_BLOCK_BYTES && kind == DM_STRING) {
        vector.values = decode_strings(&request);
    } else if (record->encoding == DM_BLOCK_BYTES) {
        vector.values = decode_numerics(&request);
    } else if (record->encoding == DM_BLOCK_SYMBOLS) {
        vector.values = dm_expand_text(chunk, &request.block, selection, count, scratch);
    } else if (kind == DM_STRING) {
        decode_entries(&request, &vector);
    } else if (kind == DM_BOOL) {
        vector.values = decode_booleans(&request);
    } else {
        if (kind == DM_NUMERIC)
            vector.type = (DmType){.kind = DM_DECIMAL, .scale = (uint8_t) record->scale};
        vector.values = decode_integers(&request, dm_kind_bytes(vector.type.kind));
    }
    return vector;
}
