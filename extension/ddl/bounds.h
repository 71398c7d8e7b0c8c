/* bounds.h: a partition's bounds may be expressions, such as now(), and only the coordinator
 * evaluates them. */
#ifndef DAMSON_DDL_BOUNDS_H
#define DAMSON_DDL_BOUNDS_H

#include "nodes/parsenodes.h"

/* After a statement ran: the clause FOR VALUES, in constants, of each partition that it has
 * attached or created. `created` is the table of a CREATE TABLE. */
List *damson_evaluated_bounds(Node *tree, Oid created);

/* On a segment, puts those clauses in the place of the statement's own. */
void damson_use_bounds(Node *tree, const List *clauses);

#endif
