/* packed.h: up to DM_BATCH_ROWS unsigned integers of `width` bits each.
 *
 * The bits lie in lines of 64 bytes. A line is cut into lanes of 1, 2, 4 or 8 bytes: the smallest
 * that hold a value. Values are dealt to the lanes in turn, and each lane is a stream of bits that
 * goes on in the same lane of the next line. So one shift of a line or two yields a *step*: 64
 * bytes of consecutive values, still narrow. Values that fill their lanes are a plain array. */
#ifndef DM_PACKED_H
#define DM_PACKED_H

#include "stripe/format.h"

typedef struct {
    const char *lines;
    uint32_t width; /* 0 to 64 */
    uint32_t count;
} DmPacked;

static inline uint32_t dm_lane_bytes(uint32_t width)
{
    return width <= 8 ? 1 : width <= 16 ? 2 : width <= 32 ? 4 : 8;
}

static inline uint32_t dm_step_count(uint32_t count, uint32_t lane_bytes)
{
    return (count * lane_bytes + DM_LINE_BYTES - 1) / DM_LINE_BYTES;
}

static inline size_t dm_packed_bytes(uint32_t width, uint32_t count)
{
    uint32_t lane_bytes = dm_lane_bytes(width);
    uint32_t lane_bits = lane_bytes * 8;
    uint32_t stream_bits = dm_step_count(count, lane_bytes) * width;
    return (size_t) ((stream_bits + lane_bits - 1) / lane_bits) * DM_LINE_BYTES;
}

/* `bits` is 1 to 64. */
DM_INLINE uint64_t dm_low_bits(uint32_t bits)
{
    return UINT64_MAX >> ((64 - bits) % 64);
}

/* A word with `value` in each of its lanes. */
DM_INLINE uint64_t dm_in_each_lane(uint64_t value, uint32_t lane_bytes)
{
    return value * (UINT64_MAX / dm_low_bits(lane_bytes * 8));
}

DM_INLINE uint64_t dm_lane_load(const void *lanes, size_t index, uint32_t lane_bytes)
{
    return lane_bytes == 1   ? ((const uint8_t *) lanes)[index]
           : lane_bytes == 2 ? ((const uint16_t *) lanes)[index]
           : lane_bytes == 4 ? ((const uint32_t *) lanes)[index]
                             : ((const uint64_t *) lanes)[index];
}

DM_INLINE void dm_lane_store(void *lanes, size_t index, uint32_t lane_bytes, uint64_t value)
{
    if (lane_bytes == 1)
        ((uint8_t *) lanes)[index] = (uint8_t) value;
    else if (lane_bytes == 2)
        ((uint16_t *) lanes)[index] = (uint16_t) value;
    else if (lane_bytes == 4)
        ((uint32_t *) lanes)[index] = (uint32_t) value;
    else
        ((uint64_t *) lanes)[index] = value;
}

/* One value. The width is not 0. */
DM_INLINE uint64_t dm_packed_at(DmPacked packed, uint32_t index, uint32_t lane_bytes)
{
    uint32_t lanes = DM_LINE_BYTES / lane_bytes;
    uint32_t lane_bits = lane_bytes * 8;
    uint32_t lane = index % lanes;
    uint32_t first_bit = index / lanes * packed.width;
    uint32_t last_bit = first_bit + packed.width - 1;
    uint32_t shift = first_bit % lane_bits;
    uint64_t low = dm_lane_load(packed.lines, first_bit / lane_bits * lanes + lane, lane_bytes);
    uint64_t high = dm_lane_load(packed.lines, last_bit / lane_bits * lanes + lane, lane_bytes);
    uint64_t joined = lane_bytes < 8 ? (low | high << (lane_bits % 64)) >> shift
                                     : low >> shift | high << 1 << (63 - shift);
    return joined & dm_low_bits(packed.width);
}

/* Runs call(arguments..., lane bytes) with a constant there, so that each size gets its own loop.
 */
#define DM_BY_LANE(width, call, ...)                                                               \
    ((width) <= 8    ? call(__VA_ARGS__, 1)                                                        \
     : (width) <= 16 ? call(__VA_ARGS__, 2)                                                        \
     : (width) <= 32 ? call(__VA_ARGS__, 4)                                                        \
                     : call(__VA_ARGS__, 8))

/* Packs each value's distance from `base` into dm_packed_bytes() bytes, aligned to 8. */
void dm_pack(const int64_t *values, uint32_t count, int64_t base, uint32_t width, void *lines);

#endif
