#include <immintrin.h>

#include "stripe/scan_kernels.h"

typedef uint64_t Wide __attribute__((vector_size(64)));
typedef uint8_t Lanes8 __attribute__((vector_size(64)));
typedef uint16_t Lanes16 __attribute__((vector_size(64)));
typedef uint32_t Lanes32 __attribute__((vector_size(64)));

DM_INLINE Wide widen(const char *lanes, uint32_t lane_bytes, uint32_t value_bytes)
{
    const __m128i *quarter = (const __m128i *) lanes;
    const __m256i *half = (const __m256i *) lanes;
    if (lane_bytes == value_bytes)
        return (Wide) _mm512_loadu_si512(lanes);
    if (value_bytes == 4)
        return (Wide) (lane_bytes == 1 ? _mm512_cvtepu8_epi32(_mm_loadu_si128(quarter))
                                       : _mm512_cvtepu16_epi32(_mm256_loadu_si256(half)));
    if (lane_bytes == 1)
        return (Wide) _mm512_cvtepu8_epi64(_mm_loadl_epi64(quarter));
    return (Wide) (lane_bytes == 2 ? _mm512_cvtepu16_epi64(_mm_loadu_si128(quarter))
                                   : _mm512_cvtepu32_epi64(_mm256_loadu_si256(half)));
}

DM_INLINE uint64_t within(Wide values, Wide low, Wide span, uint32_t lane_bytes)
{
    __m512i limit = (__m512i) span;
    if (lane_bytes == 1)
        return _mm512_cmple_epu8_mask((__m512i) ((Lanes8) values - (Lanes8) low), limit);
    if (lane_bytes == 2)
        return _mm512_cmple_epu16_mask((__m512i) ((Lanes16) values - (Lanes16) low), limit);
    if (lane_bytes == 4)
        return _mm512_cmple_epu32_mask((__m512i) ((Lanes32) values - (Lanes32) low), limit);
    return _mm512_cmple_epu64_mask((__m512i) (values - low), limit);
}

/* A shuffle gives 0 where the index has its top bit set, which picks one half of the set. */
DM_INLINE uint64_t in_set(Wide values, const DmByteSet *set)
{
    const __m128i *halves = (const __m128i *) set->bits;
    __m512i lower = _mm512_broadcast_i32x4(_mm_loadu_si128(halves));
    __m512i upper = _mm512_broadcast_i32x4(_mm_loadu_si128(halves + 1));
    __m512i slots =
        _mm512_or_si512(_mm512_shuffle_epi8(lower, (__m512i) values),
                        _mm512_shuffle_epi8(upper, (__m512i) (values ^ dm_in_each_lane(0x80, 1))));
    __m512i bits = _mm512_shuffle_epi8(_mm512_set1_epi64((int64_t) UINT64_C(0x8040201008040201)),
                                       (__m512i) (values >> 4 & dm_in_each_lane(7, 1)));
    return _mm512_test_epi8_mask(slots, bits);
}

DM_INLINE void pick_eight(const uint32_t *from, const uint8_t *positions, uint32_t *to)
{
    __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *) positions));
    __m256i values = _mm256_loadu_si256((const __m256i *) from);
    _mm256_storeu_si256((__m256i *) to, _mm256_permutevar8x32_epi32(values, order));
}

#define KERNELS dm_scan_kernels_avx512
#include "stripe/scan_kernels.inc"
