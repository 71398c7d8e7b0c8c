/* stripe_cache.h: reads single rows of stripes, and keeps the row groups that held them.
 *
 * A stripe never changes and its id is never used again, so nothing here goes stale. The cache is
 * this backend's own and of bounded size. It holds no file open. */
#ifndef DAMSON_STRIPE_CACHE_H
#define DAMSON_STRIPE_CACHE_H

#include "executor/tuptable.h"

#include "table/directory.h"

/* Stores a virtual tuple that lasts until the next call. False if the file `may_be_gone` and is. */
bool damson_read_cached_row(Relation table, const DamsonEntry *entry, uint32 row, bool may_be_gone,
                            TupleTableSlot *slot);

/* These columns may come as NULL in this slot, until its memory goes or another slot is named. The
 * set must last as long as the slot. */
void damson_skip_columns(TupleTableSlot *slot, const Bitmapset *unwanted);

#endif
