/* store.h: writes the rows of one load on this node: into stripes, sorted if the table asks for
 * it, or into the heap if they are few.
 *
 * Ownership: a store lives in the memory context that it began in, and may span statements within
 *            its savepoint. Deleting the context abandons it. */
#ifndef DAMSON_STORE_H
#define DAMSON_STORE_H

#include "catalog/placement.h"
#include "load/bundle.h"
#include "table/columns.h"

typedef struct DamsonStore DamsonStore;

/* A load with fewer rows goes to the heap. */
#define DAMSON_STRIPE_MIN_ROWS 1000

/* The rows are written by `command`, with their index entries. Without a placement they keep their
 * order. */
DamsonStore *damson_store_begin(Relation table, const DamsonPlacement *placement,
                                CommandId command);
void damson_store_row(DamsonStore *store, TupleTableSlot *slot);

/* Before the first row: however few they are, they go to a stripe. They are moved or changed
 * rows, so the cumulative statistics do not count them as inserted. */
void damson_store_keep_cold(DamsonStore *store);

/* Likewise, for rows that only move. Their keys were checked when they were written. */
void damson_store_moved_rows(DamsonStore *store);

/* Likewise, for a rewrite's copies. As in any rewrite, index expressions run as the owner. */
void damson_store_copied_rows(DamsonStore *store);
/* The number that the next row will have. Those of the next `count` are consecutive. Only for a
 * store that keeps its rows cold and in order, and only if every row is promised. It may write a
 * stripe, and so wait for another transaction's unique key. */
uint64 damson_store_promise(DamsonStore *store, uint32 count);

/* Reads batches from another node, to the end of the input. */
void damson_store_batches(DamsonStore *store, DmReader *reader);

/* Rows from a COPY's workers. They may be encoded only if the table is not sorted. */
void damson_store_bundle(DamsonStore *store, const DmBundle *bundle);

/* A sort by the placement's order_by, for whoever sorts rows before they come here. */
struct Tuplesortstate *damson_sort_by_order(TupleDesc row_type, const DamsonPlacement *placement);

/* No less than the memory that its rows hold. */
uint64 damson_store_bytes(const DamsonStore *store);

/* Returns how many rows were stored. */
uint64 damson_store_finish(DamsonStore *store);

#endif
