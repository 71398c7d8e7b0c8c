/* backfill.h: the steps that take a job's tasks from delete only through reorganization, and back.
 * jobs/README.md says why they are correct. */
#ifndef DAMSON_BACKFILL_H
#define DAMSON_BACKFILL_H

#include "storage/lockdefs.h"

#include "ddl/node_work.h"

/* Runs a statement that reads none of the table's rows: see table/checked.h. */
void damson_run_unchecked(const DamsonJob *job, Node *statement);

/* Ends a job's first step, which has made the tasks' objects under a lock that excludes writers. */
void damson_begin_backfill(DamsonJob *job, const List *tasks);

/* Does nothing, and returns true, once every row has been seen to. */
bool damson_advance_backfill(DamsonJob *job);

/* Before the last step takes its locks. The state in which its indexes become public. */
DamsonIndexState damson_public_state(const List *tasks);

/* A kind's `undo`, which drops the tasks' objects. */
bool damson_undo_backfill(DamsonJob *job);

/* Takes the lock on the job's table and its partitions. */
void damson_lock_tree(const DamsonJob *job, LOCKMODE mode);

#endif
