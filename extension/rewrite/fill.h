/* fill.h: stores one round's copies in this node's part of the shadow, with their origins.
 *
 * As in a load, they go to stripes, sorted by order_by, or to the heap if they are few.
 *
 * Ownership: a filler lives in the memory context that it began in, and may span requests within
 *            its savepoint. Deleting the context abandons it. */
#ifndef DAMSON_REWRITE_FILL_H
#define DAMSON_REWRITE_FILL_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

typedef struct DamsonFiller DamsonFiller;

DamsonFiller *damson_filler(Relation shadow, CommandId command);

/* Leaves garbage in the current memory context. */
void damson_fill(DamsonFiller *filler, TupleTableSlot *row, int64 origin);
void damson_finish_filling(DamsonFiller *filler);

#endif
