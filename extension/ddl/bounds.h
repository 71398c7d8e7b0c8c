/* bounds.h: a partition's bounds may be expressions, such as now(), and only the coordinator
 * evaluates them. */
#ifndef DAMSON_DDL_BOUNDS_H
#define DAMSON_DDL_BOUNDS_H

#include "nodes/parsenodes.h"

/* After a statement ran: the clause FOR VALUES of the partition that it has attached or `created`,
 * in constants. Empty for any other statement. */
const char *damson_evaluated_bounds(Node *tree, Oid created);

/* On a segment, puts that clause in the place of the statement's own. */
void damson_use_bounds(Node *tree, const char *clause);

#endif
