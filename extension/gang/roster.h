/* roster.h: which of the coordinator's sessions are waiting for segments, in shared memory. */
#ifndef DAMSON_ROSTER_H
#define DAMSON_ROSTER_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct {
    int pid;
    TimestampTz since;
    TimestampTz transaction_start;
} DamsonWaiter;

void damson_reserve_roster(void);

/* Says whether this session has requests running. Never raises. */
void damson_roster_set_waiting(bool waiting);

/* Raises 40P01 if this session's wait has been found to be a deadlock. */
void damson_roster_check_verdict(void);

/* The palloc'd DamsonWaiters that have waited for at least this long. */
List *damson_roster_waiters(int least_ms);

/* Has no effect if that wait is over. */
void damson_roster_condemn(const DamsonWaiter *victim, const char *detail);

#endif
