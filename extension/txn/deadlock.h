/* deadlock.h: finds the deadlocks that no single node can see. Invariants 16 and 17. */
#ifndef DAMSON_DEADLOCK_H
#define DAMSON_DEADLOCK_H

#include "gang/connection.h"
#include "gang/inquiry.h"

/* An SQL expression for a segment: the coordinator's process behind the pg_stat_activity row called
 * `row`, or NULL. */
#define DAMSON_SESSION_OF(row)                                                                     \
    "substring(" row ".application_name FROM '^" DAMSON_GANG_NAME "([0-9]{1,9})$')"

/* For the monitor. */
void damson_break_deadlocks(DamsonInquiry *inquiry);

#endif
