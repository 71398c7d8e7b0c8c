/* survey.h: decides which of a table's rows are worth moving, and which marks folding.
 *
 * A change is *settled* once it precedes the node's horizon, so that every snapshot, present or
 * future, local or distributed, sees it.
 *
 * Ownership: everything is palloc'd. */
#ifndef DAMSON_SURVEY_H
#define DAMSON_SURVEY_H

#include "access/transam.h"

#include "table/directory.h"
#include "table/visible.h"

static inline bool damson_is_settled(DamsonStamp stamp, TransactionId horizon)
{
    return stamp.fate == DAMSON_COMMITTED && TransactionIdPrecedes(stamp.xid, horizon);
}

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

typedef struct {
    DamsonMoves moves;
    DamsonEntry *cluttered; /* stripes that stay, and have marks to fold */
    uint32 cluttered_count;
} DamsonSurvey;

/* Needs no more than a reader's lock. The result is allocated in `context`. */
DamsonSurvey damson_survey(Relation table, DamsonEffort effort, MemoryContext context);

static inline bool damson_has_moves(const DamsonMoves *moves)
{
    return moves->stripe_count > 0 || moves->next_block < moves->end_block;
}

typedef struct {
    DamsonVisibleStripe rows; /* without those that any transaction has deleted or is deleting */
    uint32 unsettled_count;   /* of the deleted rows */
    uint32 settled_marks;
} DamsonWear;

DamsonWear damson_stripe_wear(Relation table, const DamsonEntry *entry, TransactionId horizon);

/* Reads a surveyed stripe's entry again. False if the stripe has been removed since. */
bool damson_stripe_remains(Relation table, const DamsonEntry *surveyed);

#endif
