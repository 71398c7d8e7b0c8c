#include <immintrin.h>

#include "stripe/scan_kernels.h"

typedef uint64_t Wide __attribute__((vector_size(32)));

DM_INLINE Wide widen(const char *lanes, uint32_t lane_bytes, uint32_t value_bytes)
{
    const __m128i *narrow = (const __m128i *) lanes;
    if (lane_bytes == value_bytes)
        return (Wide) _mm256_loadu_si256((const __m256i *) lanes);
    if (value_bytes == 4)
        return (Wide) (lane_bytes == 1 ? _mm256_cvtepu8_epi32(_mm_loadl_epi64(narrow))
                                       : _mm256_cvtepu16_epi32(_mm_loadu_si128(narrow)));
    if (lane_bytes == 1)
        return (Wide) _mm256_cvtepu8_epi64(_mm_cvtsi32_si128(*(const int32_t *) lanes));
    return (Wide) (lane_bytes == 2 ? _mm256_cvtepu16_epi64(_mm_loadl_epi64(narrow))
                                   : _mm256_cvtepu32_epi64(_mm_loadu_si128(narrow)));
}

/* AVX2 has no unsigned comparison, but a <= b is min(a, b) == a. */
DM_INLINE uint64_t within(Wide values, Wide low, Wide span, uint32_t lane_bytes)
{
    __m256i limit = (__m256i) span;
    if (lane_bytes == 1) {
        __m256i distance = _mm256_sub_epi8((__m256i) values, (__m256i) low);
        __m256i marks = _mm256_cmpeq_epi8(_mm256_min_epu8(distance, limit), distance);
        return (uint32_t) _mm256_movemask_epi8(marks);
    }
    if (lane_bytes == 2) {
        __m256i distance = _mm256_sub_epi16((__m256i) values, (__m256i) low);
        __m256i marks = _mm256_cmpeq_epi16(_mm256_min_epu16(distance, limit), distance);
        return (uint32_t) _mm_movemask_epi8(
            _mm_packs_epi16(_mm256_castsi256_si128(marks), _mm256_extracti128_si256(marks, 1)));
    }
    if (lane_bytes == 4) {
        __m256i distance = _mm256_sub_epi32((__m256i) values, (__m256i) low);
        __m256i marks = _mm256_cmpeq_epi32(_mm256_min_epu32(distance, limit), distance);
        return (uint32_t) _mm256_movemask_ps(_mm256_castsi256_ps(marks));
    }
    return (uint32_t) _mm256_movemask_pd(_mm256_castsi256_pd((__m256i) (values - low <= span)));
}

/* A shuffle gives 0 where the index has its top bit set, which picks one half of the set. */
DM_INLINE uint64_t in_set(Wide values, const DmByteSet *set)
{
    const __m128i *halves = (const __m128i *) set->bits;
    __m256i lower = _mm256_broadcastsi128_si256(_mm_loadu_si128(halves));
    __m256i upper = _mm256_broadcastsi128_si256(_mm_loadu_si128(halves + 1));
    __m256i slots =
        _mm256_or_si256(_mm256_shuffle_epi8(lower, (__m256i) values),
                        _mm256_shuffle_epi8(upper, (__m256i) (values ^ dm_in_each_lane(0x80, 1))));
    __m256i bits = _mm256_shuffle_epi8(_mm256_set1_epi64x((int64_t) UINT64_C(0x8040201008040201)),
                                       (__m256i) (values >> 4 & dm_in_each_lane(7, 1)));
    return (uint32_t) _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_and_si256(slots, bits), bits));
}

DM_INLINE void pick_eight(const uint32_t *from, const uint8_t *positions, uint32_t *to)
{
    __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *) positions));
    __m256i values = _mm256_loadu_si256((const __m256i *) from);
    _mm256_storeu_si256((__m256i *) to, _mm256_permutevar8x32_epi32(values, order));
}

#define KERNELS dm_scan_kernels_avx2
#include "stripe/scan_kernels.inc"
