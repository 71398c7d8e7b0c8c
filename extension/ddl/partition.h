/* partition.h: partitioned tables whose partitions are Damson tables.
 *
 * A parent stores nothing and has no access method. If it was created USING damson it has a
 * placement label, which makes its new partitions Damson tables and gives them their defaults. */
#ifndef DAMSON_PARTITION_H
#define DAMSON_PARTITION_H

#include "nodes/parsenodes.h"

/* NULL unless it is a partitioned table that has one. */
const char *damson_parent_label(Oid relid);

/* Those of the parent's label, if the statement makes a partition. */
List *damson_parent_options(const CreateStmt *tree);

/* Whether it is a Damson table, or has one among its partitions. Takes no lock. */
bool damson_has_damson_rows(Oid relid);

#endif
