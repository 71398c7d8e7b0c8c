#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/heap.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "catalog/pg_constraint.h"
#include "commands/defrem.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog/node.h"
#include "catalog/oid_use.h"
#include "ddl/constraints.h"
#include "ddl/partition.h"
#include "ddl/refusals.h"

static bool compares_as_usual(Relation index, int at, Oid type)
{
    if (!index->rd_index->indisexclusion)
        return get_index_column_opclass(RelationGetRelid(index), at + 1) ==
               GetDefaultOpClass(type, BTREE_AM_OID);
    Oid *operators;
    Oid *functions;
    uint16 *strategies;
    RelationGetExclusionInfo(index, &operators, &functions, &strategies);
    return operators[at] == lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
}

/* Whether values that the index takes for equal in this column hash to the same segment. */
static bool covers(Relation index, Form_pg_attribute column)
{
    for (int at = 0; at < IndexRelationGetNumberOfKeyAttributes(index); at++) {
        Oid collation = index->rd_indcollation[at];
        if (index->rd_index->indkey.values[at] == column->attnum &&
            compares_as_usual(index, at, column->atttypid) &&
            (!OidIsValid(collation) || get_collation_isdeterministic(collation)))
            return true;
    }
    return false;
}

static _Noreturn void refuse_unique(Relation table, Relation index, const char *reason)
{
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("cannot enforce %s \"%s\" on table \"%s\"",
                   index->rd_index->indisunique ? "unique index" : "exclusion constraint",
                   RelationGetRelationName(index), RelationGetRelationName(table)),
            errdetail("%s, so equal rows could be on different segments.", reason),
            errhint("Include every column of distributed_by, with its default operator class and a "
                    "deterministic collation, or use distribution = 'replicated'."));
}

static void check_unique(Relation table, Relation index, const DamsonPlacement *placement)
{
    if (!index->rd_index->indisunique && !index->rd_index->indisexclusion)
        return;
    if (placement->distribution == DAMSON_RANDOM)
        refuse_unique(table, index, "The table has no distribution key");
    for (int key = 0; key < placement->key_count; key++) {
        Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), placement->keys[key] - 1);
        if (!covers(index, column))
            refuse_unique(table, index,
                          psprintf("It does not compare column \"%s\" of the distribution key",
                                   NameStr(column->attname)));
    }
}

void damson_check_unique_indexes(Relation table, const DamsonPlacement *placement)
{
    ListCell *cell;
    foreach (cell, RelationGetIndexList(table)) {
        Relation index = index_open(lfirst_oid(cell), AccessShareLock);
        check_unique(table, index, placement);
        index_close(index, AccessShareLock);
    }
}

/* The segments compute these for themselves. A first segment meets them as it gets the catalog. */
static void check_stored_expression(Node *expression, const char *feature, Relation owner)
{
    if ((damson_node_segment_count() > 0 || damson_node_segment_id() >= 0) &&
        damson_uses_oids_as_numbers(expression))
        damson_refuse(psprintf("%s that uses an object's OID as a number", feature),
                      psprintf("In \"%s\", keep it as a regclass, or a type of that kind.",
                               RelationGetRelationName(owner)));
}

/* The relation's cache has them only as they were planned. */
static void check_index_expression(Relation index, AttrNumber column)
{
    bool is_null;
    Datum tree = SysCacheGetAttr(INDEXRELID, index->rd_indextuple, column, &is_null);
    if (!is_null)
        check_stored_expression(stringToNode(TextDatumGetCString(tree)), "an index", index);
}

static void check_generated_columns(Relation table)
{
    for (AttrNumber number = 1; number <= RelationGetNumberOfAttributes(table); number++) {
        Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), number - 1);
        if (column->attgenerated == ATTRIBUTE_GENERATED_STORED && !column->attisdropped)
            check_stored_expression(build_column_default(table, number), "a generated column",
                                    table);
    }
}

/* A partition gets its indexes without a statement that names it. */
static void check_index_forms(Relation table)
{
    ListCell *cell;
    foreach (cell, RelationGetIndexList(table)) {
        Relation index = index_open(lfirst_oid(cell), AccessShareLock);
        damson_check_index_kind(get_am_name(index->rd_rel->relam), index->rd_index->indisexclusion);
        damson_check_tablespace(index);
        check_index_expression(index, Anum_pg_index_indexprs);
        check_index_expression(index, Anum_pg_index_indpred);
        index_close(index, AccessShareLock);
    }
}

void damson_check_existing_constraints(Relation table, const DamsonPlacement *placement)
{
    check_index_forms(table);
    check_generated_columns(table);
    damson_check_unique_indexes(table, placement);
    if (RelationGetFKeyList(table) ||
        heap_truncate_find_FKs(list_make1_oid(RelationGetRelid(table))))
        damson_refuse_with_segments("a foreign key", DAMSON_HEAP_HINT);
}

static void check_new_relation(Oid relid)
{
    Oid indexed = IndexGetRelation(relid, true);
    if (!OidIsValid(indexed) || !damson_has_placement(indexed))
        return;
    Relation table = table_open(indexed, NoLock);
    check_index_forms(table);
    damson_check_unique_indexes(table, damson_placement(table));
    table_close(table, NoLock);
}

static void check_new_constraint(Oid id)
{
    HeapTuple row = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(id));
    if (!HeapTupleIsValid(row))
        return;
    Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT(row);
    if (constraint->contype == CONSTRAINT_FOREIGN &&
        (damson_has_placement(constraint->conrelid) || damson_has_placement(constraint->confrelid)))
        damson_refuse_with_segments("a foreign key", DAMSON_HEAP_HINT);
}

static void check_new_default(Oid relid)
{
    if (!damson_has_placement(relid))
        return;
    Relation table = table_open(relid, NoLock);
    check_generated_columns(table);
    table_close(table, NoLock);
}

void damson_check_new_object(const ObjectAddress *object)
{
    if (object->classId == RelationRelationId)
        check_new_relation(object->objectId);
    else if (object->classId == ConstraintRelationId)
        check_new_constraint(object->objectId);
    else
        check_new_default(object->objectId);
}
