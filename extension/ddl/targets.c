#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_proc.h"
#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "ddl/scope.h"
#include "ddl/targets.h"

static char *describe(Oid schema, const char *name)
{
    return quote_qualified_identifier(get_namespace_name(schema), name);
}

/* As RangeVars, which belong to the statement. */
static List *named_relations(Node *tree)
{
    List *names = NIL;
    ListCell *cell;
    RangeVar *target = IsA(tree, AlterObjectSchemaStmt)
                           ? ((AlterObjectSchemaStmt *) tree)->relation
                           : unconstify(RangeVar *, damson_target_relation(tree));
    if (IsA(tree, CreateStmt))
        return ((CreateStmt *) tree)->inhRelations;
    foreach (cell, IsA(tree, AlterTableStmt) ? ((AlterTableStmt *) tree)->cmds : NIL) {
        const Node *change = lfirst_node(AlterTableCmd, cell)->def;
        if (change && IsA(change, PartitionCmd))
            names = lappend(names, ((const PartitionCmd *) change)->name);
    }
    if (target)
        return lappend(names, target);
    foreach (cell, damson_statement_objects(tree) ? *damson_statement_objects(tree) : NIL)
        if (IsA(lfirst(cell), RangeVar))
            names = lappend(names, lfirst(cell));
    return names;
}

static Oid schema_of(const RangeVar *name)
{
    return get_rel_namespace(RangeVarGetRelid(name, NoLock, true));
}

/* NULL for a relation that takes no grants. */
static const char *grantable_name(Oid class_id, HeapTuple row)
{
    if (class_id == ProcedureRelationId)
        return NameStr(((Form_pg_proc) GETSTRUCT(row))->proname);
    const FormData_pg_class *relation = (Form_pg_class) GETSTRUCT(row);
    return relation->relkind == RELKIND_INDEX || relation->relkind == RELKIND_PARTITIONED_INDEX ||
                   relation->relkind == RELKIND_COMPOSITE_TYPE
               ? NULL
               : NameStr(relation->relname);
}

static char *describe_members(const char *schema, ObjectType type)
{
    Oid class_id =
        type == OBJECT_TABLE || type == OBJECT_SEQUENCE ? RelationRelationId : ProcedureRelationId;
    uint64 digest = 0;
    ScanKeyData key;
    ScanKeyInit(&key, get_object_attnum_namespace(class_id), BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(get_namespace_oid(schema, true)));
    Relation catalog = table_open(class_id, AccessShareLock);
    TableScanDesc scan = table_beginscan_catalog(catalog, 1, &key);
    for (HeapTuple row; (row = heap_getnext(scan, ForwardScanDirection));) {
        const char *name = grantable_name(class_id, row);
        if (name)
            digest += hash_bytes_extended((const unsigned char *) name, (int) strlen(name), 0);
    }
    table_endscan(scan);
    table_close(catalog, AccessShareLock);
    return psprintf("the objects in schema \"%s\" (digest %llx)", schema,
                    (unsigned long long) digest);
}

List *damson_find_targets(Node *tree)
{
    List *targets = NIL;
    ListCell *cell;
    const GrantStmt *grant = (GrantStmt *) tree;
    AcceptInvalidationMessages();
    foreach (cell, named_relations(tree)) {
        Oid schema = schema_of(lfirst(cell));
        if (OidIsValid(schema))
            targets = lappend(targets, describe(schema, lfirst_node(RangeVar, cell)->relname));
    }
    if (IsA(tree, GrantStmt) && grant->targtype == ACL_TARGET_ALL_IN_SCHEMA)
        foreach (cell, grant->objects)
            targets = lappend(targets, describe_members(strVal(lfirst(cell)), grant->objtype));
    return targets;
}

static bool ends_in(const Node *name, const char *word)
{
    if (IsA(name, TypeName))
        name = (Node *) ((const TypeName *) name)->names;
    else if (IsA(name, ObjectWithArgs))
        name = (Node *) ((const ObjectWithArgs *) name)->objname;
    if (name && IsA(name, List))
        name = llast((const List *) name);
    return name && IsA(name, String) && strcmp(strVal(name), word) == 0;
}

List *damson_note_dropped_target(List *targets, Node *tree, Oid class_id, Oid object_id)
{
    ListCell *cell;
    bool is_null;
    if (!IsA(tree, DropStmt) || !is_objectclass_supported(class_id) ||
        get_object_attnum_name(class_id) == InvalidAttrNumber)
        return targets;
    Relation catalog = table_open(class_id, AccessShareLock);
    TupleDesc columns = RelationGetDescr(catalog);
    HeapTuple row = get_catalog_object_by_oid(catalog, get_object_attnum_oid(class_id), object_id);
    foreach (cell, row ? ((DropStmt *) tree)->objects : NIL) {
        const char *name = NameStr(
            *DatumGetName(heap_getattr(row, get_object_attnum_name(class_id), columns, &is_null)));
        if (!ends_in(lfirst(cell), name))
            continue;
        Datum schema =
            damson_class_has_schema(class_id)
                ? heap_getattr(row, get_object_attnum_namespace(class_id), columns, &is_null)
                : ObjectIdGetDatum(InvalidOid);
        targets = lappend(targets, describe(DatumGetObjectId(schema), name));
        break;
    }
    table_close(catalog, AccessShareLock);
    return targets;
}

static bool has_string(const List *strings, const char *wanted)
{
    ListCell *cell;
    foreach (cell, strings)
        if (strcmp(lfirst(cell), wanted) == 0)
            return true;
    return false;
}

void damson_check_targets(const List *found, const List *expected)
{
    ListCell *cell;
    foreach (cell, found)
        if (!has_string(expected, lfirst(cell)))
            ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                    errmsg("a concurrent transaction changed what the statement's names cover"),
                    errdetail("Unlike the coordinator, a segment found %s.", (char *) lfirst(cell)),
                    errhint("Retry the transaction."));
}

void damson_settle_targets(Node *tree, const List *expected)
{
    ListCell *cell;
    AcceptInvalidationMessages();
    foreach (cell, named_relations(tree)) {
        RangeVar *name = lfirst(cell);
        if (name->schemaname == NULL)
            name->schemaname = get_namespace_name(schema_of(name));
    }
    damson_check_targets(damson_find_targets(tree), expected);
}
