/* wait.h: how a job's step waits for other transactions, on every node, without holding them up.
 *
 * Call these at the start of a step, with no snapshot and before any write. `tables` is a list of
 * OIDs of tables or indexes; partitions are not implied, and what has been dropped is skipped.
 * A wait can be cancelled, obeys the submitter's lock_timeout, and may give the worker to another
 * job. Each of these is an error, which the step must let pass. */
#ifndef DAMSON_JOB_WAIT_H
#define DAMSON_JOB_WAIT_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

/* Waits until the transactions that now hold a lock that conflicts with `mode` have ended. Takes no
 * lock. ShareLock waits for writers, and AccessExclusiveLock for readers too. After a step has
 * changed the table's relcache entry, this in the next step ends all use of the version before. */
void damson_job_wait_for_lockers(const List *tables, LOCKMODE mode);

/* Locks the tables on every node until the step ends. If `mode` would hold up clients, it waits for
 * the present holders without queueing, then queues for a few milliseconds, and so on until it has
 * them all. Autovacuum and upkeep give way to it. */
void damson_job_lock(const List *tables, LOCKMODE mode);

/* For a step that holds up clients, and may need locks that it could not foresee. From here on it
 * waits only briefly for one, and otherwise is rolled back and called again. */
void damson_job_be_impatient(void);

/* Whether another session of this database, not a job's, has a snapshot that may not see every
 * transaction that has committed by now. The second waits until those snapshots are gone. */
bool damson_job_has_older_snapshots(void);
void damson_job_wait_for_snapshots(void);

/* Returns whether they have gone in time. */
bool damson_job_outwait_snapshots(int patience_ms);

#endif
