#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "ddl/temporaries.h"

static _Noreturn void refuse(Oid catalog, Oid object)
{
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("a permanent object cannot depend on temporary %s",
                   getObjectDescription(&(ObjectAddress){catalog, object, 0}, false)),
            errdetail("The segments do not have temporary objects."),
            errhint("If you meant a permanent object of that name, name its schema too."));
}

/* Copies of the rows of pg_depend that refer to the object. */
static List *dependents_of(Oid catalog, Oid object)
{
    List *rows = NIL;
    ScanKeyData keys[2];
    ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(catalog));
    ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(object));
    Relation depends = table_open(DependRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(depends, DependReferenceIndexId, true, NULL, 2, keys);
    for (HeapTuple row; (row = systable_getnext(scan));)
        rows = lappend(rows, heap_copytuple(row));
    systable_endscan(scan);
    table_close(depends, AccessShareLock);
    return rows;
}

/* A permanent parent's statement gives its temporary children constraints and defaults. */
static void check_dependents(Oid catalog, Oid object, CommandId first)
{
    ListCell *cell;
    foreach (cell, OidIsValid(object) ? dependents_of(catalog, object) : NIL) {
        HeapTuple row = lfirst(cell);
        const FormData_pg_depend *link = (Form_pg_depend) GETSTRUCT(row);
        bool is_own_part =
            catalog == RelationRelationId &&
            (link->classid == ConstraintRelationId || link->classid == AttrDefaultRelationId);
        bool is_use = link->deptype == DEPENDENCY_NORMAL ||
                      link->classid == TriggerRelationId; /* a constraint trigger's FROM */
        if (is_use && !is_own_part &&
            TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data)) &&
            HeapTupleHeaderGetCmin(row->t_data) >= first)
            refuse(catalog, object);
    }
}

static void check_type(Oid type, CommandId first)
{
    check_dependents(TypeRelationId, type, first);
    check_dependents(TypeRelationId, get_array_type(type), first);
}

/* table.column%TYPE leaves no dependency. */
static void check_copied_type(const Node *node)
{
    if (node == NULL || !IsA(node, TypeName) || !((const TypeName *) node)->pct_type)
        return;
    List *table_name = list_delete_last(list_copy(((const TypeName *) node)->names));
    Oid table = RangeVarGetRelid(makeRangeVarFromNameList(table_name), NoLock, true);
    if (isAnyTempNamespace(get_rel_namespace(table)))
        refuse(RelationRelationId, table);
}

static void check_copied_types(Node *tree)
{
    ListCell *cell;
    if (IsA(tree, CreateFunctionStmt)) {
        check_copied_type((Node *) ((CreateFunctionStmt *) tree)->returnType);
        foreach (cell, ((CreateFunctionStmt *) tree)->parameters)
            check_copied_type((Node *) lfirst_node(FunctionParameter, cell)->argType);
    }
    foreach (cell, IsA(tree, DefineStmt)        ? ((DefineStmt *) tree)->definition
                   : IsA(tree, CreateRangeStmt) ? ((CreateRangeStmt *) tree)->params
                                                : NIL)
        check_copied_type(lfirst_node(DefElem, cell)->arg);
}

void damson_refuse_temporaries(Node *tree, CommandId first)
{
    Oid schema;
    ListCell *cell;
    GetTempNamespaceState(&schema, &(Oid){0});
    if (!OidIsValid(schema))
        return;
    CommandCounterIncrement();
    check_copied_types(tree);
    foreach (cell, dependents_of(NamespaceRelationId, schema)) {
        const FormData_pg_depend *member = (Form_pg_depend) GETSTRUCT((HeapTuple) lfirst(cell));
        if (member->classid == TypeRelationId) {
            check_type(member->objid, first);
            check_type(get_range_multirange(member->objid), first);
        } else if (member->classid == RelationRelationId) {
            check_dependents(RelationRelationId, member->objid, first);
            check_type(get_rel_type_id(member->objid), first);
        } else {
            check_dependents(member->classid, member->objid, first);
        }
    }
}
