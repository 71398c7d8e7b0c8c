/* retype.h: ALTER COLUMN TYPE on a table that has stripes.
 *
 * PostgreSQL keeps the rows if both types have the same bytes in a heap. A stripe may still hold
 * them differently, as it does numeric(9, 2) and numeric. */
#ifndef DAMSON_RETYPE_H
#define DAMSON_RETYPE_H

#include "nodes/parsenodes.h"

/* Before a statement runs: refuses what the segments cannot do, and changes it so that such a table
 * is rewritten. Returns whether it changes the type of a column of Damson rows at all. */
bool damson_prepare_type_changes(Node *tree);

bool damson_are_held_alike(Oid a_type, int32 a_typmod, Oid b_type, int32 b_typmod);

#endif
