/* kernels.c: the plain loops, which the wider forms are tested against. */
#include "vector/kernels.h"

#include "vector/rows.h"

DM_INLINE bool has_outcome(int64_t a, int64_t b, DmOutcomes outcomes)
{
    return outcomes >> ((a >= b) + (a > b)) & 1;
}

static uint32_t select_range32(const uint32_t *values, uint32_t low, uint32_t span, uint32_t count,
                               DmRow *kept)
{
    uint32_t kept_count = 0;
    for (uint32_t row = 0; row < count; row++)
        kept_count = dm_keep_if(values[row] - low <= span, row, kept, kept_count);
    return kept_count;
}

static uint32_t select_range64(const uint64_t *values, uint64_t low, uint64_t span, uint32_t count,
                               DmRow *kept)
{
    uint32_t kept_count = 0;
    for (uint32_t row = 0; row < count; row++)
        kept_count = dm_keep_if(values[row] - low <= span, row, kept, kept_count);
    return kept_count;
}

static uint32_t select_pairs32(const int32_t *a, const int32_t *b, DmOutcomes outcomes,
                               uint32_t count, DmRow *kept)
{
    uint32_t kept_count = 0;
    for (uint32_t row = 0; row < count; row++)
        kept_count = dm_keep_if(has_outcome(a[row], b[row], outcomes), row, kept, kept_count);
    return kept_count;
}

static uint32_t select_pairs64(const int64_t *a, const int64_t *b, DmOutcomes outcomes,
                               uint32_t count, DmRow *kept)
{
    uint32_t kept_count = 0;
    for (uint32_t row = 0; row < count; row++)
        kept_count = dm_keep_if(has_outcome(a[row], b[row], outcomes), row, kept, kept_count);
    return kept_count;
}

static uint32_t select_bytes(const uint8_t *bytes, uint8_t wanted, uint32_t count, DmRow *kept)
{
    uint32_t kept_count = 0;
    for (uint32_t row = 0; row < count; row++)
        kept_count = dm_keep_if(bytes[row] == wanted, row, kept, kept_count);
    return kept_count;
}

DM_INLINE uint64_t mix(uint64_t x)
{
    x *= DM_HASH_FIRST_FACTOR;
    x = (x ^ x >> 32) * DM_HASH_SECOND_FACTOR;
    return x ^ x >> 32;
}

static void hash32(const int32_t *keys, uint32_t count, const uint64_t *seed, uint64_t *hashes)
{
    uint64_t start = seed ? *seed : 0;
    for (uint32_t row = 0; row < count; row++)
        hashes[row] = mix((seed ? start : hashes[row]) + (uint64_t) keys[row]);
}

static void hash64(const uint64_t *keys, uint32_t count, const uint64_t *seed, uint64_t *hashes)
{
    uint64_t start = seed ? *seed : 0;
    for (uint32_t row = 0; row < count; row++)
        hashes[row] = mix((seed ? start : hashes[row]) + keys[row]);
}

DM_INLINE uint64_t magnitude(int64_t value)
{
    return (uint64_t) (value ^ value >> 63);
}

DM_INLINE DmMagnitudes calculate(char op, const int64_t *a, const int64_t *b, uint32_t count,
                                 int64_t *restrict results)
{
    DmMagnitudes magnitudes = {0, 0};
    for (uint32_t row = 0; row < count; row++) {
        uint64_t x = (uint64_t) a[row];
        uint64_t y = (uint64_t) b[row];
        magnitudes.a |= magnitude(a[row]);
        magnitudes.b |= magnitude(b[row]);
        results[row] = (int64_t) (op == '+' ? x + y : op == '-' ? x - y : x * y);
    }
    return magnitudes;
}

static DmMagnitudes add(const int64_t *a, const int64_t *b, uint32_t count, int64_t *results)
{
    return calculate('+', a, b, count, results);
}

static DmMagnitudes subtract(const int64_t *a, const int64_t *b, uint32_t count, int64_t *results)
{
    return calculate('-', a, b, count, results);
}

static DmMagnitudes multiply(const int64_t *a, const int64_t *b, uint32_t count, int64_t *results)
{
    return calculate('*', a, b, count, results);
}

static uint64_t multiply_add(const int64_t *values, int64_t factor, int64_t addend, uint32_t count,
                             int64_t *restrict results)
{
    uint64_t magnitudes = 0;
    for (uint32_t row = 0; row < count; row++) {
        magnitudes |= magnitude(values[row]);
        results[row] = (int64_t) ((uint64_t) values[row] * (uint64_t) factor + (uint64_t) addend);
    }
    return magnitudes;
}

static const char *find(const char *text, size_t text_bytes, const char *needle,
                        size_t needle_bytes)
{
    return memmem(text, text_bytes, needle, needle_bytes);
}

const DmKernels dm_plain_kernels = {
    select_range32, select_range64, select_pairs32, select_pairs64,
    select_bytes,   hash32,         hash64,         add,
    subtract,       multiply,       multiply_add,   find,
};

const DmKernels *const dm_kernels_by_level[DM_CPU_LEVEL_COUNT] = {
    [DM_CPU_PLAIN] = &dm_plain_kernels,
#ifdef __x86_64__
    [DM_CPU_AVX2] = &dm_avx2_kernels,
    [DM_CPU_AVX512] = &dm_avx512_kernels,
#endif
};
