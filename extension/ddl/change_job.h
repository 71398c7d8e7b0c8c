/* change_job.h: the job that runs its statement as it is, in one step. It takes whatever no other
 * kind does, and spares clients only the wait for the locks. */
#ifndef DAMSON_CHANGE_JOB_H
#define DAMSON_CHANGE_JOB_H

#include "jobs/job.h"

extern const DamsonJobKind damson_change_job;

/* Takes the locks that the job's statement will need on its table and partitions. Returns false if
 * the statement's name has come to mean another table. */
bool damson_lock_for_statement(const DamsonJob *job);

/* The same for a job that has begun. It cannot follow the name, and so fails. */
void damson_lock_again_for_statement(const DamsonJob *job);

#endif
