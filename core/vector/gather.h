/* gather.h: copying chosen rows of an array, for this folder alone. */
#ifndef DM_GATHER_H
#define DM_GATHER_H

#include "vector/vector.h"

/* target[i] = source[rows[i]], for items of 1, 2, 4, 8 or 16 bytes. NULL `rows` are all rows. */
void dm_gather_items(void *target, const void *source, uint32_t item_bytes, const DmRow *rows,
                     uint32_t count);

/* target[rows[i]] = source[i]. */
void dm_scatter_items(void *target, const void *source, uint32_t item_bytes, const DmRow *rows,
                      uint32_t count);

#endif
