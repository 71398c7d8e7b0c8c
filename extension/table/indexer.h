/* indexer.h: adds the index entries of rows that the executor did not store, and checks their keys.
 *
 * Ownership: an indexer lives under the memory context that it began in, and holds the indexes
 *            open. Only an abort may abandon it. */
#ifndef DAMSON_INDEXER_H
#define DAMSON_INDEXER_H

#include "executor/tuptable.h"

#include "table/directory.h"

typedef struct DamsonIndexer DamsonIndexer;

/* NULL, which the others accept, if the table has no index. */
DamsonIndexer *damson_indexer_begin(Relation table);

/* The slot has the row's TID. It may wait for a transaction that has written the same key. */
void damson_index_row(DamsonIndexer *indexer, TupleTableSlot *slot);
void damson_indexer_end(DamsonIndexer *indexer);

/* For a stripe that has just been written. */
void damson_index_stripe(Relation table, const DamsonEntry *entry, bool has_checked_keys);

/* The numbers of the table's columns that are not among `used`, a set as from pull_varattnos. */
Bitmapset *damson_unused_columns(Relation table, const Bitmapset *used);

#endif
