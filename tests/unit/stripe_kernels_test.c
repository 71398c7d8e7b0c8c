/* Each form of each scan kernel against a loop over single values. */
#include "check.h"
#include "cpu_levels.h"
#include "stripe/scan_kernels.h"

static uint64_t seed = 1;
static uint64_t distances[DM_BATCH_ROWS];

static uint32_t pick_rows(uint32_t count, uint32_t odds, DmRow *rows)
{
    uint32_t picked = 0;
    for (uint32_t row = 0; row < count; row++) {
        if (next_random(&seed) % odds == 0)
            rows[picked++] = (DmRow) row;
    }
    return picked;
}

static void check_decoding(DmPacked packed, uint32_t value_bytes)
{
    int64_t base = (int64_t) next_random(&seed);
    uint64_t mask = dm_low_bits(value_bytes * 8);
    void *values = malloc(dm_align(packed.count, 64) * value_bytes);
    dm_scan_kernels()->unpack(packed, base, value_bytes, values);
    for (uint32_t row = 0; row < packed.count; row++)
        CHECK(dm_lane_load(values, row, value_bytes) == ((base + distances[row]) & mask));
    for (uint32_t odds = 2; odds < 200; odds *= 50) {
        DmRow rows[DM_BATCH_ROWS];
        uint32_t count = pick_rows(packed.count, odds, rows);
        dm_scan_kernels()->gather(packed, rows, count, base, value_bytes, values);
        for (uint32_t i = 0; i < count; i++)
            CHECK(dm_lane_load(values, i, value_bytes) == ((base + distances[rows[i]]) & mask));
    }
    free(values);
}

static void check_matching(DmPacked packed)
{
    uint64_t bitmap[DM_BITMAP_WORDS];
    uint64_t a = distances[next_random(&seed) % packed.count];
    uint64_t b = distances[next_random(&seed) % packed.count];
    uint64_t ranges[][2] = {
        {DM_MIN(a, b), DM_MAX(a, b)}, {0, a}, {a, a}, {b, dm_low_bits(packed.width)}};
    for (size_t i = 0; i < DM_LENGTH(ranges); i++) {
        dm_scan_kernels()->match_range(packed, ranges[i][0], ranges[i][1], bitmap);
        for (uint32_t row = 0; row < packed.count; row++)
            CHECK(dm_bitmap_at(bitmap, row) ==
                  (distances[row] >= ranges[i][0] && distances[row] <= ranges[i][1]));
    }
    if (packed.width > 8)
        return;
    bool members[256];
    DmByteSet set = {{0}};
    for (int value = 0; value < 256; value++) {
        members[value] = next_random(&seed) % 2;
        set.bits[dm_byte_set_slot(value)] |= members[value] ? dm_byte_set_bit(value) : 0;
    }
    dm_scan_kernels()->match_set(packed, &set, bitmap);
    for (uint32_t row = 0; row < packed.count; row++)
        CHECK(dm_bitmap_at(bitmap, row) == members[distances[row]]);
}

/* The packed bytes have exactly their size, so that the sanitizer sees a read past them. */
static void check_width(uint32_t width, uint32_t count)
{
    for (uint32_t row = 0; row < count; row++)
        distances[row] = next_random(&seed) & dm_low_bits(width);
    void *lines = malloc(dm_packed_bytes(width, count));
    dm_pack((const int64_t *) distances, count, 0, width, lines);
    DmPacked packed = {lines, width, count};
    for (uint32_t row = 0; row < count; row++)
        CHECK(DM_BY_LANE(width, dm_packed_at, packed, row) == distances[row]);
    check_decoding(packed, 8);
    if (width <= 32)
        check_decoding(packed, 4);
    check_matching(packed);
    free(lines);
}

static void check_bitmaps(uint32_t count, uint32_t odds)
{
    uint64_t bitmap[DM_BITMAP_WORDS] = {1};
    DmRow marked[DM_BATCH_ROWS];
    DmRow run_of[DM_BATCH_ROWS];
    uint32_t run_values[DM_BATCH_ROWS + 8] = {0};
    uint32_t marked_count = 0;
    for (uint32_t row = 0; row < DM_BATCH_ROWS; row++) {
        bitmap[row / 64] |= (uint64_t) (next_random(&seed) % odds == 0) << (row % 64);
        if (row < count && dm_bitmap_at(bitmap, row))
            marked[marked_count++] = (DmRow) row;
        run_of[row] = (DmRow) (marked_count - 1);
        run_values[row] = (uint32_t) next_random(&seed);
    }
    uint32_t values[DM_BATCH_ROWS];
    dm_scan_kernels()->expand_runs(run_values, bitmap, count, values);
    for (uint32_t row = 0; row < count; row++)
        CHECK(values[row] == run_values[run_of[row]]);

    DmRow rows[DM_BATCH_ROWS];
    DmRow found[DM_BATCH_ROWS];
    CHECK(dm_scan_kernels()->keep_marked(bitmap, NULL, count, found) == marked_count);
    CHECK(memcmp(found, marked, marked_count * sizeof *found) == 0);
    uint32_t picked = pick_rows(count, 3, rows);
    dm_scan_kernels()->find_runs(bitmap, rows, picked, found);
    for (uint32_t i = 0; i < picked; i++)
        CHECK(found[i] == run_of[rows[i]]);
    uint32_t kept_count = dm_scan_kernels()->keep_marked(bitmap, rows, picked, found);
    uint32_t next = 0;
    for (uint32_t i = 0; i < picked; i++)
        CHECK(!dm_bitmap_at(bitmap, rows[i]) || found[next++] == rows[i]);
    CHECK(next == kept_count);
}

static void check_level(void)
{
    static const uint32_t counts[] = {1, 63, 65, 1000, DM_BATCH_ROWS - 1, DM_BATCH_ROWS};
    for (size_t i = 0; i < DM_LENGTH(counts); i++) {
        for (uint32_t width = 1; width <= 64; width++)
            check_width(width, counts[i]);
        for (uint32_t odds = 1; odds < 1000; odds *= 3)
            check_bitmaps(counts[i], odds);
        CHECK(dm_scan_kernels()->checksum(distances, (size_t) counts[i] * 7) ==
              dm_scan_kernels_plain.checksum(distances, (size_t) counts[i] * 7));
    }
}

int main(void)
{
    at_each_cpu_level(check_level);
    return 0;
}
