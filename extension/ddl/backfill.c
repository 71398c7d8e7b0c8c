#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "ddl/backfill.h"
#include "jobs/wait.h"
#include "table/checked.h"
#include "table/estimate.h"

/* A longer transaction does not hold up the job. It is kept off the new index instead. */
#define SNAPSHOT_PATIENCE_MS 200

enum { LOADING = 1, AWAITING_WRITERS, WALKING, COMPLETE };

void damson_run_unchecked(const DamsonJob *job, Node *statement)
{
    int level = NewGUCNestLevel();
    damson_take_rows_as_checked(job->table);
    damson_job_run_statement(job, statement);
    AtEOXact_GUC(true, level);
}

void damson_lock_tree(const DamsonJob *job, LOCKMODE mode)
{
    damson_job_lock(find_all_inheritors(job->table, NoLock, NULL), mode);
    if (get_rel_name(job->table) == NULL)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("the job's table was dropped"));
}

static int64 expected_rows(const DamsonTask *task)
{
    Relation table = table_open(task->table, NoLock);
    double rows = damson_row_estimate(table);
    table_close(table, NoLock);
    return (int64) rows;
}

void damson_begin_backfill(DamsonJob *job, const List *tasks)
{
    ListCell *cell;
    PushActiveSnapshot(GetTransactionSnapshot());
    foreach (cell, tasks) {
        DamsonTask *task = lfirst(cell);
        if (task->kind == DAMSON_TASK_INDEX)
            damson_set_index_state(task->object, DAMSON_INDEX_DELETE_ONLY);
        else if (task->kind == DAMSON_TASK_PARENT_INDEX)
            damson_set_index_state(task->object, DAMSON_INDEX_WRITE_ONLY);
        task->is_loaded = task->kind != DAMSON_TASK_INDEX;
        task->is_done = !damson_task_reads_rows(task);
        job->rows_expected += damson_task_reads_rows(task) ? expected_rows(task) : 0;
    }
    PopActiveSnapshot();
    job->phase = damson_tasks_build_index(tasks) ? LOADING : AWAITING_WRITERS;
    job->schema_state =
        damson_tasks_build_index(tasks) ? DAMSON_SCHEMA_DELETE_ONLY : DAMSON_SCHEMA_WRITE_ONLY;
    damson_write_tasks(job, tasks);
}

/* Each returns whether it has got through all tasks. Small ones share a step. */
static bool load_some(DamsonJob *job, const List *tasks)
{
    int64 sorted_rows = 0;
    ListCell *cell;
    foreach (cell, tasks) {
        DamsonTask *task = lfirst(cell);
        if (task->is_loaded)
            continue;
        if (sorted_rows >= job->batch_rows)
            return false;
        sorted_rows += expected_rows(task);
        job->rows_done += damson_load_index(task);
    }
    return true;
}

static bool walk_some(DamsonJob *job, const List *tasks)
{
    int64 end = job->rows_done + job->batch_rows;
    ListCell *cell;
    foreach (cell, tasks) {
        DamsonTask *task = lfirst(cell);
        if (!task->is_done && job->rows_done < end)
            job->rows_done += damson_walk_task(task, job->batch_rows);
        if (!task->is_done)
            return false;
    }
    return true;
}

bool damson_advance_backfill(DamsonJob *job)
{
    if (job->phase == COMPLETE)
        return true;
    const List *tasks = damson_read_tasks(job);
    if (job->phase == AWAITING_WRITERS && damson_tasks_build_index(tasks))
        damson_job_wait_for_lockers(find_all_inheritors(job->table, NoLock, NULL), ShareLock);
    damson_lock_tree(job, ShareUpdateExclusiveLock);
    PushActiveSnapshot(GetTransactionSnapshot());
    damson_job_note_snapshot(job, GetActiveSnapshot());
    if (job->phase != LOADING) {
        job->schema_state = DAMSON_SCHEMA_REORGANIZATION;
        job->phase = walk_some(job, tasks) ? COMPLETE : WALKING;
    } else if (load_some(job, tasks)) {
        job->schema_state = DAMSON_SCHEMA_WRITE_ONLY;
        job->phase = AWAITING_WRITERS;
    }
    PopActiveSnapshot();
    if (job->phase == COMPLETE || job->rows_done > job->rows_expected)
        job->rows_expected = job->rows_done;
    damson_write_tasks(job, tasks);
    return false;
}

DamsonIndexState damson_public_state(const List *tasks)
{
    return !damson_tasks_build_index(tasks) || damson_job_outwait_snapshots(SNAPSHOT_PATIENCE_MS)
               ? DAMSON_INDEX_PUBLIC
               : DAMSON_INDEX_PUBLIC_LATER;
}

/* This needs no lock that waits for clients, so a unique index stops refusing their rows at once.
 */
static void stop_writing(DamsonJob *job, const List *tasks)
{
    ListCell *cell;
    damson_lock_tree(job, ShareUpdateExclusiveLock);
    foreach (cell, tasks) {
        const DamsonTask *task = lfirst(cell);
        if (task->kind == DAMSON_TASK_INDEX && get_rel_name(task->object))
            damson_set_index_state(task->object, DAMSON_INDEX_DELETE_ONLY);
    }
    job->schema_state = DAMSON_SCHEMA_DELETE_ONLY;
}

/* A parent index takes its partitions' along, and comes before them. */
static void drop_objects(DamsonJob *job, const List *tasks)
{
    ListCell *cell;
    damson_lock_tree(job, AccessExclusiveLock);
    damson_job_be_impatient();
    foreach (cell, tasks)
        if (((const DamsonTask *) lfirst(cell))->kind == DAMSON_TASK_ADOPTED_INDEX)
            damson_detach_index(((const DamsonTask *) lfirst(cell))->object);
    foreach (cell, tasks) {
        const DamsonTask *task = lfirst(cell);
        if (task->kind == DAMSON_TASK_INDEX || task->kind == DAMSON_TASK_PARENT_INDEX)
            damson_drop_index(task->object);
        else if (damson_task_reads_rows(task))
            damson_drop_check(task->table, task->object);
    }
    job->schema_state = DAMSON_SCHEMA_NONE;
}

bool damson_undo_backfill(DamsonJob *job)
{
    if (get_rel_name(job->table) == NULL)
        return true;
    const List *tasks = damson_read_tasks(job);
    bool is_written =
        damson_tasks_build_index(tasks) && job->schema_state > DAMSON_SCHEMA_DELETE_ONLY;
    (is_written ? stop_writing : drop_objects)(job, tasks);
    return !is_written;
}
