/* removal.h: stripe files that go when the current transaction or savepoint ends.
 *
 * The list is in this backend's memory. It outlives PREPARE, and is acted on when a later
 * transaction of this backend ends and finds the prepared one finished. What a crash or a
 * disconnection makes it forget is left to the sweep. */
#ifndef DAMSON_REMOVAL_H
#define DAMSON_REMOVAL_H

#include "access/xact.h"

void damson_remove_on_abort(uint64 stripe_id);

/* The caller holds an exclusive lock on the stripe's table, so no reader can need the file. */
void damson_remove_on_commit(uint64 stripe_id);
void damson_remove_folder_on_commit(Oid database);

void damson_removal_end_transaction(XactEvent event);
void damson_removal_end_savepoint(SubXactEvent event, SubTransactionId savepoint);

#endif
