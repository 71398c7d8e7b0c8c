#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/matview.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"

#include "catalog/node.h"
#include "catalog/placement.h"
#include "compat/calls.h"
#include "ddl/replay.h"
#include "ddl/view.h"

static bool is_damson_view(Oid relid)
{
    return get_rel_relkind(relid) == RELKIND_MATVIEW && damson_is_table(relid);
}

bool damson_refreshes_view(const Node *tree, bool concurrently)
{
    const RefreshMatViewStmt *refresh = (const RefreshMatViewStmt *) tree;
    return IsA(tree, RefreshMatViewStmt) && refresh->concurrent == concurrently &&
           is_damson_view(RangeVarGetRelid(refresh->relation, NoLock, true));
}

void damson_lock_view(const PlannedStmt *planned, const char *source)
{
    RangeVarGetRelidExtended(castNode(RefreshMatViewStmt, planned->utilityStmt)->relation,
                             ExclusiveLock, 0, RangeVarCallbackMaintainsTable, NULL);
    if (damson_node_segment_count() > 0)
        damson_replay((DamsonReplay){.sql = damson_statement_text(planned, source)});
}

void damson_lock_view_on_segment(const RefreshMatViewStmt *tree)
{
    RangeVarGetRelid(tree->relation, RowExclusiveLock, false);
}

void damson_open_view_on_segment(Oid relid)
{
    if (damson_node_segment_id() < 0 || !is_damson_view(relid))
        return;
    CommandCounterIncrement();
    Relation view = table_open(relid, NoLock);
    SetMatViewPopulatedState(view, true);
    table_close(view, NoLock);
}
