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

#endif
