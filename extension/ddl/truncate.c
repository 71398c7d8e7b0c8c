#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"

#include "catalog/placement.h"
#include "compat/calls.h"
#include "ddl/truncate.h"

void damson_truncate_on_segment(const TruncateStmt *tree)
{
    List *ids = NIL;
    List *tables = NIL;
    ListCell *cell;
    foreach (cell, tree->relations) {
        Oid named = RangeVarGetRelid(lfirst_node(RangeVar, cell), AccessExclusiveLock, false);
        ids = list_concat_unique_oid(ids, find_all_inheritors(named, AccessExclusiveLock, NULL));
    }
    foreach (cell, ids) {
        if (!damson_is_table(lfirst_oid(cell))) {
            ids = foreach_delete_current(ids, cell);
            continue;
        }
        tables = lappend(tables, table_open(lfirst_oid(cell), NoLock));
        CheckTableNotInUse(llast(tables), "TRUNCATE");
    }
    ExecuteTruncateGuts(tables, ids, NIL, DROP_RESTRICT, false, false);
    foreach (cell, tables)
        table_close(lfirst(cell), NoLock);
}
