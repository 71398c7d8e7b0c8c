/* padded_string.h: makes a DmString with loads of a fixed size. */
#ifndef DM_PADDED_STRING_H
#define DM_PADDED_STRING_H

#include "vector/type.h"

/* As dm_string, but reads DM_STRING_INLINE_BYTES however short the string is. Masks stand in for
 * branches, since lengths on both sides of the inline limit mispredict. */
DM_INLINE DmString dm_padded_string(const char *bytes, uint32_t length)
{
    static const struct {
        uint64_t prefix;
        uint64_t rest;
    } masks[DM_STRING_INLINE_BYTES + 2] = {
        {0, 0},
        {0xff, 0},
        {0xffff, 0},
        {0xffffff, 0},
        {UINT32_MAX, 0},
        {UINT32_MAX, UINT64_MAX >> 56},
        {UINT32_MAX, UINT64_MAX >> 48},
        {UINT32_MAX, UINT64_MAX >> 40},
        {UINT32_MAX, UINT64_MAX >> 32},
        {UINT32_MAX, UINT64_MAX >> 24},
        {UINT32_MAX, UINT64_MAX >> 16},
        {UINT32_MAX, UINT64_MAX >> 8},
        {UINT32_MAX, UINT64_MAX},
        {UINT32_MAX, 0},
    };
    uint32_t shape = DM_MIN(length, DM_STRING_INLINE_BYTES + 1);
    uint64_t pointer = (uintptr_t) bytes & -(uint64_t) (length > DM_STRING_INLINE_BYTES);
    uint32_t prefix;
    uint64_t rest;
    memcpy(&prefix, bytes, sizeof prefix);
    memcpy(&rest, bytes + sizeof prefix, sizeof rest);
    return (DmString){.words = {length | (prefix & masks[shape].prefix) << 32,
                                (rest & masks[shape].rest) | pointer}};
}

#endif
