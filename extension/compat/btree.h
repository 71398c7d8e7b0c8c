/* btree.h: what the index methods' interface cannot ask of a B-tree. */
#ifndef DAMSON_BTREE_H
#define DAMSON_BTREE_H

#include "storage/itemptr.h"
#include "utils/relcache.h"

/* Whether it has the entry with this key and TID, in one descent however common the key is. Leaves
 * garbage in the current memory context. */
bool damson_btree_has_entry(Relation index, Datum *values, bool *nulls, ItemPointer tid);

#endif
