/* partitions.h: which relations a query can get Damson rows from. */
#ifndef DAMSON_PARTITIONS_H
#define DAMSON_PARTITIONS_H

#include "nodes/parsenodes.h"

/* Whether it names a Damson table, or a partitioned table that has one below it. Takes no lock, so
 * a partition that is being attached may be missed. */
bool damson_has_stored_rows(const RangeTblEntry *entry);

/* Whether it is a Damson table, or a partitioned table whose leaves all are. Takes no lock either.
 */
bool damson_has_only_stored_rows(Oid relid);

/* Whether the bounds of this table's partitions, or its own, hash a value that holds an OID, such
 * as an enum. Only the coordinator can check a row against those. */
bool damson_bounds_hash_oids(Oid relid);

/* Whether a DETACH PARTITION CONCURRENTLY is unfinished at any level below this table. */
bool damson_has_pending_detach(Oid relid);

#endif
