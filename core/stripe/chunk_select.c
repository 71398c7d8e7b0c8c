/* Filters a block while it is encoded. Dense selections go through a bitmap of the whole block,
 * which is made in narrow lanes; sparse ones fetch their rows one by one. */
#include "stripe/chunk.h"
#include "stripe/scan_kernels.h"

static uint32_t keep_all(const DmRow *selection, uint32_t count, DmRow *kept)
{
    if (selection && selection != kept)
        memcpy(kept, selection, count * sizeof *kept);
    if (!selection) {
        for (DmRow row = 0; row < (DmRow) count; row++)
            kept[row] = row;
    }
    return count;
}

static uint32_t keep_marked(const DmBlock *block, uint64_t *bitmap, bool keep_nulls,
                            const DmRow *selection, uint32_t count, DmRow *kept)
{
    const uint64_t *nulls = block->nulls;
    for (uint32_t word = 0; nulls && word * 64 < block->rows; word++)
        bitmap[word] = keep_nulls ? bitmap[word] | nulls[word] : bitmap[word] & ~nulls[word];
    return dm_scan_kernels()->keep_marked(bitmap, selection, count, kept);
}

static uint32_t keep_all_but_nulls(const DmBlock *block, const DmRow *selection, uint32_t count,
                                   DmRow *kept)
{
    if (!block->nulls)
        return keep_all(selection, count, kept);
    uint64_t bitmap[DM_BITMAP_WORDS];
    memset(bitmap, 0xff, sizeof bitmap);
    return keep_marked(block, bitmap, false, selection, count, kept);
}

static bool is_sparse(const DmBlock *block, const DmRow *selection, uint32_t count)
{
    return selection &&
           (block->starts ? count < block->rows / 8 : dm_packed_is_sparse(block->packed, count));
}

/* `low` and `high` are distances from the block's minimum, here and in the next. */
static uint32_t select_range_sparse(const DmBlock *block, uint64_t low, uint64_t high,
                                    const DmRow *selection, uint32_t count, DmRow *kept)
{
    uint64_t distances[DM_BATCH_ROWS];
    dm_block_integers(block, selection, count, 0, 8, distances);
    uint32_t kept_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        DmRow row = selection[i];
        bool is_null = block->nulls && dm_bitmap_at(block->nulls, row);
        kept[kept_count] = row;
        kept_count += (distances[i] - low <= high - low) & !is_null;
    }
    return kept_count;
}

static void mark_range(const DmBlock *block, uint64_t low, uint64_t high, uint64_t *bitmap)
{
    _Alignas(DM_LINE_BYTES) uint32_t distances[DM_BATCH_ROWS];
    DmPacked packed = block->packed;
    if (block->starts) {
        dm_block_integers(block, NULL, block->rows, 0, 4, distances);
        packed = (DmPacked){(const char *) distances, 32, block->rows};
    }
    dm_scan_kernels()->match_range(packed, low, high, bitmap);
}

uint32_t dm_chunk_select_range(const DmChunk *chunk, uint32_t block, int64_t low, int64_t high,
                               const DmRow *selection, uint32_t count, DmRow *kept)
{
    assert(dm_kind_has_bounds(chunk->type.kind));
    DmBlock view = dm_chunk_block(chunk, block);
    const DmBlockRecord *record = view.record;
    low = DM_MAX(low, record->min);
    high = DM_MIN(high, record->max);
    if (record->encoding == DM_BLOCK_NULLS || low > high)
        return 0;
    if (count == view.rows)
        selection = NULL;
    if (low == record->min && high == record->max)
        return keep_all_but_nulls(&view, selection, count, kept);

    uint64_t low_distance = (uint64_t) low - (uint64_t) record->min;
    uint64_t high_distance = (uint64_t) high - (uint64_t) record->min;
    if (is_sparse(&view, selection, count))
        return select_range_sparse(&view, low_distance, high_distance, selection, count, kept);
    uint64_t bitmap[DM_BITMAP_WORDS];
    mark_range(&view, low_distance, high_distance, bitmap);
    return keep_marked(&view, bitmap, false, selection, count, kept);
}

/* `wanted` starts at the block's least code, here and in the next. */
static uint32_t select_codes_singly(const DmBlock *block, const uint8_t *wanted, bool keep_nulls,
                                    const DmRow *selection, uint32_t count, DmRow *kept)
{
    uint32_t last = (uint32_t) (block->record->max - block->record->min);
    const uint64_t *nulls = block->nulls;
    uint32_t distances[DM_BATCH_ROWS];
    dm_block_integers(block, selection, count, 0, 4, distances);
    uint32_t kept_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        DmRow row = selection ? selection[i] : (DmRow) i;
        bool is_wanted = wanted[DM_MIN(distances[i], last)];
        kept[kept_count] = row;
        kept_count += nulls && dm_bitmap_at(nulls, row) ? keep_nulls : is_wanted;
    }
    return kept_count;
}

static void mark_codes(const DmBlock *block, const uint8_t *wanted, uint64_t *bitmap)
{
    if (block->packed.width == 0) {
        memset(bitmap, wanted[0] ? 0xff : 0, DM_BITMAP_WORDS * sizeof *bitmap);
        return;
    }
    uint32_t last = (uint32_t) (block->record->max - block->record->min);
    DmByteSet set = {{0}};
    for (uint32_t code = 0; code <= last; code++) {
        if (wanted[code])
            set.bits[dm_byte_set_slot((uint8_t) code)] |= dm_byte_set_bit((uint8_t) code);
    }
    dm_scan_kernels()->match_set(block->packed, &set, bitmap);
}

uint32_t dm_chunk_select_codes(const DmChunk *chunk, uint32_t block, const uint8_t *wanted,
                               bool keep_nulls, const DmRow *selection, uint32_t count, DmRow *kept)
{
    assert(chunk->entry_count > 0);
    DmBlock view = dm_chunk_block(chunk, block);
    if (count == view.rows)
        selection = NULL;
    if (view.record->encoding == DM_BLOCK_NULLS)
        return keep_nulls ? keep_all(selection, count, kept) : 0;
    wanted += view.record->min;
    if (view.starts || view.packed.width > 8 || is_sparse(&view, selection, count))
        return select_codes_singly(&view, wanted, keep_nulls, selection, count, kept);
    uint64_t bitmap[DM_BITMAP_WORDS];
    mark_codes(&view, wanted, bitmap);
    return keep_marked(&view, bitmap, keep_nulls, selection, count, kept);
}

uint32_t dm_select_unset(const uint64_t *bitmap, uint32_t first, uint32_t block_rows,
                         const DmRow *selection, uint32_t count, DmRow *kept)
{
    uint64_t unset[DM_BATCH_ROWS / 64] = {0};
    uint64_t any_set = 0;
    const uint64_t *words = bitmap + first / 64;
    for (uint32_t word = 0; word * 64 < block_rows; word++) {
        uint64_t bits =
            (uint64_t) (((DmUint128) words[word + 1] << 64 | words[word]) >> first % 64);
        unset[word] = ~bits;
        any_set |= bits;
    }
    if (!any_set)
        return keep_all(selection, count, kept);
    return dm_scan_kernels()->keep_marked(unset, selection, count, kept);
}
