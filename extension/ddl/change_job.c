#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "compat/calls.h"
#include "ddl/change_job.h"
#include "ddl/refusals.h"
#include "jobs/kinds.h"
#include "jobs/wait.h"

static LOCKMODE lock_mode(Node *statement)
{
    if (IsA(statement, AlterTableStmt))
        return AlterTableGetLockLevel(((AlterTableStmt *) statement)->cmds);
    return IsA(statement, IndexStmt) ? ShareLock : AccessExclusiveLock;
}

/* ATTACH and DETACH name one partition, and leave the others alone. */
static const RangeVar *named_partition(Node *statement)
{
    if (!IsA(statement, AlterTableStmt))
        return NULL;
    const AlterTableCmd *first = linitial(((AlterTableStmt *) statement)->cmds);
    return first->def && IsA(first->def, PartitionCmd) ? ((PartitionCmd *) first->def)->name : NULL;
}

bool damson_lock_for_statement(const DamsonJob *job)
{
    const RangeVar *partition_name = named_partition(job->statement);
    LOCKMODE mode = lock_mode(job->statement);
    if (partition_name == NULL) {
        damson_job_lock(find_all_inheritors(job->table, NoLock, NULL), mode);
    } else {
        Oid partition = RangeVarGetRelid(partition_name, NoLock, true);
        List *tables =
            get_rel_name(partition) && object_ownercheck(RelationRelationId, partition, GetUserId())
                ? find_all_inheritors(partition, NoLock, NULL)
                : NIL;
        if (mode == AccessExclusiveLock)
            tables = lcons_oid(job->table, tables);
        else
            damson_job_lock(list_make1_oid(job->table), mode);
        damson_job_lock(tables, AccessExclusiveLock);
    }
    if (mode > ShareUpdateExclusiveLock || partition_name)
        damson_job_be_impatient();
    return damson_job_target(job->statement) == job->table;
}

void damson_lock_again_for_statement(const DamsonJob *job)
{
    if (!damson_lock_for_statement(job))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the statement no longer names its job's table"),
                errdetail("The table was dropped, or a schema changed, while the job ran."));
}

/* PostgreSQL's concurrent forms end their own transactions. */
static bool accepts(Node *statement, Oid table)
{
    damson_refuse_unsupported(statement);
    return !(IsA(statement, IndexStmt) && ((IndexStmt *) statement)->concurrent) &&
           !(IsA(statement, DropStmt) && ((DropStmt *) statement)->concurrent);
}

static bool step(DamsonJob *job)
{
    if (!damson_lock_for_statement(job))
        return false;
    damson_job_run_statement(job, job->statement);
    job->schema_state = DAMSON_SCHEMA_PUBLIC;
    return true;
}

const DamsonJobKind damson_change_job = {.name = "alter table", .accepts = accepts, .step = step};
