#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

#include "catalog/placement.h"
#include "execute/nested_query.h"
#include "execute/run.h"
#include "gang/dispatch.h"

static bool is_whole_on_each_segment(Oid table_id)
{
    if (table_id < FirstNormalObjectId)
        return true;
    if (!damson_is_table(table_id))
        return false;
    Relation table = table_open(table_id, AccessShareLock);
    bool is_replicated = damson_placement(table)->distribution == DAMSON_REPLICATED;
    table_close(table, NoLock);
    return is_replicated;
}

void damson_check_nested_query(const QueryDesc *query)
{
    ListCell *cell;
    if (!damson_in_dispatch() || !damson_any_run_is_in_host_call())
        return;
    foreach (cell, query->plannedstmt->rtable) {
        const RangeTblEntry *entry = lfirst(cell);
        if (entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW &&
            !is_whole_on_each_segment(entry->relid))
            ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                    errmsg("an immutable function cannot read table \"%s\" on a segment",
                           get_rel_name(entry->relid)),
                    errdetail("Only a replicated table has all its rows there."),
                    errhint("Declare the function STABLE or VOLATILE."));
    }
}
