/* executor.h: parts of PostgreSQL's executor that Damson runs by themselves. */
#ifndef DAMSON_COMPAT_EXECUTOR_H
#define DAMSON_COMPAT_EXECUTOR_H

#include "nodes/execnodes.h"

/* Gives the executor a range table of just this table, with no privilege to check. A
 * constraint's error shows the `assigned` columns. */
void damson_set_only_table(EState *executor, Oid table, Bitmapset *assigned);

/* A set of whole rows, in the current memory context. Each lookup leaves garbage in `scratch`. */
TupleHashTable damson_row_hash_table(TupleDesc columns, Oid *operators, Oid *collations,
                                     MemoryContext scratch);

#endif
