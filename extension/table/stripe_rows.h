/* stripe_rows.h: reads a stripe from end to end, a row at a time.
 *
 * Ownership: a reader lives under the memory context that it began in. Only an abort may abandon
 *            it, and it must not outlive its savepoint. */
#ifndef DAMSON_STRIPE_ROWS_H
#define DAMSON_STRIPE_ROWS_H

#include "executor/tuptable.h"
#include "nodes/bitmapset.h"

#include "table/visible.h"

typedef struct DamsonStripeRows DamsonStripeRows;

/* `unwanted` holds the attribute numbers of columns that may come as NULL. If the file
 * `may_be_gone` and is, the result is NULL. */
DamsonStripeRows *damson_stripe_rows_begin(Relation table, const DamsonVisibleStripe *stripe,
                                           const Bitmapset *unwanted, bool may_be_gone);

/* Stores the next row that is not deleted, with its TID, as a virtual tuple that lasts until the
 * next call. */
bool damson_stripe_rows_next(DamsonStripeRows *reader, TupleTableSlot *slot);
void damson_stripe_rows_end(DamsonStripeRows *reader);

#endif
