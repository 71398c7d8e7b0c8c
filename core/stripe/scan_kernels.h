/* scan_kernels.h: the loops that scans spend their time in, once per instruction set.
 *
 * Kernels work in whole steps, so an output needs room for its count rounded up to 64 values.
 * A bitmap output has DM_BITMAP_WORDS words; its bits past the count mean nothing.
 * Packed inputs have a width of at least 1. `value_bytes` is 4 or 8, and no less than a lane. */
#ifndef DM_SCAN_KERNELS_H
#define DM_SCAN_KERNELS_H

#include "base/cpu.h"
#include "stripe/packed.h"

/* A set of bytes, arranged for byte shuffles. */
typedef struct {
    uint8_t bits[32];
} DmByteSet;

static inline uint32_t dm_byte_set_slot(uint8_t member)
{
    return member % 16 + member / 128 * 16;
}

static inline uint8_t dm_byte_set_bit(uint8_t member)
{
    return (uint8_t) (1 << (member / 16 % 8));
}

typedef struct {
    uint64_t (*checksum)(const void *data, size_t bytes);
    /* values[i] = base + packed[i] */
    void (*unpack)(DmPacked packed, int64_t base, uint32_t value_bytes, void *values);
    /* values[i] = base + packed[rows[i]] */
    void (*gather)(DmPacked packed, const DmRow *rows, uint32_t count, int64_t base,
                   uint32_t value_bytes, void *values);
    /* Marks the values within [low, high], both of which fit the width. */
    void (*match_range)(DmPacked packed, uint64_t low, uint64_t high, uint64_t *bitmap);
    /* For widths up to 8. */
    void (*match_set)(DmPacked packed, const DmByteSet *set, uint64_t *bitmap);
    /* Gives each row its run's value. Row 0 starts a run. Reads 8 values past the last run's. */
    void (*expand_runs)(const uint32_t *run_values, const uint64_t *starts, uint32_t count,
                        uint32_t *values);
    /* The run of each of these ascending rows. */
    void (*find_runs)(const uint64_t *starts, const DmRow *rows, uint32_t count, DmRow *runs);
    /* Keeps the marked rows, with the arguments of dm_chunk_select_range. */
    uint32_t (*keep_marked)(const uint64_t *bitmap, const DmRow *selection, uint32_t count,
                            DmRow *kept);
} DmScanKernels;

extern const DmScanKernels dm_scan_kernels_plain;
extern const DmScanKernels dm_scan_kernels_avx2;
extern const DmScanKernels dm_scan_kernels_avx512;
extern const DmScanKernels *const dm_scan_kernels_by_level[DM_CPU_LEVEL_COUNT];

static inline const DmScanKernels *dm_scan_kernels(void)
{
    return dm_scan_kernels_by_level[dm_cpu_level];
}

/* Whether fetching `count` values one by one beats a pass over all the steps. */
static inline bool dm_packed_is_sparse(DmPacked packed, uint32_t count)
{
    return count < 2 * dm_step_count(packed.count, dm_lane_bytes(packed.width));
}

/* For each byte of a bitmap: how many bits are set, their positions, and for each position the
 * number of set bits from position 1 up to it. Filled when the library loads. */
extern uint8_t dm_bit_counts[256];
extern DmRow dm_bit_positions[256][8];
extern uint8_t dm_bit_ranks[256][8];

#endif
