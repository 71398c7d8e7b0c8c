#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ddl/bounds.h"
#include "ddl/exact_text.h"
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

/* The statement itself, or the elements of a new schema. */
static List *parts_with_bounds(Node *tree)
{
    List *parts = NIL;
    ListCell *cell;
    foreach (cell, IsA(tree, CreateSchemaStmt) ? ((CreateSchemaStmt *) tree)->schemaElts
                                               : list_make1(tree))
        if (bounds_of(lfirst(cell)) && *bounds_of(lfirst(cell)))
            parts = lappend(parts, lfirst(cell));
    return parts;
}

static Oid partition_of(Node *part, Node *tree, Oid created)
{
    const CreateSchemaStmt *schema = (CreateSchemaStmt *) tree;
    if (attachment(part))
        return RangeVarGetRelid(attachment(part)->name, NoLock, true);
    if (part == tree)
        return created;
    const char *name =
        schema->schemaname ? schema->schemaname : get_rolespec_name(schema->authrole);
    return get_relname_relid(((CreateStmt *) part)->relation->relname,
                             get_namespace_oid(name, false));
}

List *damson_evaluated_bounds(Node *tree, Oid created)
{
    List *clauses = NIL;
    ListCell *cell;
    foreach (cell, parts_with_bounds(tree)) {
        Oid partition = partition_of(lfirst(cell), tree, created);
        HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(partition));
        bool is_null = true;
        Datum bounds = row ? SysCacheGetAttr(RELOID, row, Anum_pg_class_relpartbound, &is_null) : 0;
        if (is_null)
            return NIL; /* IF EXISTS found no parent */
        int level = damson_print_exactly();
        Datum clause = DirectFunctionCall2(pg_get_expr, bounds, ObjectIdGetDatum(InvalidOid));
        AtEOXact_GUC(true, level);
        clauses = lappend(clauses, TextDatumGetCString(clause));
    }
    return clauses;
}

void damson_use_bounds(Node *tree, const List *clauses)
{
    ListCell *part;
    ListCell *clause;
    forboth (part, parts_with_bounds(tree), clause, clauses)
        *bounds_of(lfirst(part)) = *bounds_of(damson_parse_statement(
            psprintf("CREATE TABLE t PARTITION OF p %s", (char *) lfirst(clause))));
}
