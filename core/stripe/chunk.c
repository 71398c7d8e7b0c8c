/* Checks a chunk once, so that decoding and filtering can trust it (invariant 4). */
#include "stripe/chunk.h"

#include <stdatomic.h>

#include "stripe/scan_kernels.h"

static _Atomic uint64_t last_dictionary_id;

static void require(const DmChunk *chunk, bool condition)
{
    if (!condition)
        dm_stripe_refuse(chunk->path, "a chunk is not valid");
}

static void check_part(const DmChunk *chunk, size_t at, size_t bytes)
{
    require(chunk, at % DM_LINE_BYTES == 0 && at + bytes <= chunk->bytes);
}

static void check_list(const DmChunk *chunk, size_t at, uint32_t count)
{
    check_part(chunk, at, ((size_t) count + 1) * sizeof(uint32_t));
    const uint32_t *positions = (const uint32_t *) (chunk->data + at);
    uint32_t descents = 0;
    for (size_t i = 0; i < count; i++)
        descents |= positions[i] > positions[i + 1];
    require(chunk, descents == 0 && positions[count] <= chunk->bytes);
}

/* Bounds the width too, which is why 4 bytes hold any value of a narrow kind. */
static bool bounds_fit_kind(const DmChunk *chunk, const DmBlockRecord *block)
{
    switch (chunk->type.kind) {
    case DM_BOOL:
        return block->min >= 0 && block->max <= 1;
    case DM_INT32:
    case DM_FLOAT32:
        return block->min >= INT32_MIN && block->max <= INT32_MAX;
    case DM_STRING:
        return block->min >= 0 && block->max < chunk->entry_count;
    default:
        return true;
    }
}

static void check_runs(const DmChunk *chunk, const DmBlockRecord *block, uint32_t rows)
{
    uint32_t width = dm_block_width(block);
    require(chunk, width > 0 && width <= DM_RUNS_MAX_WIDTH && block->run_count <= rows);
    check_part(chunk, block->values_at,
               dm_bitmap_bytes(rows) + dm_packed_bytes(width, block->run_count));
    const uint64_t *starts = (const uint64_t *) (chunk->data + block->values_at);
    DmRow last_row = (DmRow) (rows - 1);
    DmRow last_run;
    dm_scan_kernels()->find_runs(starts, &last_row, 1, &last_run);
    require(chunk, dm_bitmap_at(starts, 0) && last_run + 1 == block->run_count);
}

static void check_block(const DmChunk *chunk, const DmBlockRecord *block, uint32_t rows)
{
    if (block->encoding == DM_BLOCK_NULLS) {
        require(chunk, block->null_count == rows);
        return;
    }
    require(chunk, block->null_count < rows && block->scale <= DM_DECIMAL_MAX_SCALE);
    if (block->null_count > 0)
        check_part(chunk, block->nulls_at, dm_bitmap_bytes(rows));
    if (block->encoding == DM_BLOCK_BYTES) {
        require(chunk, chunk->type.kind == DM_NUMERIC ||
                           (chunk->type.kind == DM_STRING && chunk->entry_count == 0));
        check_list(chunk, block->values_at, rows);
        return;
    }
    if (block->encoding == DM_BLOCK_SYMBOLS) {
        require(chunk, chunk->symbols && 0 <= block->min && block->min <= block->max &&
                           block->max <= INT32_MAX);
        check_list(chunk, dm_stretches_at(block, rows), dm_stretch_count(rows));
        return;
    }
    require(chunk, block->min <= block->max && bounds_fit_kind(chunk, block));
    if (block->encoding == DM_BLOCK_RUNS) {
        check_runs(chunk, block, rows);
        return;
    }
    require(chunk, block->encoding == DM_BLOCK_PACKED);
    check_part(chunk, block->values_at, dm_packed_bytes(dm_block_width(block), rows));
}

static void open_dictionary(DmChunk *chunk, const DmChunkTail *tail, DmArena *arena)
{
    require(chunk, chunk->type.kind == DM_STRING && tail->entry_count <= chunk->rows);
    check_list(chunk, tail->entries_at, tail->entry_count);
    DmString *entries = DM_ARRAY(arena, DmString, tail->entry_count);
    dm_strings_from_list(chunk->data, tail->entries_at, NULL, tail->entry_count, entries);
    chunk->entries = entries;
    chunk->entry_count = tail->entry_count;
    chunk->dictionary_id = atomic_fetch_add(&last_dictionary_id, 1) + 1;
}

static void open_symbols(DmChunk *chunk, const DmChunkTail *tail)
{
    require(chunk, chunk->type.kind == DM_STRING && tail->entry_count == 0);
    check_part(chunk, tail->symbols_at, sizeof(DmSymbols));
    chunk->symbols = (const DmSymbols *) (chunk->data + tail->symbols_at);
    uint8_t longest = 0;
    for (size_t code = 0; code < DM_SYMBOL_COUNT; code++)
        longest = DM_MAX(longest, chunk->symbols->lengths[code]);
    require(chunk, longest <= DM_SYMBOL_BYTES);
}

void dm_chunk_open(DmChunk *chunk, DmArena *arena)
{
    uint32_t block_count = dm_block_count(chunk->rows);
    size_t records_bytes = block_count * sizeof(DmBlockRecord) + sizeof(DmChunkTail);
    require(chunk, chunk->bytes >= records_bytes);
    check_part(chunk, chunk->bytes - records_bytes, records_bytes);
    chunk->blocks = (const DmBlockRecord *) (chunk->data + chunk->bytes - records_bytes);

    const DmChunkTail *tail = (const DmChunkTail *) (chunk->blocks + block_count);
    if (tail->entry_count > 0)
        open_dictionary(chunk, tail, arena);
    if (tail->symbols_at > 0)
        open_symbols(chunk, tail);
    for (uint32_t block = 0; block < block_count; block++)
        check_block(chunk, &chunk->blocks[block], dm_block_rows(chunk->rows, block));
}

DmBlock dm_chunk_block(const DmChunk *chunk, uint32_t block)
{
    assert(block < dm_block_count(chunk->rows));
    const DmBlockRecord *record = &chunk->blocks[block];
    DmBlock view = {.record = record, .rows = dm_block_rows(chunk->rows, block)};
    if (record->encoding == DM_BLOCK_NULLS)
        return view;
    if (record->null_count > 0)
        view.nulls = (const uint64_t *) (chunk->data + record->nulls_at);
    view.packed = (DmPacked){chunk->data + record->values_at, dm_block_width(record), view.rows};
    if (record->encoding == DM_BLOCK_RUNS) {
        view.starts = (const uint64_t *) view.packed.lines;
        view.packed.lines += dm_bitmap_bytes(view.rows);
        view.packed.count = record->run_count;
    }
    return view;
}

bool dm_chunk_has_nulls(const DmChunk *chunk, uint32_t block)
{
    return chunk->blocks[block].null_count > 0;
}

const DmString *dm_chunk_dictionary(const DmChunk *chunk, uint32_t *entry_count)
{
    *entry_count = chunk->entry_count;
    return chunk->entries;
}
