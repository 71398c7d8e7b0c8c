/* bulk_change.h: changes many of this node's rows for one command, a batch at a time.
 *
 * It never waits for a row. One that another transaction has changed or locked, whether that has
 * committed or not, is left alone and reported, so that the executor can deal with it as usual.
 * Indexes are kept up to date, and unique ones checked, by the time that it has finished.
 * The caller has checked the other constraints, and holds RowExclusiveLock.
 *
 * Ownership: lives in the memory context that it began in. Only an abort may abandon it. */
#ifndef DAMSON_BULK_CHANGE_H
#define DAMSON_BULK_CHANGE_H

#include "executor/tuptable.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

typedef enum {
    DAMSON_CHANGED,
    DAMSON_ALREADY_CHANGED, /* by this command, perhaps earlier in the same batch */
    DAMSON_CONTESTED
} DamsonOutcome;

typedef struct DamsonBulkChange DamsonBulkChange;

DamsonBulkChange *damson_bulk_begin(Relation table, CommandId command, Snapshot snapshot);

/* TIDs come in any order, at most DM_BATCH_ROWS at a time. `rows` are virtual slots.
 * If the rows `move_away` to other segments, a writer that meets one later gets 40001. */
void damson_bulk_delete(DamsonBulkChange *change, const ItemPointerData *tids, uint32 count,
                        bool move_away, DamsonOutcome *outcomes);
void damson_bulk_update(DamsonBulkChange *change, const ItemPointerData *tids,
                        TupleTableSlot **rows, uint32 count, DamsonOutcome *outcomes);
void damson_bulk_insert(DamsonBulkChange *change, TupleTableSlot **rows, uint32 count);

void damson_bulk_finish(DamsonBulkChange *change);

#endif
