#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "catalog/placement.h"
#include "compat/calls.h"
#include "jobs/kinds.h"
#include "jobs/messages.h"

static const DamsonJobKind *kinds[16];
static int kind_count;
static const PlannedStmt *unheard;

void damson_register_job_kind(const DamsonJobKind *kind)
{
    if (kind_count == lengthof(kinds))
        elog(FATAL, "too many kinds of jobs");
    kinds[kind_count++] = kind;
}

const DamsonJobKind *damson_job_kind(const char *name)
{
    for (int at = 0; at < kind_count; at++)
        if (strcmp(kinds[at]->name, name) == 0)
            return kinds[at];
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("this version of Damson has no job of kind \"%s\"", name));
}

const char *damson_schema_state_name(DamsonSchemaState state)
{
    static const char *const names[DAMSON_SCHEMA_STATE_COUNT] = {
        "none", "delete only", "write only", "reorganization", "public"};
    return names[state];
}

static Oid look_up(const RangeVar *name)
{
    return name ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
}

/* These end their own transactions. */
static bool detaches_concurrently(const AlterTableStmt *statement)
{
    const AlterTableCmd *first = linitial(statement->cmds);
    return first->subtype == AT_DetachPartitionFinalize ||
           (first->subtype == AT_DetachPartition && castNode(PartitionCmd, first->def)->concurrent);
}

/* If all that exist are on one. */
static Oid table_of_indexes(const List *names)
{
    Oid table = InvalidOid;
    ListCell *cell;
    foreach (cell, names) {
        Oid index = look_up(makeRangeVarFromNameList(lfirst(cell)));
        if (!OidIsValid(index))
            continue;
        Oid indexed = IndexGetRelation(index, true);
        if (!OidIsValid(indexed) || (OidIsValid(table) && indexed != table))
            return InvalidOid;
        table = indexed;
    }
    return table;
}

static Oid named_table(Node *statement)
{
    switch (nodeTag(statement)) {
    case T_AlterObjectSchemaStmt:
        return look_up(((AlterObjectSchemaStmt *) statement)->relation);
    case T_AlterTableStmt:
        return detaches_concurrently((AlterTableStmt *) statement)
                   ? InvalidOid
                   : look_up(((AlterTableStmt *) statement)->relation);
    case T_DropStmt:
        return ((DropStmt *) statement)->removeType == OBJECT_INDEX
                   ? table_of_indexes(((DropStmt *) statement)->objects)
                   : InvalidOid;
    case T_IndexStmt:
        return look_up(((IndexStmt *) statement)->relation);
    case T_RenameStmt:
        return look_up(((RenameStmt *) statement)->relation);
    default:
        return InvalidOid;
    }
}

static bool has_damson_rows(Oid table)
{
    ListCell *cell;
    if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE)
        return get_rel_relkind(table) == RELKIND_RELATION && damson_is_table(table);
    foreach (cell, find_all_inheritors(table, NoLock, NULL))
        if (damson_is_table(lfirst_oid(cell)))
            return true;
    return false;
}

/* Of the changes to a materialized view, only one of its options may have to copy it. */
static bool sets_view_options(Node *statement, Oid table)
{
    if (!IsA(statement, AlterTableStmt) || get_rel_relkind(table) != RELKIND_MATVIEW)
        return false;
    const AlterTableCmd *first = linitial(((AlterTableStmt *) statement)->cmds);
    return damson_is_table(table) &&
           (first->subtype == AT_SetRelOptions || first->subtype == AT_ResetRelOptions);
}

Oid damson_job_target(Node *statement)
{
    Oid table = named_table(statement);
    return OidIsValid(table) && (has_damson_rows(table) || sets_view_options(statement, table)) &&
                   !isAnyTempNamespace(get_rel_namespace(table)) &&
                   object_ownercheck(RelationRelationId, table, GetUserId())
               ? table
               : InvalidOid;
}

const DamsonJobKind *damson_choose_job_kind(Node *statement, Oid table)
{
    const DamsonJobKind *chosen = NULL;
    LockRelationOid(table, AccessShareLock);
    PushActiveSnapshot(GetTransactionSnapshot());
    bool is_still_there = damson_job_target(statement) == table;
    for (int at = 0; is_still_there && chosen == NULL && at < kind_count; at++)
        if (kinds[at]->accepts(statement, table))
            chosen = kinds[at];
    PopActiveSnapshot();
    UnlockRelationOid(table, AccessShareLock);
    return chosen;
}

Node *damson_parse_statement(const char *sql)
{
    int mark = damson_notice_mark(); /* the submitter's own parser has given these */
    List *parsed = pg_parse_query(sql);
    damson_forget_notices_from(mark);
    if (list_length(parsed) != 1)
        elog(ERROR, "expected one statement, and got %d", list_length(parsed));
    return linitial_node(RawStmt, parsed)->stmt;
}

static PlannedStmt *plan_utility(Node *statement)
{
    PlannedStmt *planned = makeNode(PlannedStmt);
    planned->commandType = CMD_UTILITY;
    planned->utilityStmt = copyObjectImpl(statement);
    planned->stmt_location = -1;
    return planned;
}

static void run_utility(PlannedStmt *planned, const char *sql)
{
    CommandCounterIncrement();
    PushActiveSnapshot(GetTransactionSnapshot());
    ProcessUtility(planned, sql, false, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
    PopActiveSnapshot();
    CommandCounterIncrement();
}

void damson_job_run_unheard(const char *sql)
{
    PlannedStmt *planned = plan_utility(damson_parse_statement(sql));
    int level = NewGUCNestLevel();
    set_config_option("session_replication_role", "replica", PGC_SUSET, PGC_S_SESSION,
                      GUC_ACTION_SAVE, true, ERROR, false);
    PG_TRY();
    {
        unheard = planned;
        run_utility(planned, sql);
    }
    PG_FINALLY();
    {
        unheard = NULL;
    }
    PG_END_TRY();
    AtEOXact_GUC(true, level);
}

void damson_refuse_unheard_write(const PlannedStmt *planned)
{
    if (unheard && planned != unheard &&
        (planned->resultRelations ||
         (planned->utilityStmt && GetCommandLogLevel(planned->utilityStmt) != LOGSTMT_ALL)))
        ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
                errmsg("a function cannot write while a job defines a constraint"),
                errhint("Run the statement in a transaction block."));
}

void damson_job_run_statement(const DamsonJob *job, Node *statement)
{
    run_utility(plan_utility(statement), job->query);
}

static bool is_own_error(int code)
{
    int class = ERRCODE_TO_CATEGORY(code);
    return code != ERRCODE_LOCK_NOT_AVAILABLE && class != ERRCODE_CONNECTION_EXCEPTION &&
           class != ERRCODE_TRANSACTION_ROLLBACK && class != ERRCODE_INSUFFICIENT_RESOURCES &&
           class != ERRCODE_OPERATOR_INTERVENTION && class != ERRCODE_SYSTEM_ERROR;
}

bool damson_job_rehearse(void (*attempt)(void *), void *argument, int tolerated)
{
    MemoryContext memory = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    int mark = damson_notice_mark();
    volatile bool succeeded = true;
    BeginInternalSubTransaction(NULL);
    MemoryContextSwitchTo(memory);
    PG_TRY();
    {
        attempt(argument);
    }
    PG_CATCH();
    {
        if (tolerated == DAMSON_OWN_ERRORS ? !is_own_error(geterrcode())
                                           : geterrcode() != tolerated)
            PG_RE_THROW(); /* the runner aborts all levels */
        MemoryContextSwitchTo(memory);
        FlushErrorState();
        succeeded = false;
    }
    PG_END_TRY();
    RollbackAndReleaseCurrentSubTransaction();
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
    damson_forget_notices_from(mark);
    return succeeded;
}

void damson_job_note_snapshot(DamsonJob *job, const SnapshotData *snapshot)
{
    StringInfoData text;
    initStringInfo(&text);
    appendStringInfo(&text, "%u:%u:", snapshot->xmin, snapshot->xmax);
    for (uint32 at = 0; at < snapshot->xcnt; at++)
        appendStringInfo(&text, at > 0 ? ",%u" : "%u", snapshot->xip[at]);
    job->snapshot = text.data;
}
