/* waiting.h: the queue's own side of wait.h. */
#ifndef DAMSON_JOB_WAITING_H
#define DAMSON_JOB_WAITING_H

/* While the library loads. */
void damson_serve_waits(void);

/* Before each step. `failures` is how often in a row it has failed, which makes it more patient. */
void damson_begin_waits(int failures);

/* After the step has failed for a lock: whether that was only for damson_job_be_impatient. */
bool damson_was_impatient(void);

/* Whether any session but a job's has a snapshot, in any database. */
bool damson_has_active_clients(void);

#endif
