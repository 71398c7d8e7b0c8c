/* sort_key.h: values as byte strings that compare, byte by byte, as their type's default operator
 * class compares the values. A key is the same on every node, and lasts for one query: it is never
 * stored. Backend thread only. */
#ifndef DAMSON_SORT_KEY_H
#define DAMSON_SORT_KEY_H

#include "utils/snapshot.h"

#include "vector/vector.h"

typedef struct DamsonKeyer DamsonKeyer;

/* NULL if the type, or the collation, has no such keys. Without `needs_order` they tell only
 * whether values are equal. An anonymous record needs its typmod. Lives in the current memory
 * context. */
DamsonKeyer *damson_keyer(Oid type, int32 typmod, Oid collation, bool needs_order);

/* `snapshot` is the query's, by which all nodes agree on an enum's labels. The result lives in
 * `arena`. May leave garbage in the current memory context. */
DmString damson_sort_key(DamsonKeyer *keyer, Datum value, Snapshot snapshot, DmArena *arena);

#endif
