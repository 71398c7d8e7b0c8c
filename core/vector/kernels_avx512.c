#include <immintrin.h>

#include "vector/kernels.h"

#define KERNELS dm_avx512_kernels
typedef __m512i Register;

DM_INLINE uint32_t above32(Register a, Register b)
{
    return _mm512_cmpgt_epi32_mask(a, b);
}

DM_INLINE uint32_t above64(Register a, Register b)
{
    return _mm512_cmpgt_epi64_mask(a, b);
}

DM_INLINE uint64_t same8(Register a, Register b)
{
    return _mm512_cmpeq_epi8_mask(a, b);
}

DM_INLINE Register widen(const int32_t *source)
{
    return _mm512_cvtepi32_epi64(_mm256_loadu_si256((const __m256i *) source));
}

DM_INLINE void keep16(uint32_t bits, uint32_t row, DmRow *kept)
{
    Register offsets = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    Register rows = _mm512_add_epi32(offsets, _mm512_set1_epi32((int32_t) row));
    Register packed = _mm512_maskz_compress_epi32((uint16_t) bits, rows);
    _mm256_storeu_si256((__m256i *) kept, _mm512_cvtepi32_epi16(packed));
}

/* Tries only the places where the needle's first and last bytes fit. The loads are masked, so that
 * none leaves the text. */
static const char *find(const char *text, size_t text_bytes, const char *needle,
                        size_t needle_bytes)
{
    size_t places = text_bytes < needle_bytes ? 0 : text_bytes - needle_bytes + 1;
    Register first = _mm512_set1_epi8(needle[0]);
    Register last = _mm512_set1_epi8(needle[needle_bytes - 1]);
    for (size_t next = 0; next < places; next += 64) {
        const char *step = text + next;
        uint64_t inside = UINT64_MAX >> (64 - DM_MIN(places - next, 64));
        uint64_t candidates = inside & same8(_mm512_maskz_loadu_epi8(inside, step), first) &
                              same8(_mm512_maskz_loadu_epi8(inside, step + needle_bytes - 1), last);
        for (; candidates; candidates &= candidates - 1)
            if (memcmp(step + __builtin_ctzll(candidates), needle, needle_bytes) == 0)
                return step + __builtin_ctzll(candidates);
    }
    return NULL;
}

#include "vector/kernels_wide.inc"
