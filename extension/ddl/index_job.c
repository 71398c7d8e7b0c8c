#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "nodes/parsenodes.h"
#include "utils/lsyscache.h"

#include "ddl/backfill.h"
#include "ddl/change_job.h"
#include "ddl/index_job.h"

enum { WRITE_ONLY = 1, DELETE_ONLY };

/* PostgreSQL has its own errors for CONCURRENTLY on a partitioned table, and ONLY builds nothing.
 */
static bool accepts_creation(Node *statement, Oid table)
{
    const IndexStmt *index = (const IndexStmt *) statement;
    if (!IsA(statement, IndexStmt) || strcmp(index->accessMethod, "btree") != 0)
        return false;
    return get_rel_relkind(table) == RELKIND_RELATION ||
           (index->relation->inh && !index->concurrent && damson_has_only_damson_rows(table));
}

static bool create_empty(DamsonJob *job)
{
    if (!damson_lock_for_statement(job) || !accepts_creation(job->statement, job->table))
        return false;
    const DamsonInventory *before = damson_take_inventory(job->table);
    castNode(IndexStmt, job->statement)->concurrent = false;
    damson_run_unchecked(job, job->statement);
    const List *tasks = damson_tasks_since(before, &(bool){false});
    if (damson_tasks_build_index(tasks))
        damson_begin_backfill(job, tasks);
    else if (tasks)
        job->schema_state = DAMSON_SCHEMA_PUBLIC;
    return job->phase == 0;
}

static void make_valid(DamsonJob *job, const List *tasks, DamsonIndexState state)
{
    ListCell *cell;
    damson_lock_tree(job, ShareUpdateExclusiveLock);
    foreach (cell, tasks)
        if (((const DamsonTask *) lfirst(cell))->was_valid)
            damson_set_index_state(((const DamsonTask *) lfirst(cell))->object, state);
    job->schema_state = DAMSON_SCHEMA_PUBLIC;
}

static bool create_index(DamsonJob *job)
{
    if (job->phase == 0)
        return create_empty(job);
    if (!damson_advance_backfill(job))
        return false;
    const List *tasks = damson_read_tasks(job);
    make_valid(job, tasks, damson_public_state(tasks));
    return true;
}

const DamsonJobKind damson_create_index_job = {.name = "create index",
                                               .accepts = accepts_creation,
                                               .step = create_index,
                                               .undo = damson_undo_backfill};

/* What a cascade would take, such as a foreign key, needs the index to the end. */
static bool accepts_drop(Node *statement, Oid table)
{
    const DropStmt *drop = (const DropStmt *) statement;
    return IsA(statement, DropStmt) && drop->behavior == DROP_RESTRICT &&
           (!drop->concurrent ||
            (list_length(drop->objects) == 1 && get_rel_relkind(table) == RELKIND_RELATION));
}

static void run_statement(void *job)
{
    damson_job_run_statement(job, ((DamsonJob *) job)->statement);
}

/* Parents come before their partitions. */
static List *doomed_indexes(const DropStmt *drop)
{
    List *tasks = NIL;
    ListCell *name;
    ListCell *cell;
    foreach (name, drop->objects) {
        Oid named = RangeVarGetRelid(makeRangeVarFromNameList(lfirst(name)), NoLock, true);
        foreach (cell, OidIsValid(named) ? find_all_inheritors(named, NoLock, NULL) : NIL) {
            Oid index = lfirst_oid(cell);
            DamsonTask *task = palloc(sizeof *task);
            *task = (DamsonTask){.kind = get_rel_relkind(index) == RELKIND_INDEX
                                             ? DAMSON_TASK_INDEX
                                             : DAMSON_TASK_PARENT_INDEX,
                                 .object = index,
                                 .was_valid = get_index_isvalid(index),
                                 .name = "",
                                 .definition = ""};
            tasks = lappend(tasks, task);
        }
    }
    return tasks;
}

/* The rehearsal raises the statement's errors while the job can still go back. Its lock also ends
 * every query that uses the index, and it moves their predicate locks to the table for good. */
static void hide(DamsonJob *job)
{
    ListCell *cell;
    if (!damson_lock_for_statement(job))
        return;
    damson_job_rehearse(run_statement, job, 0);
    const List *tasks = doomed_indexes(castNode(DropStmt, job->statement));
    foreach (cell, tasks)
        if (((const DamsonTask *) lfirst(cell))->was_valid)
            damson_set_index_state(((const DamsonTask *) lfirst(cell))->object,
                                   DAMSON_INDEX_WRITE_ONLY);
    damson_write_tasks(job, tasks);
    job->phase = WRITE_ONLY;
    job->schema_state = DAMSON_SCHEMA_WRITE_ONLY;
}

static void abandon(DamsonJob *job)
{
    ListCell *cell;
    damson_lock_tree(job, ShareUpdateExclusiveLock);
    foreach (cell, damson_read_tasks(job))
        if (((const DamsonTask *) lfirst(cell))->kind == DAMSON_TASK_INDEX)
            damson_set_index_state(((const DamsonTask *) lfirst(cell))->object,
                                   DAMSON_INDEX_DELETE_ONLY);
    job->phase = DELETE_ONLY;
    job->schema_state = DAMSON_SCHEMA_DELETE_ONLY;
    job->is_past_return = true;
}

static bool drop_index(DamsonJob *job)
{
    castNode(DropStmt, job->statement)->concurrent = false;
    if (job->phase != DELETE_ONLY) {
        (job->phase == 0 ? hide : abandon)(job);
        return false;
    }
    damson_lock_again_for_statement(job);
    run_statement(job);
    job->schema_state = DAMSON_SCHEMA_NONE;
    return true;
}

/* An index that has missed writes is of no more use. */
static bool undo_drop(DamsonJob *job)
{
    if (job->phase == DELETE_ONLY)
        return damson_undo_backfill(job);
    if (get_rel_name(job->table))
        make_valid(job, damson_read_tasks(job), DAMSON_INDEX_VALID);
    return true;
}

const DamsonJobKind damson_drop_index_job = {
    .name = "drop index", .accepts = accepts_drop, .step = drop_index, .undo = undo_drop};
