/* recovery.h: finishes the prepared transactions that a crash or a lost connection left behind. */
#ifndef DAMSON_RECOVERY_H
#define DAMSON_RECOVERY_H

#include "gang/inquiry.h"
#include "txn/messages.h"

/* For the monitor. Starts a resolver in each database that has a transaction in doubt, and returns
 * whether there is one. `view` is from before the call. */
bool damson_start_recovery(DamsonInquiry *inquiry, const DamsonView *view);

PGDLLEXPORT void damson_resolver_main(Datum unused);

#endif
