#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/placement.h"
#include "execute/nested_query.h"
#include "gang/dispatch.h"

static bool replay_may_read_heaps;

void damson_let_replay_read_heaps(bool may_read)
{
    replay_may_read_heaps = may_read;
}

/* A policy may depend on what only the coordinator has. A replayed statement may have to read
 * the empty heap tables, and so cannot be given any row that they might guard. */
static bool is_readable(Oid table_id)
{
    if (table_id < FirstNormalObjectId)
        return true;
    if (damson_in_replay() || !damson_is_table(table_id))
        return damson_in_replay() && replay_may_read_heaps && !damson_is_table(table_id);
    Relation table = table_open(table_id, AccessShareLock);
    bool readable = damson_placement(table)->distribution == DAMSON_REPLICATED &&
                    !table->rd_rel->relrowsecurity;
    table_close(table, NoLock);
    return readable;
}

static _Noreturn void refuse_table(Oid table)
{
    if (!InSecurityRestrictedOperation())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("only a superuser can read table \"%s\" on a segment", get_rel_name(table)),
                errhint("Connect to the coordinator."));
    ereport(
        ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
        errmsg("an immutable function cannot read table \"%s\" on a segment", get_rel_name(table)),
        damson_in_replay()
            ? errdetail("The statement that calls it runs on every node.")
            : errdetail("Only a replicated table without row security can be read there."),
        damson_in_replay() ? 0 : errhint("Declare the function STABLE or VOLATILE."));
}

void damson_check_nested_query(const QueryDesc *query)
{
    const PlannedStmt *plan = query->plannedstmt;
    ListCell *cell;
    if (creating_extension || !damson_segment_runs_user_code())
        return;
    if (plan->resultRelations || plan->rowMarks)
        ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
                errmsg("cannot change or lock rows on a segment"),
                errhint("Connect to the coordinator, and declare functions that write VOLATILE."));
    foreach (cell, plan->rtable) {
        const RangeTblEntry *entry = lfirst(cell);
        if (entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW &&
            !is_readable(entry->relid))
            refuse_table(entry->relid);
    }
}
