/* queue.h: what the rest of the extension asks of the job queue. */
#ifndef DAMSON_JOB_QUEUE_H
#define DAMSON_JOB_QUEUE_H

#include "jobs/job.h"

/* While the library loads, before the settings' prefix is reserved. */
void damson_jobs_init(void);

/* Whether a job on the table, its partitions or its parents has not ended. */
bool damson_has_open_job(Oid table);

/* For a top-level statement outside a transaction block. Commits, waits for the job to end, and
 * returns in a new transaction, or raises the job's error. */
void damson_run_as_job(const DamsonJobKind *kind, Oid table, const char *query);

/* Likewise, but only waits until the table has no open job. */
void damson_wait_for_jobs(Oid table);

#endif
