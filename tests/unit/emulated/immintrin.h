/* immintrin.h: stands in for the compiler's header, so that AVX-512 kernels can be tested on a CPU
 * without AVX-512. SIMDe has most intrinsics; those that it lacks are written out below. */
#ifndef EMULATED_IMMINTRIN_H
#define EMULATED_IMMINTRIN_H

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#ifndef _mm512_cvtepi32_epi64
static inline __m512i _mm512_cvtepi32_epi64(__m256i source)
{
    __m512i result;
    for (int i = 0; i < 8; i++)
        ((int64_t *) &result)[i] = ((const int32_t *) &source)[i];
    return result;
}
#endif

#ifndef _mm512_cvtepi32_epi16
static inline __m256i _mm512_cvtepi32_epi16(__m512i source)
{
    __m256i result;
    for (int i = 0; i < 16; i++)
        ((int16_t *) &result)[i] = (int16_t) ((const int32_t *) &source)[i];
    return result;
}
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
