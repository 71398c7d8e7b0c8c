#include "vector/gather.h"

/* Scalar loads, unrolled, keep up with the gather instructions, which many CPUs run slowly. */
DM_INLINE void move(char *restrict target, const char *restrict source, size_t bytes,
                    const DmRow *restrict rows, size_t count, bool scatters)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        memcpy(target + (scatters ? rows[i] : i) * bytes, source + (scatters ? i : rows[i]) * bytes,
               bytes);
}

DM_INLINE void move_any_width(void *target, const void *source, uint32_t item_bytes,
                              const DmRow *rows, uint32_t count, bool scatters)
{
    if (count == 0)
        return;
    if (!rows)
        memcpy(target, source, (size_t) count * item_bytes);
    else if (item_bytes == 8)
        move(target, source, 8, rows, count, scatters);
    else if (item_bytes == 4)
        move(target, source, 4, rows, count, scatters);
    else if (item_bytes == 16)
        move(target, source, 16, rows, count, scatters);
    else if (item_bytes == 2)
        move(target, source, 2, rows, count, scatters);
    else
        move(target, source, 1, rows, count, scatters);
}

void dm_gather_items(void *target, const void *source, uint32_t item_bytes, const DmRow *rows,
                     uint32_t count)
{
    move_any_width(target, source, item_bytes, rows, count, false);
}

void dm_scatter_items(void *target, const void *source, uint32_t item_bytes, const DmRow *rows,
                      uint32_t count)
{
    move_any_width(target, source, item_bytes, rows, count, true);
}
