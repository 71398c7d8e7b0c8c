#include "postgres.h"

#include "access/table.h"
#include "optimizer/paths.h"
#include "utils/rel.h"

#include "catalog/placement.h"
#include "execute/lookup.h"
#include "table/checked.h"

#define ALWAYS_FEW_ROWS 50.0
#define FEW_ROWS_SHARE 0.001

bool damson_has_indexes(Oid table)
{
    Relation relation = table_open(table, NoLock);
    bool has_indexes = relation->rd_rel->relhasindex;
    table_close(relation, NoLock);
    return has_indexes;
}

void damson_limit_indexes(Oid table, RelOptInfo *relation)
{
    ListCell *cell;
    /* An index build that reads no row needs no workers. */
    if (damson_is_table(table) && (damson_is_distributed(table) || damson_rows_are_checked(table)))
        relation->rel_parallel_workers = 0;
    /* Nor may an event trigger's query use what that has built. */
    if (damson_rows_are_checked(table))
        relation->indexlist = NIL;
    if (!relation->indexlist || !damson_is_table(table))
        return;
    foreach (cell, relation->indexlist) {
        IndexOptInfo *index = lfirst(cell);
        memset(index->canreturn, false, index->ncolumns); /* cold rows have no visibility map */
        index->sortopfamily = NULL;                       /* segments answer in turn */
        index->amhasgetbitmap = false;
        index->amcanparallel = false;
        index->hypothetical = true; /* keeps the planner from probing it for a column's range */
    }
}

static bool fetches_few_rows(const IndexPath *path)
{
    double rows = path->path.parent->tuples;
    return path->indexclauses &&
           path->indexselectivity * rows <= ALWAYS_FEW_ROWS + FEW_ROWS_SHARE * rows;
}

/* PostgreSQL has already weighed these against a scan that will not be used, so they are made
 * again. */
List *damson_lookup_paths(PlannerInfo *root, RelOptInfo *relation, bool with_indexes)
{
    List *lookups = NIL;
    ListCell *cell;
    relation->pathlist = NIL;
    relation->consider_parallel = false;
    if (with_indexes)
        create_index_paths(root, relation);
    create_tidscan_paths(root, relation);
    foreach (cell, relation->pathlist) {
        Path *path = lfirst(cell);
        if (IsA(path, TidPath) || (IsA(path, IndexPath) && fetches_few_rows((IndexPath *) path)))
            lookups = lappend(lookups, path);
    }
    return lookups;
}

bool damson_has_direct_lookup(const List *lookups)
{
    ListCell *cell;
    foreach (cell, lookups) {
        if (!((const Path *) lfirst(cell))->param_info)
            return true;
    }
    return false;
}
