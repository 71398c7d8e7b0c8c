#include "vector/rows.h"

#include "vector/kernels.h"

uint32_t dm_keep_all(const DmRow *selection, uint32_t count, DmRow *kept)
{
    if (selection)
        memmove(kept, selection, count * sizeof *kept);
    else
        for (uint32_t row = 0; row < count; row++)
            kept[row] = (DmRow) row;
    return count;
}

uint32_t dm_keep_unmarked(const DmRow *selection, uint32_t count, const uint8_t *marks, DmRow *kept)
{
    if (!selection)
        return dm_kernels()->select_bytes(marks, 0, count, kept);
    uint32_t kept_count = 0;
    for (uint32_t i = 0; i < count; i++)
        kept_count = dm_keep_if(!marks[selection[i]], selection[i], kept, kept_count);
    return kept_count;
}

uint32_t dm_keep_flagged(const DmRow *selection, uint32_t count, const uint8_t *flags, bool wanted,
                         DmRow *kept)
{
    if (!selection)
        return dm_kernels()->select_bytes(flags, wanted, count, kept);
    uint32_t kept_count = 0;
    for (uint32_t i = 0; i < count; i++)
        kept_count = dm_keep_if(flags[i] == wanted, selection[i], kept, kept_count);
    return kept_count;
}

void dm_mark_rows(const DmRow *rows, uint32_t count, uint8_t *marks)
{
    for (uint32_t i = 0; i < count; i++)
        marks[rows[i]] = 1;
}
