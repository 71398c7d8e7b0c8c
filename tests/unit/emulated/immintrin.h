/* immintrin.h: stands in for the compiler's header, so that AVX-512 kernels can be tested on a CPU
 * without AVX-512. SIMDe has most intrinsics; those that it lacks are written out below. */
#ifndef EMULATED_IMMINTRIN_H
#define EMULATED_IMMINTRIN_H

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* Converts as many lanes as the result has. */
#define CONVERT_LANES(Result, ResultLane, Source, SourceLane, source)                              \
    __extension__({                                                                                \
        Source source_ = (source);                                                                 \
        Result result_;                                                                            \
        for (size_t i_ = 0; i_ < sizeof(Result) / sizeof(ResultLane); i_++)                        \
            ((ResultLane *) &result_)[i_] = (ResultLane) ((const SourceLane *) &source_)[i_];      \
        result_;                                                                                   \
    })

#ifndef _mm512_cvtepi32_epi64
#define _mm512_cvtepi32_epi64(v) CONVERT_LANES(__m512i, int64_t, __m256i, int32_t, v)
#endif
#ifndef _mm512_cvtepi32_epi16
#define _mm512_cvtepi32_epi16(v) CONVERT_LANES(__m256i, int16_t, __m512i, int32_t, v)
#endif
#ifndef _mm512_cvtepu8_epi32
#define _mm512_cvtepu8_epi32(v) CONVERT_LANES(__m512i, int32_t, __m128i, uint8_t, v)
#endif
#ifndef _mm512_cvtepu16_epi32
#define _mm512_cvtepu16_epi32(v) CONVERT_LANES(__m512i, int32_t, __m256i, uint16_t, v)
#endif
#ifndef _mm512_cvtepu8_epi64
#define _mm512_cvtepu8_epi64(v) CONVERT_LANES(__m512i, int64_t, __m128i, uint8_t, v)
#endif
#ifndef _mm512_cvtepu16_epi64
#define _mm512_cvtepu16_epi64(v) CONVERT_LANES(__m512i, int64_t, __m128i, uint16_t, v)
#endif
#ifndef _mm512_cvtepu32_epi64
#define _mm512_cvtepu32_epi64(v) CONVERT_LANES(__m512i, int64_t, __m256i, uint32_t, v)
#endif

#ifndef _mm512_maskz_loadu_epi8
static inline __m512i _mm512_maskz_loadu_epi8(uint64_t mask, const void *source)
{
    __m512i result;
    for (int i = 0; i < 64; i++)
        ((uint8_t *) &result)[i] = mask >> i & 1 ? ((const uint8_t *) source)[i] : 0;
    return result;
}
#endif

#endif
