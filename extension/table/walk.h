/* walk.h: visits a table's rows on this node in batches, each in a transaction of its own.
 *
 * It visits every row that was there at its first batch and is not changed before its last. Upkeep
 * may move rows between batches. A moved row gets a higher number than any before it, and the walk
 * takes the hot rows first and then the stripes up to the very last, so it meets the row again. */
#ifndef DAMSON_WALK_H
#define DAMSON_WALK_H

#include "executor/tuptable.h"
#include "nodes/bitmapset.h"
#include "utils/relcache.h"

/* Stored between batches. */
typedef struct {
    bool has_begun, is_done;
    BlockNumber next_block, end_block;
    uint64 next_row;
    uint64 skipped_count;
    uint64 skipped[FLEXIBLE_ARRAY_MEMBER]; /* the first rows of stripes, ascending */
} DamsonWalk;

/* The slot's TID is the row's own, also within a HOT chain. */
typedef struct {
    TupleTableSlot *slot;    /* from table_slot_create */
    const Bitmapset *unused; /* columns that may come as NULL */
    void (*visit)(void *state);
    void *state;
} DamsonVisitor;

size_t damson_walk_bytes(const DamsonWalk *walk);

/* A walk that skips the stripes which the active snapshot sees. Also counts their rows. */
DamsonWalk *damson_walk_past_stripes(Relation table, uint64 *rows);

/* Under the active snapshot and ShareUpdateExclusiveLock. Ends with a whole block or stripe, and
 * returns how many rows it has visited. */
uint64 damson_walk_batch(Relation table, DamsonWalk *walk, uint64 batch_rows,
                         const DamsonVisitor *visitor);

#endif
