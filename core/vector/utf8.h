/* utf8.h: counting characters. Invalid text gives some answer, and is never read past its end. */
#ifndef DM_UTF8_H
#define DM_UTF8_H

#include "base/base.h"

#define DM_HIGH_BITS UINT64_C(0x8080808080808080)

static inline bool dm_utf8_is_continuation(char byte)
{
    return ((uint8_t) byte & 0xc0) == 0x80;
}

/* Where the character after the one at `at` starts. `at` is before `end`. */
static inline const char *dm_utf8_next(const char *at, const char *end)
{
    do
        at++;
    while (at < end && dm_utf8_is_continuation(*at));
    return at;
}

/* `characters` further on, or `end`. Eight bytes of ASCII take one step. */
static inline const char *dm_utf8_advance(const char *at, const char *end, int64_t characters)
{
    while (characters > 0 && at < end) {
        uint64_t word = DM_HIGH_BITS;
        if (end - at >= 8)
            memcpy(&word, at, sizeof word);
        int64_t step = word & DM_HIGH_BITS ? 1 : DM_MIN(characters, 8);
        at = word & DM_HIGH_BITS ? dm_utf8_next(at, end) : at + step;
        characters -= step;
    }
    return at;
}

static inline uint32_t dm_utf8_length(const char *bytes, uint32_t length)
{
    uint32_t characters = length;
    uint32_t at = 0;
    for (; at + 8 <= length; at += 8) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        uint64_t continuations = word & ~(word << 1) & DM_HIGH_BITS;
        characters -= (uint32_t) ((continuations >> 7) * (DM_HIGH_BITS >> 7) >> 56); /* their sum */
    }
    for (; at < length; at++)
        characters -= dm_utf8_is_continuation(bytes[at]);
    return characters;
}

#endif
