/* rows.h: sets of rows, as selections or as a byte for each row. For this folder alone. */
#ifndef DM_VECTOR_ROWS_H
#define DM_VECTOR_ROWS_H

#include "vector/vector.h"

static inline uint32_t dm_row_at(const DmRow *selection, uint32_t position)
{
    return selection ? selection[position] : position;
}

/* How long an array must be for every selected row to index it. `count` is at least 1. */
static inline uint32_t dm_row_span(const DmRow *selection, uint32_t count)
{
    return dm_row_at(selection, count - 1) + 1;
}

/* Always stores, because a branch mispredicts on mixed data. Returns the new count. */
DM_INLINE uint32_t dm_keep_if(bool passes, uint32_t row, DmRow *kept, uint32_t kept_count)
{
    kept[kept_count] = (DmRow) row;
    return kept_count + passes;
}

/* In each of these, `kept` may be `selection` itself, and the result is how many were kept. */
uint32_t dm_keep_all(const DmRow *selection, uint32_t count, DmRow *kept);
uint32_t dm_keep_unmarked(const DmRow *selection, uint32_t count, const uint8_t *marks,
                          DmRow *kept);

/* The selected rows whose flags are `wanted`. The flags are dense: one for each selected row. */
uint32_t dm_keep_flagged(const DmRow *selection, uint32_t count, const uint8_t *flags, bool wanted,
                         DmRow *kept);

void dm_mark_rows(const DmRow *rows, uint32_t count, uint8_t *marks);

#endif
