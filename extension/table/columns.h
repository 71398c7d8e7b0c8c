/* columns.h: a table's rows as vectors, one for each column that is not dropped.
 *
 * Ownership: everything is made in the current memory context, and dies with it. */
#ifndef DAMSON_COLUMNS_H
#define DAMSON_COLUMNS_H

#include "executor/tuptable.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"

#include "base/bytes.h"
#include "catalog/codec.h"
#include "stripe/stripe.h"

typedef struct {
    AttrNumber number;
    Oid collation;
    bool portable;
    DamsonCodec codec;
} DamsonColumn;

typedef struct {
    uint32 count;
    DamsonColumn *items;
    DmType *types;
} DamsonColumns;

DamsonColumns damson_columns(Relation table);

/* Between nodes, a table goes by its name and its columns by their order. This takes a multiple of
 * 8 bytes. Opening checks that the columns are laid out alike on both nodes, and no privilege. */
void damson_put_table(DmBuffer *buffer, Relation table);
Relation damson_open_table(DmReader *reader, LOCKMODE lock);

/* Both replace the vectors of types that are not portable. */
void damson_export_columns(const DamsonColumns *columns, DmVector *vectors, uint32 count,
                           DmArena *arena);
uint32 damson_import_batch(const DamsonColumns *columns, DmReader *reader, DmVector *vectors,
                           DmArena *arena);

/* The datums are palloc'd. */
void damson_row_to_slot(const DamsonColumns *columns, const DmVector *vectors, uint32 row,
                        TupleTableSlot *slot);

/* How a stripe holds a table's columns. */
typedef struct {
    DamsonColumns columns; /* those that are wanted and stored */
    int32 *positions;      /* theirs in the stripe */
    List *added;           /* the numbers of those that are wanted, and younger than the stripe */
} DamsonStoredColumns;

DamsonStoredColumns damson_stored_columns(TupleDesc row_type, const DmStripe *stripe,
                                          const Bitmapset *unwanted);
void damson_stored_row_to_slot(const DamsonStoredColumns *stored, const DmVector *vectors,
                               uint32 row, TupleTableSlot *slot);

/* Collects rows, and hands them on a batch at a time. */
typedef struct DamsonCollector DamsonCollector;

/* May replace the vectors. What it allocates in `arena` or with palloc lasts until it returns. */
typedef void (*DamsonBatchSink)(void *target, DmVector *vectors, uint32 count, DmArena *arena);

DamsonCollector *damson_collector(const DamsonColumns *columns, DamsonBatchSink sink, void *target);
void damson_collect(DamsonCollector *collector, TupleTableSlot *slot);
void damson_collector_flush(DamsonCollector *collector);

/* Roughly what all the rows so far would take in memory. */
uint64 damson_collected_bytes(const DamsonCollector *collector);

#endif
