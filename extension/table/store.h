/* store.h: writes the rows of one load into stripes on this node, sorted if the table asks for it.
 *
 * Ownership: a store lives in the memory context that it began in, and may span statements within
 *            its savepoint. Deleting the context abandons it. */
#ifndef DAMSON_STORE_H
#define DAMSON_STORE_H

#include "catalog/placement.h"
#include "table/columns.h"

typedef struct DamsonStore DamsonStore;

/* The stripes are entered in the directory as written by `command`. */
DamsonStore *damson_store_begin(Relation table, const DamsonPlacement *placement,
                                CommandId command);
void damson_store_row(DamsonStore *store, TupleTableSlot *slot);

/* Reads batches from another node, to the end of the input. */
void damson_store_batches(DamsonStore *store, DmReader *reader);

/* No less than the memory that its rows hold. */
uint64 damson_store_bytes(const DamsonStore *store);

/* Returns how many rows were stored. */
uint64 damson_store_finish(DamsonStore *store);

#endif
