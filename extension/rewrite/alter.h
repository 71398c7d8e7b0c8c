/* alter.h: has PostgreSQL run the job's statement on tables that were emptied, which takes it no
 * time. That is done twice: as a rehearsal, which shows what the shadows must look like, and at the
 * swap. The caller holds AccessExclusiveLock on the table and its partitions. */
#ifndef DAMSON_REWRITE_ALTER_H
#define DAMSON_REWRITE_ALTER_H

#include "jobs/job.h"

/* Raises the statement's errors, but for those that rows cause, and changes nothing. Gives a
 * DamsonShadowPlan for each table to copy. Returns false if a check would need the table's new row
 * type, which no shadow has. */
bool damson_rehearse(const DamsonJob *job, List **plans);

/* On all nodes. The shadows are complete, and locked. */
void damson_swap(const DamsonJob *job, const List *plans);

#endif
