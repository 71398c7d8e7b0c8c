/* detach.h: the CHECK constraint that a concurrent detach makes of a partition's bounds.
 *
 * The segments replay a plain detach, which makes none. They need it, to check bulk writes. */
#ifndef DAMSON_DETACH_H
#define DAMSON_DETACH_H

#include "nodes/parsenodes.h"

/* On the coordinator, after any statement. If that finished a concurrent detach, returns an ALTER
 * TABLE for each CHECK constraint of the partition: only the segments can tell which is new. */
List *damson_checks_of_detached(Node *tree);

/* On a segment, for one of those. Returns whether the constraint is missing, and if so spares it
 * the scan: the rows are within the bounds. */
bool damson_prepare_missing_check(AlterTableStmt *tree);

#endif
