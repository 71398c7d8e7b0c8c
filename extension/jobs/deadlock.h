/* deadlock.h: finds the deadlocks that pass through a session's wait for a job. PostgreSQL cannot
 * see them, because that wait is not for a lock. */
#ifndef DAMSON_JOB_DEADLOCK_H
#define DAMSON_JOB_DEADLOCK_H

/* How often a waiting session looks. It is longer than any wait that a runner gives up by itself.
 */
#define DAMSON_JOB_DEADLOCK_MS 1000

/* Whether a job on the table waits for a lock of this session, itself or through other sessions.
 * Between its transactions a session has only advisory locks. */
bool damson_job_waits_for_us(Oid table);

_Noreturn void damson_raise_job_deadlock(void);

#endif
