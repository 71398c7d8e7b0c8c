#include <immintrin.h>

#include "vector/kernels.h"

#define KERNELS dm_avx2_kernels
typedef __m256i Register;

DM_INLINE uint32_t above32(Register a, Register b)
{
    return (uint32_t) _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(a, b)));
}

DM_INLINE uint32_t above64(Register a, Register b)
{
    return (uint32_t) _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpgt_epi64(a, b)));
}

DM_INLINE uint64_t same8(Register a, Register b)
{
    return (uint32_t) _mm256_movemask_epi8(_mm256_cmpeq_epi8(a, b));
}

DM_INLINE Register widen(const int32_t *source)
{
    return _mm256_cvtepi32_epi64(_mm_loadu_si128((const __m128i *) source));
}

/* For each byte, the positions of its set bits, one to a byte. */
#define PLACE(byte, bit)                                                                           \
    ((uint64_t) ((byte) >> (bit) &1) * (bit) << 8 * __builtin_popcount((byte) & ((1 << (bit)) - 1)))
#define POSITIONS(b)                                                                               \
    (PLACE(b, 1) | PLACE(b, 2) | PLACE(b, 3) | PLACE(b, 4) | PLACE(b, 5) | PLACE(b, 6) |           \
     PLACE(b, 7))
#define FOUR(b) POSITIONS(b), POSITIONS((b) + 1), POSITIONS((b) + 2), POSITIONS((b) + 3)
#define SIXTEEN(b) FOUR(b), FOUR((b) + 4), FOUR((b) + 8), FOUR((b) + 12)
#define SIXTY_FOUR(b) SIXTEEN(b), SIXTEEN((b) + 16), SIXTEEN((b) + 32), SIXTEEN((b) + 48)
static const uint64_t bit_positions[256] = {SIXTY_FOUR(0), SIXTY_FOUR(64), SIXTY_FOUR(128),
                                            SIXTY_FOUR(192)};

DM_INLINE void keep8(uint32_t bits, uint32_t row, DmRow *kept)
{
    __m128i offsets = _mm_cvtepu8_epi16(_mm_loadl_epi64((const __m128i *) &bit_positions[bits]));
    _mm_storeu_si128((__m128i *) kept, _mm_add_epi16(offsets, _mm_set1_epi16((int16_t) row)));
}

DM_INLINE void keep16(uint32_t bits, uint32_t row, DmRow *kept)
{
    keep8(bits & 0xff, row, kept);
    keep8(bits >> 8, row + 8, kept + __builtin_popcount(bits & 0xff));
}

/* A bit for each of the `width` (8, 16 or 32) bytes at `text` that is `byte`. */
DM_INLINE uint32_t occurrences(const char *text, char byte, size_t width)
{
    if (width == 32)
        return (uint32_t) same8(_mm256_loadu_si256((const Register *) text),
                                _mm256_set1_epi8(byte));
    __m128i bytes = width == 16 ? _mm_loadu_si128((const __m128i *) text)
                                : _mm_loadl_epi64((const __m128i *) text);
    return (uint32_t) _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte))) &
           ((1U << width) - 1);
}

/* Tries only the places where the needle's first and last bytes fit. The last step overlaps the
 * one before, so that no load leaves the text. */
DM_INLINE const char *find_in_steps(const char *text, size_t places, const char *needle,
                                    size_t needle_bytes, size_t width)
{
    for (size_t next = 0; next < places; next += width) {
        const char *step = text + DM_MIN(next, places - width);
        uint32_t candidates = occurrences(step, needle[0], width) &
                              occurrences(step + needle_bytes - 1, needle[needle_bytes - 1], width);
        for (; candidates; candidates &= candidates - 1)
            if (memcmp(step + __builtin_ctz(candidates), needle, needle_bytes) == 0)
                return step + __builtin_ctz(candidates);
    }
    return NULL;
}

static const char *find(const char *text, size_t text_bytes, const char *needle,
                        size_t needle_bytes)
{
    size_t places = text_bytes < needle_bytes ? 0 : text_bytes - needle_bytes + 1;
    if (places >= 32)
        return find_in_steps(text, places, needle, needle_bytes, 32);
    if (places >= 16)
        return find_in_steps(text, places, needle, needle_bytes, 16);
    if (places >= 8)
        return find_in_steps(text, places, needle, needle_bytes, 8);
    for (size_t i = 0; i < places; i++)
        if (text[i] == needle[0] && memcmp(text + i, needle, needle_bytes) == 0)
            return text + i;
    return NULL;
}

#include "vector/kernels_wide.inc"
