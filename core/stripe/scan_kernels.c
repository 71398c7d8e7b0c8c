/* The kernels for any CPU, and the tables that all forms share. */
#include "stripe/scan_kernels.h"

typedef uint64_t Wide __attribute__((vector_size(16)));

DM_INLINE Wide widen(const char *lanes, uint32_t lane_bytes, uint32_t value_bytes)
{
    Wide values = {0};
    for (size_t i = 0; i < sizeof values / value_bytes; i++)
        dm_lane_store(&values, i, value_bytes, dm_lane_load(lanes, i, lane_bytes));
    return values;
}

DM_INLINE uint64_t within(Wide values, Wide low, Wide span, uint32_t lane_bytes)
{
    uint64_t mask = dm_low_bits(lane_bytes * 8);
    uint64_t marks = 0;
    for (size_t i = 0; i < sizeof values / lane_bytes; i++) {
        uint64_t distance = dm_lane_load(&values, i, lane_bytes) - (low[0] & mask);
        marks |= (uint64_t) (distance <= (span[0] & mask)) << i;
    }
    return marks;
}

DM_INLINE uint64_t in_set(Wide values, const DmByteSet *set)
{
    uint64_t marks = 0;
    for (size_t i = 0; i < sizeof values; i++) {
        uint8_t value = (uint8_t) dm_lane_load(&values, i, 1);
        marks |= (uint64_t) ((set->bits[dm_byte_set_slot(value)] & dm_byte_set_bit(value)) != 0)
                 << i;
    }
    return marks;
}

DM_INLINE void pick_eight(const uint32_t *from, const uint8_t *positions, uint32_t *to)
{
    for (int i = 0; i < 8; i++)
        to[i] = from[positions[i]];
}

#define KERNELS dm_scan_kernels_plain
#include "stripe/scan_kernels.inc"

const DmScanKernels *const dm_scan_kernels_by_level[DM_CPU_LEVEL_COUNT] = {
    [DM_CPU_PLAIN] = &dm_scan_kernels_plain,
#ifdef __x86_64__
    [DM_CPU_AVX2] = &dm_scan_kernels_avx2,
    [DM_CPU_AVX512] = &dm_scan_kernels_avx512,
#endif
};

uint8_t dm_bit_counts[256];
_Alignas(16) DmRow dm_bit_positions[256][8];
uint8_t dm_bit_ranks[256][8];

__attribute__((constructor)) static void fill_bit_tables(void)
{
    for (uint32_t marks = 0; marks < 256; marks++) {
        for (DmRow position = 0; position < 8; position++) {
            if (marks >> position & 1)
                dm_bit_positions[marks][dm_bit_counts[marks]++] = position;
            dm_bit_ranks[marks][position] = (uint8_t) (dm_bit_counts[marks] - (marks & 1));
        }
    }
}
