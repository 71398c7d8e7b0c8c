/* partition.h: partitioned tables whose partitions are Damson tables.
 *
 * A parent stores nothing and has no access method. If it was created USING damson it has a
 * placement label, which makes its new partitions Damson tables and gives them their defaults. */
#ifndef DAMSON_PARTITION_H
#define DAMSON_PARTITION_H

#include "nodes/parsenodes.h"

/* Whether it is a Damson table, or a parent with a label. */
bool damson_has_placement(Oid relid);

/* Those of the parent's label, if the statement makes a partition. */
List *damson_parent_options(const CreateStmt *tree);
List *damson_options_for_partitions(Oid parent);

/* Whether it or any of its partitions has a placement. Takes no lock. */
bool damson_involves_placement(Oid relid);

#endif
