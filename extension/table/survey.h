/* survey.h: decides which of a table's rows are worth moving into new stripes.
 *
 * A change is *settled* once it precedes the node's horizon, so that every snapshot, present or
 * future, local or distributed, sees it.
 *
 * Ownership: everything is palloc'd. */
#ifndef DAMSON_SURVEY_H
#define DAMSON_SURVEY_H

#include "table/directory.h"
#include "table/visible.h"

/* The background job waits until there is enough to do. VACUUM does what it can. */
typedef enum { DAMSON_THRIFTY, DAMSON_THOROUGH } DamsonEffort;

/* What remains to be moved: some stripes, and then a range of the heap fork. */
typedef struct {
    DamsonStorage storage;
    DamsonEntry *stripes;
    uint32 stripe_count;
    BlockNumber next_block;
    BlockNumber end_block;
} DamsonMoves;

/* Needs no more than a reader's lock. The result is allocated in `context`. */
DamsonMoves damson_survey(Relation table, DamsonEffort effort, MemoryContext context);

static inline bool damson_has_moves(const DamsonMoves *moves)
{
    return moves->stripe_count > 0 || moves->next_block < moves->end_block;
}

typedef struct {
    DamsonVisibleStripe rows; /* without those that any transaction has deleted or is deleting */
    uint32 unsettled_count;   /* of the deleted rows */
    uint32 mark_count;
} DamsonWear;

DamsonWear damson_stripe_wear(Relation table, const DamsonEntry *entry, TransactionId horizon);

#endif
