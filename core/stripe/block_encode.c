#include "stripe/block_encode.h"

#include "stripe/packed.h"

uint32_t dm_chunk_align(DmBuffer *chunk)
{
    size_t padding_bytes = -chunk->length % DM_LINE_BYTES;
    memset(dm_buffer_extend(chunk, padding_bytes), 0, padding_bytes);
    return (uint32_t) chunk->length;
}

uint32_t dm_encode_list(DmBuffer *chunk, const uint32_t *positions, uint32_t count)
{
    uint32_t at = dm_chunk_align(chunk);
    dm_put_bytes(chunk, positions, (count + 1) * sizeof *positions);
    return at;
}

void dm_encode_nulls(DmBuffer *chunk, const uint8_t *nulls, uint32_t count, DmBlockRecord *record)
{
    if (record->null_count == 0)
        return;
    uint64_t bitmap[DM_BITMAP_WORDS] = {0};
    for (uint32_t row = 0; row < count; row++)
        bitmap[row / 64] |= (uint64_t) nulls[row] << (row % 64);
    record->nulls_at = dm_chunk_align(chunk);
    dm_put_bytes(chunk, bitmap, dm_bitmap_bytes(count));
}

/* Invariant 6. */
static void fill_nulls(int64_t *values, const uint8_t *nulls, uint32_t count)
{
    uint32_t first = 0;
    while (nulls[first])
        first++;
    int64_t neighbour = values[first];
    for (uint32_t row = 0; row < count; row++) {
        neighbour = nulls[row] ? neighbour : values[row];
        values[row] = neighbour;
    }
}

/* Sets the record's bounds, and returns the number of runs. */
static uint32_t survey(const int64_t *values, uint32_t count, DmBlockRecord *record)
{
    int64_t min = values[0];
    int64_t max = values[0];
    uint32_t run_count = 1;
    for (uint32_t row = 1; row < count; row++) {
        min = DM_MIN(min, values[row]);
        max = DM_MAX(max, values[row]);
        run_count += values[row] != values[row - 1];
    }
    record->min = min;
    record->max = max;
    return run_count;
}

/* Runs cost a pass more to decode, so they must halve the block and save four bits a row. */
static bool runs_pay(uint32_t width, uint32_t count, uint32_t run_count)
{
    size_t packed_bytes = dm_packed_bytes(width, count);
    size_t run_bytes = dm_bitmap_bytes(count) + dm_packed_bytes(width, run_count);
    return width <= DM_RUNS_MAX_WIDTH && 2 * run_bytes <= packed_bytes &&
           run_bytes + count / 2 <= packed_bytes;
}

/* Leaves a value per run at the front of `values`. */
static void encode_run_starts(DmBuffer *chunk, int64_t *values, uint32_t count)
{
    uint64_t starts[DM_BITMAP_WORDS] = {1};
    int64_t previous = values[0];
    uint32_t run = 0;
    for (uint32_t row = 1; row < count; row++) {
        bool is_start = values[row] != previous;
        previous = values[row];
        starts[row / 64] |= (uint64_t) is_start << (row % 64);
        run += is_start;
        values[run] = previous;
    }
    dm_put_bytes(chunk, starts, dm_bitmap_bytes(count));
}

void dm_encode_integers(DmBuffer *chunk, int64_t *values, const uint8_t *nulls, uint32_t count,
                        DmBlockRecord *record)
{
    if (record->null_count > 0)
        fill_nulls(values, nulls, count);
    uint32_t run_count = survey(values, count, record);
    uint32_t width = dm_block_width(record);
    record->values_at = dm_chunk_align(chunk);
    record->encoding = DM_BLOCK_PACKED;
    if (runs_pay(width, count, run_count)) {
        record->encoding = DM_BLOCK_RUNS;
        record->run_count = (uint16_t) run_count;
        encode_run_starts(chunk, values, count);
        count = run_count;
    }
    dm_pack(values, count, record->min, width,
            dm_buffer_extend(chunk, dm_packed_bytes(width, count)));
}
