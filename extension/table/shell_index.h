/* shell_index.h: a shell's indexes, which are empty B-trees that stand for the segments' own.
 *
 * Their callbacks are replaced in the relation cache. That lasts only while an index is open, so it
 * is done again by the access method's callback that comes before each use. */
#ifndef DAMSON_SHELL_INDEX_H
#define DAMSON_SHELL_INDEX_H

#include "access/tableam.h"

void damson_take_over_indexes(Relation table);

/* The access method's callbacks. */
IndexFetchTableData *damson_shell_fetch_begin(Relation table);
bool damson_shell_fetch_indexed(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot,
                                TupleTableSlot *slot);
void damson_shell_fetch_end(IndexFetchTableData *fetch);

/* The indexes in which ON CONFLICT has just looked for conflicts: the access method is not told
 * which are the arbiters. The list is palloc'd. */
List *damson_take_arbiters(Relation table);

#endif
