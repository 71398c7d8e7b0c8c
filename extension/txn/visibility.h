/* visibility.h: a segment's half of a distributed snapshot. */
#ifndef DAMSON_VISIBILITY_H
#define DAMSON_VISIBILITY_H

#include "utils/snapshot.h"

#include "txn/messages.h"

/* Checks the length, and returns a palloc'd copy. */
DamsonView *damson_read_view(const char *bytes, size_t length);

/* For DamsonIsolation. */
void damson_admit_view(const char *bytes, size_t length);
Snapshot damson_view_snapshot(bool fresh);

/* When the transaction is about to end. Never raises. */
void damson_forget_view(void);

#endif
