/* deal.h: which nodes read a table for its shadow, and which get each copy.
 *
 * A *node* is 0 for the coordinator, and else a segment's number plus 1. A *parcel* holds rows for
 * one node: batches, each followed by its rows' origins.
 *
 * Ownership: a dealer and its parcels live in the memory context that it began in. */
#ifndef DAMSON_REWRITE_DEAL_H
#define DAMSON_REWRITE_DEAL_H

#include "nodes/bitmapset.h"

#include "rewrite/fill.h"
#include "rewrite/plan.h"
#include "rewrite/read.h"

#define DAMSON_COORDINATOR 0

Bitmapset *damson_source_nodes(const DamsonShadowPlan *plan, Relation table, Relation shadow);
Bitmapset *damson_target_nodes(const DamsonShadowPlan *plan);

typedef struct DamsonDealer DamsonDealer;

/* For rows of the shadow. Those that stay on this node go to `own`. */
DamsonDealer *damson_dealer(const DamsonShadowPlan *plan, Relation table, Relation shadow,
                            DamsonFiller *own);

/* For rows of the table, which all go to the coordinator. */
DamsonDealer *damson_dealer_to_coordinator(Relation table);

/* Returns whether the parcels have room for more. */
bool damson_deal(DamsonDealer *dealer, TupleTableSlot *row, int64 origin);

/* Appends, for each parcel, its node, its size and its bytes. */
void damson_put_parcels(DamsonDealer *dealer, DmBuffer *buffer);

/* Visits all of a parcel's rows, whatever the visitor says. */
void damson_unpack(DmReader parcel, Relation layout, DamsonRowVisitor visit, void *state);

#endif
