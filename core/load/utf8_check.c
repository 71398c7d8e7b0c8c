#include "load/utf8_check.h"

#include "vector/utf8.h"

#define STRIDE_BYTES 64

static bool is_plain_ascii(const uint8_t *bytes)
{
    uint8_t others = 0;
    for (size_t at = 0; at < STRIDE_BYTES; at++)
        others |= bytes[at] | (uint8_t) (bytes[at] - 1);
    return others < 0x80;
}

/* 0 if it is malformed, overlong, a surrogate or past U+10FFFF. */
static size_t character_bytes(const uint8_t *bytes, size_t left)
{
    uint8_t lead = bytes[0];
    if (lead < 0x80)
        return lead != 0;
    size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc2 || lead > 0xf4 || length > left)
        return 0;
    uint8_t least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t greatest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (bytes[1] < least || bytes[1] > greatest)
        return 0;
    for (size_t at = 2; at < length; at++) {
        if (!dm_utf8_is_continuation((char) bytes[at]))
            return 0;
    }
    return length;
}

size_t dm_valid_utf8_bytes(const char *text, size_t bytes)
{
    const uint8_t *start = (const uint8_t *) text;
    size_t at = 0;
    while (at < bytes) {
        if (bytes - at >= STRIDE_BYTES && is_plain_ascii(start + at)) {
            at += STRIDE_BYTES;
            continue;
        }
        for (size_t stop = DM_MIN(at + STRIDE_BYTES, bytes); at < stop;) {
            size_t length = character_bytes(start + at, bytes - at);
            if (length == 0)
                return at;
            at += length;
        }
    }
    return bytes;
}
