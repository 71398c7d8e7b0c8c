#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "compat/calls.h"
#include "ddl/conversion.h"
#include "ddl/replay.h"
#include "ddl/routing.h"
#include "jobs/guard.h"
#include "jobs/kinds.h"
#include "jobs/queue.h"

static bool skips_index(const IndexStmt *index, Oid table)
{
    Oid schema = get_rel_namespace(table);
    if (!index->if_not_exists || !OidIsValid(get_relname_relid(index->idxname, schema)) ||
        object_aclcheck(NamespaceRelationId, schema, GetUserId(), ACL_CREATE) != ACLCHECK_OK)
        return false;
    ereport(NOTICE, errcode(ERRCODE_DUPLICATE_TABLE),
            errmsg("relation \"%s\" already exists, skipping", index->idxname));
    return true;
}

static bool is_idle_change(const AlterTableCmd *change, Oid table)
{
    if (change->missing_ok && change->subtype == AT_AddColumn)
        return get_attnum(table, castNode(ColumnDef, change->def)->colname) > 0;
    return change->missing_ok && change->subtype == AT_DropColumn &&
           get_attnum(table, change->name) == InvalidAttrNumber;
}

/* PostgreSQL drops columns before it adds any. */
static bool skips_changes(const AlterTableStmt *statement, Oid table)
{
    ListCell *cell;
    if (statement->objtype != OBJECT_TABLE || get_rel_relispartition(table))
        return false;
    foreach (cell, statement->cmds)
        if (!is_idle_change(lfirst(cell), table))
            return false;
    foreach (cell, statement->cmds)
        if (lfirst_node(AlterTableCmd, cell)->subtype == AT_DropColumn)
            ereport(NOTICE, errmsg("column \"%s\" of relation \"%s\" does not exist, skipping",
                                   lfirst_node(AlterTableCmd, cell)->name, get_rel_name(table)));
    foreach (cell, statement->cmds) {
        const AlterTableCmd *change = lfirst(cell);
        if (change->subtype == AT_AddColumn)
            ereport(NOTICE, errcode(ERRCODE_DUPLICATE_COLUMN),
                    errmsg("column \"%s\" of relation \"%s\" already exists, skipping",
                           castNode(ColumnDef, change->def)->colname, get_rel_name(table)));
    }
    return true;
}

/* Gives the notices of a statement that has nothing to do, for which PostgreSQL would still lock
 * the table. An open job may yet change the answer. */
static bool skips(Node *statement, Oid table)
{
    if (damson_has_open_job(table))
        return false;
    if (IsA(statement, IndexStmt))
        return skips_index((IndexStmt *) statement, table);
    return IsA(statement, AlterTableStmt) && skips_changes((AlterTableStmt *) statement, table);
}

/* The tables that a statement changes though it never becomes a job. */
static List *other_targets(Node *statement)
{
    switch (nodeTag(statement)) {
    case T_CreatePolicyStmt:
        return list_make1(((CreatePolicyStmt *) statement)->table);
    case T_CreateStmt:
        return ((CreateStmt *) statement)->inhRelations;
    case T_CreateTrigStmt:
        return list_make1(((CreateTrigStmt *) statement)->relation);
    case T_ReindexStmt:
        return list_make1(((ReindexStmt *) statement)->relation);
    case T_RuleStmt:
        return list_make1(((RuleStmt *) statement)->relation);
    case T_TruncateStmt:
        return ((TruncateStmt *) statement)->relations;
    default:
        return NIL;
    }
}

static void let_jobs_go_first(Node *statement, bool stands_alone)
{
    ListCell *cell;
    foreach (cell, other_targets(statement)) {
        Oid table = lfirst(cell) ? RangeVarGetRelid(lfirst(cell), NoLock, true) : InvalidOid;
        if (stands_alone)
            damson_wait_for_jobs(table);
        else
            damson_guard_table(table);
    }
}

bool damson_route_statement(const PlannedStmt *planned, const char *source, bool is_top_level)
{
    Node *statement = planned->utilityStmt;
    if (XactReadOnly || !IsUnderPostmaster || IsBinaryUpgrade)
        return false;
    bool stands_alone = !IsInTransactionBlock(is_top_level);
    Oid table = damson_job_target(statement);
    if (!OidIsValid(table)) {
        let_jobs_go_first(statement, stands_alone);
        return false;
    }
    if (!stands_alone) {
        damson_guard_table(table);
        return false;
    }
    if (skips(statement, table))
        return true;
    damson_refuse_mixed_conversion(statement);
    const DamsonJobKind *kind = damson_choose_job_kind(statement, table);
    if (kind)
        damson_run_as_job(kind, table, damson_statement_text(planned, source));
    return kind != NULL;
}
