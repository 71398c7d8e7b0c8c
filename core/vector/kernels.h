/* kernels.h: the innermost loops, once for each instruction set.
 *
 * Every level gives exactly the plain loop's result, so hashes agree between unlike machines.
 * Kernels know nothing of NULLs, never raise, and read nothing past `count` values. */
#ifndef DM_KERNELS_H
#define DM_KERNELS_H

#include "base/cpu.h"
#include "vector/vector.h"

#define DM_HASH_SEED UINT64_C(0x243f6a8885a308d3)
#define DM_HASH_FIRST_FACTOR UINT64_C(0x9fb21c651e98df25)
#define DM_HASH_SECOND_FACTOR UINT64_C(0xd6e8feb86659fd93)

/* A comparison is the set of outcomes for which it holds. */
typedef enum { DM_BELOW = 1, DM_SAME = 2, DM_ABOVE = 4, DM_ANY_OUTCOME = 7 } DmOutcomes;

/* For each operand, the OR of every v ^ (v >> 63): no magnitude exceeds it by more than 1. */
typedef struct {
    uint64_t a;
    uint64_t b;
} DmMagnitudes;

typedef DmMagnitudes (*DmArithmeticKernel)(const int64_t *a, const int64_t *b, uint32_t count,
                                           int64_t *results);

typedef struct {
    /* Filters write the positions that pass to `kept`, which has room for `count`, and return how
     * many there are. A range passes values for which value - low, wrapping, is at most `span`. */
    uint32_t (*select_range32)(const uint32_t *values, uint32_t low, uint32_t span, uint32_t count,
                               DmRow *kept);
    uint32_t (*select_range64)(const uint64_t *values, uint64_t low, uint64_t span, uint32_t count,
                               DmRow *kept);
    uint32_t (*select_pairs32)(const int32_t *a, const int32_t *b, DmOutcomes outcomes,
                               uint32_t count, DmRow *kept);
    uint32_t (*select_pairs64)(const int64_t *a, const int64_t *b, DmOutcomes outcomes,
                               uint32_t count, DmRow *kept);
    uint32_t (*select_bytes)(const uint8_t *bytes, uint8_t wanted, uint32_t count, DmRow *kept);

    /* Mixes a key into each hash, or with a `seed` starts the hashes with it. */
    void (*hash32)(const int32_t *keys, uint32_t count, const uint64_t *seed, uint64_t *hashes);
    void (*hash64)(const uint64_t *keys, uint32_t count, const uint64_t *seed, uint64_t *hashes);

    /* Arithmetic wraps. From the magnitudes, the caller proves that it did not. */
    DmArithmeticKernel add;
    DmArithmeticKernel subtract;
    DmArithmeticKernel multiply;
    uint64_t (*multiply_add)(const int64_t *values, int64_t factor, int64_t addend, uint32_t count,
                             int64_t *results);

    /* Where `needle`, which is not empty, first occurs in `text`, or NULL. */
    const char *(*find)(const char *text, size_t text_bytes, const char *needle,
                        size_t needle_bytes);
} DmKernels;

extern const DmKernels dm_plain_kernels;
extern const DmKernels dm_avx2_kernels;
extern const DmKernels dm_avx512_kernels;
extern const DmKernels *const dm_kernels_by_level[DM_CPU_LEVEL_COUNT];

static inline const DmKernels *dm_kernels(void)
{
    return dm_kernels_by_level[dm_cpu_level];
}

#endif
