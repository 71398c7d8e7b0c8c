#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "common/hashfn.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "catalog/placement.h"
#include "rewrite/shape.h"

static List *add_definition(List *definitions, const char *name, const char *text)
{
    DamsonDefinition *definition = palloc(sizeof *definition);
    *definition = (DamsonDefinition){name, text};
    return lappend(definitions, definition);
}

List *damson_index_definitions(Relation table)
{
    List *definitions = NIL;
    ListCell *cell;
    int level = damson_use_plain_settings();
    foreach (cell, RelationGetIndexList(table))
        definitions = add_definition(definitions, get_rel_name(lfirst_oid(cell)),
                                     pg_get_indexdef_string(lfirst_oid(cell)));
    AtEOXact_GUC(true, level);
    return definitions;
}

List *damson_validated_checks(Relation table)
{
    List *checks = NIL;
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_constraint_conrelid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(RelationGetRelid(table)));
    Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
    SysScanDesc scan =
        systable_beginscan(catalog, ConstraintRelidTypidNameIndexId, true, NULL, 1, &key);
    for (HeapTuple row; (row = systable_getnext(scan));) {
        Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT(row);
        if (constraint->contype == CONSTRAINT_CHECK && constraint->convalidated)
            checks = lappend_oid(checks, constraint->oid);
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return checks;
}

static Node *check_expression(Oid constraint)
{
    bool is_null;
    HeapTuple row = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint));
    Datum tree = SysCacheGetAttr(CONSTROID, row, Anum_pg_constraint_conbin, &is_null);
    return stringToNode(TextDatumGetCString(tree));
}

List *damson_check_definitions(Relation table, const List *known)
{
    List *definitions = NIL;
    ListCell *cell;
    foreach (cell, list_difference_oid(damson_validated_checks(table), known))
        definitions = add_definition(
            definitions, get_constraint_name(lfirst_oid(cell)),
            damson_value_text(check_expression(lfirst_oid(cell)), RelationGetRelid(table)));
    return definitions;
}

bool damson_checks_whole_row(Relation table, const List *known)
{
    Bitmapset *used = NULL;
    ListCell *cell;
    foreach (cell, list_difference_oid(damson_validated_checks(table), known))
        pull_varattnos(check_expression(lfirst_oid(cell)), 1, &used);
    return bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, used);
}

static uint64 hash_of(const char *text)
{
    return hash_bytes_extended((const unsigned char *) text, (int) strlen(text), 0);
}

/* A sum, since indexes that are made again may come in another order. */
uint64 damson_table_shape(Oid relid)
{
    ListCell *cell;
    Relation table = table_open(relid, NoLock);
    int level = damson_use_plain_settings();
    uint64 shape = hash_of(RelationGetRelationName(table)) +
                   hash_of(damson_placement_label(table, damson_placement(table)));
    AtEOXact_GUC(true, level);
    for (int at = 0; at < RelationGetNumberOfAttributes(table); at++) {
        Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), at);
        shape +=
            hash_of(psprintf("%d %u %d %u %d %s", at, column->atttypid, column->atttypmod,
                             column->attcollation, column->attnotnull, NameStr(column->attname)));
    }
    foreach (cell,
             list_concat(damson_index_definitions(table), damson_check_definitions(table, NIL)))
        shape += hash_of(((DamsonDefinition *) lfirst(cell))->text);
    table_close(table, NoLock);
    return shape;
}
