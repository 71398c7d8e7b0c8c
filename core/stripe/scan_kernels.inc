/* scan_kernels.inc: the body of a DmScanKernels named KERNELS. The including file defines Wide, a
 * vector of uint64_t that divides a line, and these, whose sizes are always constants:
 *
 *   Wide widen(lanes, lane_bytes, value_bytes)     loads as many lanes as make a Wide of values
 *   uint64_t within(values, low, span, lane_bytes) a bit per lane: value - low <= span, unsigned
 *   uint64_t in_set(values, set)                   a bit per byte
 *   void pick_eight(from, positions, to)           to[i] = from[positions[i]], all below 8 */
#define XXH_INLINE_ALL
#include <xxhash.h>

#define LINE_PARTS (DM_LINE_BYTES / sizeof(Wide))

typedef uint32_t Wide32 __attribute__((vector_size(sizeof(Wide))));
typedef DmRow EightRows __attribute__((vector_size(8 * sizeof(DmRow))));

static uint64_t checksum(const void *data, size_t bytes)
{
    return XXH3_64bits(data, bytes);
}

DM_INLINE Wide spread(uint64_t value, uint32_t lane_bytes)
{
    return (Wide){0} + dm_in_each_lane(value, lane_bytes);
}

/* Shifts whole words, since not every lane size has a shift, and masks what crosses lanes. */
DM_INLINE Wide load_step(DmPacked packed, uint32_t step, size_t part, uint32_t lane_bytes)
{
    uint32_t lane_bits = lane_bytes * 8;
    uint32_t first_bit = step * packed.width;
    uint32_t last_bit = first_bit + packed.width - 1;
    uint32_t shift = first_bit % lane_bits;
    const char *lines = packed.lines + part * sizeof(Wide);
    Wide low;
    Wide high;
    memcpy(&low, lines + (size_t) (first_bit / lane_bits) * DM_LINE_BYTES, sizeof low);
    memcpy(&high, lines + (size_t) (last_bit / lane_bits) * DM_LINE_BYTES, sizeof high);
    Wide from_low = spread(dm_low_bits(lane_bits) >> shift, lane_bytes);
    Wide joined = (low >> shift & from_low) | (high << ((lane_bits - shift) % 64) & ~from_low);
    return joined & spread(dm_low_bits(packed.width), lane_bytes);
}

/* The values as a plain array of lanes, in `room` unless they are one already. */
DM_INLINE const char *unpack_narrow(DmPacked packed, Wide *room, uint32_t lane_bytes)
{
    if (packed.width == lane_bytes * 8)
        return packed.lines;
    uint32_t step_count = dm_step_count(packed.count, lane_bytes);
    for (uint32_t step = 0; step < step_count; step++) {
        for (size_t part = 0; part < LINE_PARTS; part++)
            room[step * LINE_PARTS + part] = load_step(packed, step, part, lane_bytes);
    }
    return (const char *) room;
}

DM_INLINE void unpack_lanes(DmPacked packed, int64_t base, uint32_t value_bytes, char *values,
                            Wide *room, uint32_t lane_bytes)
{
    const char *lanes = unpack_narrow(packed, room, lane_bytes);
    if (lane_bytes == 8 || value_bytes == 8) {
#pragma GCC unroll 4
        for (size_t row = 0; row < packed.count; row += sizeof(Wide) / 8) {
            Wide sums = widen(lanes + row * lane_bytes, lane_bytes, 8) + (uint64_t) base;
            memcpy(values + row * 8, &sums, sizeof sums);
        }
        return;
    }
#pragma GCC unroll 4
    for (size_t row = 0; row < packed.count; row += sizeof(Wide) / 4) {
        Wide32 sums = (Wide32) widen(lanes + row * lane_bytes, lane_bytes, 4) + (uint32_t) base;
        memcpy(values + row * 4, &sums, sizeof sums);
    }
}

static void unpack(DmPacked packed, int64_t base, uint32_t value_bytes, void *values)
{
    Wide room[DM_BATCH_ROWS * sizeof(uint64_t) / sizeof(Wide)];
    DM_BY_LANE(packed.width, unpack_lanes, packed, base, value_bytes, values, room);
}

DM_INLINE void gather_lanes(DmPacked packed, const DmRow *rows, uint32_t count, uint64_t base,
                            uint32_t value_bytes, void *restrict values, Wide *room,
                            uint32_t lane_bytes)
{
    if (packed.width != lane_bytes * 8 && dm_packed_is_sparse(packed, count)) {
        for (uint32_t i = 0; i < count; i++)
            dm_lane_store(values, i, value_bytes, base + dm_packed_at(packed, rows[i], lane_bytes));
        return;
    }
    const char *lanes = unpack_narrow(packed, room, lane_bytes);
#pragma GCC unroll 4
    for (uint32_t i = 0; i < count; i++)
        dm_lane_store(values, i, value_bytes, base + dm_lane_load(lanes, rows[i], lane_bytes));
}

static void gather(DmPacked packed, const DmRow *rows, uint32_t count, int64_t base,
                   uint32_t value_bytes, void *values)
{
    Wide room[DM_BATCH_ROWS * sizeof(uint64_t) / sizeof(Wide)];
    if (value_bytes == 4)
        DM_BY_LANE(packed.width, gather_lanes, packed, rows, count, base, 4, values, room);
    else
        DM_BY_LANE(packed.width, gather_lanes, packed, rows, count, base, 8, values, room);
}

DM_INLINE void match_range_lanes(DmPacked packed, uint64_t low, uint64_t high,
                                 uint64_t *restrict bitmap, uint32_t lane_bytes)
{
    Wide lows = spread(low, lane_bytes);
    Wide spans = spread(high - low, lane_bytes);
    uint32_t step_count = dm_step_count(packed.count, lane_bytes);
    for (uint32_t step = 0; step < step_count; step++) {
        uint64_t marks = 0;
        for (size_t part = 0; part < LINE_PARTS; part++) {
            Wide values = load_step(packed, step, part, lane_bytes);
            marks |= within(values, lows, spans, lane_bytes) << (part * sizeof(Wide) / lane_bytes);
        }
        dm_lane_store(bitmap, step, 8 / lane_bytes, marks);
    }
}

static void match_range(DmPacked packed, uint64_t low, uint64_t high, uint64_t *bitmap)
{
    bitmap[(packed.count - 1) / 64] = 0;
    DM_BY_LANE(packed.width, match_range_lanes, packed, low, high, bitmap);
}

static void match_set(DmPacked packed, const DmByteSet *set, uint64_t *restrict bitmap)
{
    uint32_t step_count = dm_step_count(packed.count, 1);
    for (uint32_t step = 0; step < step_count; step++) {
        uint64_t marks = 0;
        for (size_t part = 0; part < LINE_PARTS; part++)
            marks |= in_set(load_step(packed, step, part, 1), set) << (part * sizeof(Wide));
        bitmap[step] = marks;
    }
}

static void expand_runs(const uint32_t *run_values, const uint64_t *starts, uint32_t count,
                        uint32_t *restrict values)
{
    size_t started = 0;
    for (uint32_t row = 0; row < count; row += 8) {
        uint8_t marks = ((const uint8_t *) starts)[row / 8];
        pick_eight(run_values + (started + (marks & 1) - 1), dm_bit_ranks[marks], values + row);
        started += dm_bit_counts[marks];
    }
}

static void find_runs(const uint64_t *starts, const DmRow *rows, uint32_t count,
                      DmRow *restrict runs)
{
    uint32_t started_before[DM_BITMAP_WORDS] = {0};
    uint32_t last_word = count > 0 ? rows[count - 1] / 64 : 0;
    for (uint32_t word = 0; word < last_word; word++)
        started_before[word + 1] = started_before[word] + __builtin_popcountll(starts[word]);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t up_to_row = starts[rows[i] / 64] << (63 - rows[i] % 64);
        runs[i] = (DmRow) (started_before[rows[i] / 64] + __builtin_popcountll(up_to_row) - 1);
    }
}

/* Stores eight rows at a time. No more rows are kept than are passed, so the store has room. */
static uint32_t list_marked(const uint64_t *bitmap, uint32_t count, DmRow *restrict kept)
{
    size_t kept_count = 0;
    for (uint32_t first = 0; first < count; first += 64) {
        uint64_t marks = bitmap[first / 64] & dm_low_bits(DM_MIN(count - first, 64));
        if (marks == 0)
            continue;
        EightRows base = (EightRows){0} + (DmRow) first;
#pragma GCC unroll 8
        for (int byte = 0; byte < 8; byte++, marks >>= 8, base += 8) {
            EightRows rows;
            memcpy(&rows, dm_bit_positions[marks & 0xff], sizeof rows);
            rows += base;
            memcpy(kept + kept_count, &rows, sizeof rows);
            kept_count += dm_bit_counts[marks & 0xff];
        }
    }
    return (uint32_t) kept_count;
}

static uint32_t keep_marked(const uint64_t *bitmap, const DmRow *selection, uint32_t count,
                            DmRow *kept)
{
    if (!selection)
        return list_marked(bitmap, count, kept);
    size_t kept_count = 0;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < count; i++) {
        DmRow row = selection[i];
        kept[kept_count] = row;
        kept_count += dm_bitmap_at(bitmap, row);
    }
    return (uint32_t) kept_count;
}

const DmScanKernels KERNELS = {
    .checksum = checksum,
    .unpack = unpack,
    .gather = gather,
    .match_range = match_range,
    .match_set = match_set,
    .expand_runs = expand_runs,
    .find_runs = find_runs,
    .keep_marked = keep_marked,
};
