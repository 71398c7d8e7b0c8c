#include "postgres.h"

#include "catalog/pg_constraint.h"
#include "commands/defrem.h"
#include "nodes/parsenodes.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "ddl/backfill.h"
#include "ddl/change_job.h"
#include "ddl/constraint_job.h"
#include "ddl/refusals.h"
#include "jobs/names.h"
#include "table/checked.h"

/* An action's need of the rows, the greater the later. */
typedef enum { NEEDS_NONE, NEEDS_BACKFILL, NEEDS_LOCK } Need;

typedef struct {
    const DamsonJob *job;
    List *tasks;
    bool are_separable;
} Run;

static Need need_of_constraint(const Constraint *constraint)
{
    switch (constraint->contype) {
    case CONSTR_CHECK:
        return constraint->skip_validation ? NEEDS_NONE : NEEDS_BACKFILL;
    case CONSTR_PRIMARY:
    case CONSTR_UNIQUE:
        return constraint->indexname || constraint->deferrable ? NEEDS_LOCK : NEEDS_BACKFILL;
    case CONSTR_NOTNULL: /* only a table's constraint names its column */
        return constraint->keys && !constraint->skip_validation ? NEEDS_BACKFILL : NEEDS_NONE;
    case CONSTR_DEFAULT:
    case CONSTR_NULL:
        return NEEDS_NONE;
    default:
        return NEEDS_LOCK;
    }
}

static Need need_of_change(const AlterTableCmd *change)
{
    Need need = NEEDS_NONE;
    ListCell *cell;
    switch (change->subtype) {
    case AT_AddColumn:
        foreach (cell, castNode(ColumnDef, change->def)->constraints)
            need = Max(need, need_of_constraint(lfirst(cell)));
        return need;
    case AT_AddConstraint:
        return need_of_constraint(castNode(Constraint, change->def));
    case AT_SetNotNull:
        return NEEDS_BACKFILL;
    case AT_AlterColumnType:
    case AT_AlterConstraint:
    case AT_AttachPartition:
    case AT_ValidateConstraint:
        return NEEDS_LOCK;
    default:
        return NEEDS_NONE;
    }
}

static bool accepts(Node *statement, Oid table)
{
    Need need = NEEDS_NONE;
    ListCell *cell;
    if (!IsA(statement, AlterTableStmt))
        return false;
    foreach (cell, ((AlterTableStmt *) statement)->cmds)
        need = Max(need, need_of_change(lfirst(cell)));
    if (need != NEEDS_BACKFILL)
        return false;
    damson_refuse_unsupported(statement);
    return damson_has_only_damson_rows(table);
}

static void run_and_compare(void *argument)
{
    Run *run = argument;
    const DamsonInventory *before = damson_take_inventory(run->job->table);
    damson_run_unchecked(run->job, run->job->statement);
    ListCell *cell;
    foreach (cell, damson_tasks_since(before, &run->are_separable))
        if (damson_task_reads_rows(lfirst(cell)))
            run->tasks = lappend(run->tasks, lfirst(cell));
}

/* A stand-in has the final name if that is free, since a writer's error shows it. */
static void add_stand_in_index(DamsonTask *task)
{
    Oid schema = get_rel_namespace(task->table);
    const char *name = OidIsValid(get_relname_relid(task->name, schema))
                           ? ChooseRelationName(task->name, NULL, "new", schema, false)
                           : task->name;
    damson_job_run_unheard(
        psprintf("CREATE UNIQUE INDEX %s%s", quote_identifier(name), task->definition));
    task->object = get_relname_relid(name, schema);
}

static void add_stand_in_check(DamsonTask *task)
{
    Oid schema = get_rel_namespace(task->table);
    const char *name = task->name;
    if (task->kind == DAMSON_TASK_NOT_NULL)
        name = ChooseConstraintName(name, NULL, "not_null", schema, NIL);
    else if (ConstraintNameIsUsed(CONSTRAINT_RELATION, task->table, name))
        name = ChooseConstraintName(name, NULL, "new", schema, NIL);
    damson_job_run_unheard(psprintf("ALTER TABLE %s ADD CONSTRAINT %s CHECK (%s) NOT VALID",
                                    damson_qualified_name(task->table), quote_identifier(name),
                                    task->definition));
    task->object = get_relation_constraint_oid(task->table, name, false);
}

static void add_stand_ins(const DamsonJob *job, const List *tasks)
{
    ListCell *cell;
    int level = NewGUCNestLevel();
    set_config_option("default_tablespace", "", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
                      ERROR, false); /* a definition names any other than the database's */
    damson_take_rows_as_checked(job->table);
    foreach (cell, tasks) {
        DamsonTask *task = lfirst(cell);
        (task->kind == DAMSON_TASK_INDEX ? add_stand_in_index : add_stand_in_check)(task);
    }
    AtEOXact_GUC(true, level);
}

static bool begin(DamsonJob *job)
{
    Run rehearsal = {.job = job};
    if (!damson_lock_for_statement(job) || !accepts(job->statement, job->table))
        return false;
    bool is_online = damson_job_rehearse(run_and_compare, &rehearsal, DAMSON_NEEDS_REWRITE) &&
                     rehearsal.are_separable;
    if (is_online && rehearsal.tasks) {
        add_stand_ins(job, rehearsal.tasks);
        damson_begin_backfill(job, rehearsal.tasks);
        return false;
    }
    (is_online ? damson_run_unchecked : damson_job_run_statement)(job, job->statement);
    job->schema_state = DAMSON_SCHEMA_PUBLIC;
    return true;
}

static void free_name(const DamsonTask *task)
{
    if (task->kind == DAMSON_TASK_INDEX)
        damson_rename_index(
            task->object,
            ChooseRelationName("damson", NULL, "stand_in", get_rel_namespace(task->table), false));
    else
        damson_drop_check(task->table, task->object);
}

static _Noreturn void refuse_other_meaning(const DamsonJob *job)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("the statement on table \"%s\" changed its meaning while its job was running",
                   get_rel_name(job->table)),
            errdetail("Something that it names was renamed or replaced."));
}

/* Takes it out of the list. */
static const DamsonTask *take_match(List **done, const DamsonTask *needed)
{
    ListCell *cell;
    foreach (cell, *done) {
        const DamsonTask *task = lfirst(cell);
        if (task->kind == needed->kind && task->table == needed->table &&
            strcmp(task->definition, needed->definition) == 0) {
            *done = foreach_delete_current(*done, cell);
            return task;
        }
    }
    return NULL;
}

static void finish(DamsonJob *job)
{
    List *done = damson_read_tasks(job);
    DamsonIndexState public_state = damson_public_state(done);
    Run run = {.job = job};
    ListCell *cell;
    damson_lock_again_for_statement(job);
    foreach (cell, done)
        free_name(lfirst(cell));
    run_and_compare(&run);
    foreach (cell, run.tasks) {
        const DamsonTask *needed = lfirst(cell);
        const DamsonTask *stand_in = take_match(&done, needed);
        if (stand_in == NULL)
            refuse_other_meaning(job);
        if (needed->kind != DAMSON_TASK_INDEX)
            continue;
        damson_swap_index_files(needed->object, stand_in->object);
        damson_drop_index(stand_in->object);
        damson_set_index_state(needed->object, public_state);
    }
    if (done != NIL || !run.are_separable)
        refuse_other_meaning(job);
    job->schema_state = DAMSON_SCHEMA_PUBLIC;
}

static bool step(DamsonJob *job)
{
    if (job->phase == 0)
        return begin(job);
    if (!damson_advance_backfill(job))
        return false;
    finish(job);
    return true;
}

const DamsonJobKind damson_constraint_job = {
    .name = "add constraint", .accepts = accepts, .step = step, .undo = damson_undo_backfill};
