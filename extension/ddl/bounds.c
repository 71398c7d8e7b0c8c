#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/syscache.h"

#include "ddl/add_column.h"
#include "ddl/bounds.h"
#include "jobs/kinds.h"

static PartitionCmd *attachment(Node *tree)
{
    if (!IsA(tree, AlterTableStmt) || ((AlterTableStmt *) tree)->cmds == NIL)
        return NULL;
    const AlterTableCmd *change = linitial(((AlterTableStmt *) tree)->cmds);
    return change->subtype == AT_AttachPartition ? castNode(PartitionCmd, change->def) : NULL;
}

/* NULL if the statement has no place for bounds. */
static PartitionBoundSpec **bounds_of(Node *tree)
{
    if (IsA(tree, CreateStmt) || IsA(tree, CreateForeignTableStmt))
        return &((CreateStmt *) tree)->partbound;
    return attachment(tree) ? &attachment(tree)->bound : NULL;
}

const char *damson_evaluated_bounds(Node *tree, Oid created)
{
    if (bounds_of(tree) == NULL || *bounds_of(tree) == NULL)
        return "";
    Oid partition =
        attachment(tree) ? RangeVarGetRelid(attachment(tree)->name, NoLock, true) : created;
    HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(partition));
    bool is_null = true;
    Datum bounds = row ? SysCacheGetAttr(RELOID, row, Anum_pg_class_relpartbound, &is_null) : 0;
    if (is_null)
        return ""; /* IF EXISTS found no parent */
    int level = damson_print_exactly();
    Datum clause = DirectFunctionCall2(pg_get_expr, bounds, ObjectIdGetDatum(InvalidOid));
    AtEOXact_GUC(true, level);
    return TextDatumGetCString(clause);
}

void damson_use_bounds(Node *tree, const char *clause)
{
    if (clause[0] != '\0' && bounds_of(tree))
        *bounds_of(tree) = *bounds_of(
            damson_parse_statement(psprintf("CREATE TABLE t PARTITION OF p %s", clause)));
}
