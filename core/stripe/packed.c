#include "stripe/packed.h"

#define LINE_WORDS (DM_LINE_BYTES / sizeof(uint64_t))

DM_INLINE void pack_lanes(const int64_t *values, uint32_t count, int64_t base, uint32_t width,
                          uint64_t *lines, uint32_t lane_bytes)
{
    uint64_t narrow[DM_BATCH_ROWS];
    uint32_t lane_bits = lane_bytes * 8;
    uint32_t step_count = dm_step_count(count, lane_bytes);
    memset(narrow + (step_count - 1) * LINE_WORDS, 0, DM_LINE_BYTES);
    for (uint32_t row = 0; row < count; row++)
        dm_lane_store(narrow, row, lane_bytes, (uint64_t) values[row] - (uint64_t) base);

    for (uint32_t step = 0; step < step_count; step++) {
        const uint64_t *words = narrow + step * LINE_WORDS;
        uint64_t *line = lines + step * width / lane_bits * LINE_WORDS;
        uint32_t shift = step * width % lane_bits;
        uint64_t fitting = dm_in_each_lane(dm_low_bits(lane_bits - shift), lane_bytes);
        for (size_t word = 0; word < LINE_WORDS; word++)
            line[word] |= (words[word] & fitting) << shift;
        if (shift + width <= lane_bits)
            continue;
        for (size_t word = 0; word < LINE_WORDS; word++)
            line[LINE_WORDS + word] = (words[word] & ~fitting) >> ((lane_bits - shift) % 64);
    }
}

void dm_pack(const int64_t *values, uint32_t count, int64_t base, uint32_t width, void *lines)
{
    if (width == 0 || count == 0)
        return;
    memset(lines, 0, dm_packed_bytes(width, count));
    DM_BY_LANE(width, pack_lanes, values, count, base, width, lines);
}
