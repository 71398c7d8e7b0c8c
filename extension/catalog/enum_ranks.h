/* enum_ranks.h: numbers that sort as an enum's values do, and on which all nodes agree. Neither
 * OIDs nor pg_enum's sort orders do that: both depend on a node's history. */
#ifndef DAMSON_ENUM_RANKS_H
#define DAMSON_ENUM_RANKS_H

#include "utils/snapshot.h"

typedef struct DamsonEnumRanks DamsonEnumRanks;

/* A label that is added meanwhile changes no rank of those that `snapshot` sees. */
DamsonEnumRanks *damson_enum_ranks(Oid type, Snapshot snapshot, MemoryContext memory);

uint64 damson_enum_rank(const DamsonEnumRanks *ranks, Oid value);

#endif
