#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat/columns.h"
#include "ddl/add_column.h"
#include "ddl/refusals.h"
#include "rewrite/placing.h"
#include "rewrite/statement.h"
#include "rewrite/values.h"

static bool converts(const AlterTableStmt *statement, Oid table, const AttrNumber *columns,
                     int count)
{
    ListCell *cell;
    foreach (cell, statement->cmds) {
        const AlterTableCmd *command = lfirst(cell);
        for (int at = 0; command->subtype == AT_AlterColumnType && at < count; at++)
            if (get_attnum(table, command->name) == columns[at])
                return true;
    }
    return false;
}

static bool has_command(const AlterTableStmt *statement, AlterTableType type)
{
    ListCell *cell;
    foreach (cell, statement->cmds)
        if (lfirst_node(AlterTableCmd, cell)->subtype == type)
            return true;
    return false;
}

static bool may_recheck(const AlterTableStmt *statement, HeapTuple row, const List *family)
{
    Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT(row);
    if (constraint->contype == CONSTRAINT_EXCLUSION)
        return has_command(statement, AT_AlterColumnType);
    int count;
    AttrNumber from[INDEX_MAX_KEYS];
    AttrNumber to[INDEX_MAX_KEYS];
    DeconstructFkConstraintRow(row, &count, from, to, NULL, NULL, NULL, NULL, NULL);
    return (!constraint->convalidated && (has_command(statement, AT_ValidateConstraint) ||
                                          has_command(statement, AT_AlterConstraint))) ||
           (list_member_oid(family, constraint->conrelid) &&
            converts(statement, constraint->conrelid, from, count)) ||
           (list_member_oid(family, constraint->confrelid) &&
            converts(statement, constraint->confrelid, to, count));
}

/* The foreign keys and exclusion constraints, as rows of the catalog. */
static List *constraints_across_rows(const List *family)
{
    List *rows = NIL;
    Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
    for (HeapTuple row; (row = systable_getnext(scan));) {
        Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT(row);
        if ((constraint->contype == CONSTRAINT_FOREIGN ||
             constraint->contype == CONSTRAINT_EXCLUSION) &&
            (list_member_oid(family, constraint->conrelid) ||
             list_member_oid(family, constraint->confrelid)))
            rows = lappend(rows, heap_copytuple(row));
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return rows;
}

static bool adds_constraint_across_rows(const AlterTableCmd *command)
{
    if (command->subtype == AT_AddColumn)
        return damson_column_constraint(castNode(ColumnDef, command->def), CONSTR_FOREIGN) != NULL;
    return command->subtype == AT_AddConstraint &&
           (castNode(Constraint, command->def)->contype == CONSTR_FOREIGN ||
            castNode(Constraint, command->def)->contype == CONSTR_EXCLUSION);
}

static bool adds_virtual_column(const AlterTableCmd *command)
{
    return command->subtype == AT_AddColumn &&
           damson_makes_virtual(
               damson_column_constraint(castNode(ColumnDef, command->def), CONSTR_GENERATED));
}

/* It would need the table's new row type, which exists only after the swap. */
static bool has_index_on_whole_row(Oid table)
{
    static const AttrNumber trees[] = {Anum_pg_index_indexprs, Anum_pg_index_indpred};
    Bitmapset *used = NULL;
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(table));
    Relation catalog = table_open(IndexRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, IndexIndrelidIndexId, true, NULL, 1, &key);
    for (HeapTuple row; (row = systable_getnext(scan));) {
        for (size_t at = 0; at < lengthof(trees); at++) {
            bool is_null;
            Datum tree = heap_getattr(row, trees[at], RelationGetDescr(catalog), &is_null);
            if (!is_null)
                pull_varattnos(stringToNode(TextDatumGetCString(tree)), 1, &used);
        }
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, used);
}

/* PostgreSQL runs the statement on emptied tables, so all that it would do with rows must be in the
 * plan. */
static bool can_be_planned(const AlterTableStmt *statement, const List *family)
{
    ListCell *cell;
    if (damson_only_places(statement))
        return true;
    if (damson_has_virtual_column(linitial_oid(family), InvalidAttrNumber))
        return false;
    foreach (cell, statement->cmds)
        if (damson_adds_sequence(lfirst(cell)) || adds_virtual_column(lfirst(cell)) ||
            adds_constraint_across_rows(lfirst(cell)))
            return false;
    foreach (cell, family)
        if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION &&
            (!damson_is_table(lfirst_oid(cell)) || has_index_on_whole_row(lfirst_oid(cell))))
            return false;
    foreach (cell, constraints_across_rows(family))
        if (may_recheck(statement, lfirst(cell), family))
            return false;
    return true;
}

bool damson_needs_shadow(Node *statement, Oid table)
{
    if (!IsA(statement, AlterTableStmt))
        return false;
    bool changes_rows = false;
    ListCell *cell;
    Relation relation = relation_open(table, NoLock);
    foreach (cell, ((AlterTableStmt *) statement)->cmds)
        changes_rows = changes_rows || damson_changes_placement(lfirst(cell)) ||
                       damson_changes_rows(lfirst(cell), relation);
    relation_close(relation, NoLock);
    return changes_rows &&
           can_be_planned((AlterTableStmt *) statement, find_all_inheritors(table, NoLock, NULL));
}

static void check_can_leave_coordinator(Oid table)
{
    const List *rows = constraints_across_rows(list_make1_oid(table));
    if (rows == NIL)
        return;
    Form_pg_constraint constraint = (Form_pg_constraint) GETSTRUCT((HeapTuple) linitial(rows));
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("cannot move table \"%s\" to segments", get_rel_name(table)),
            errdetail("They cannot enforce constraint \"%s\".", NameStr(constraint->conname)),
            errhint("Drop the constraint."));
}

static bool placing_moves_rows(const DamsonPlacing *placing)
{
    Relation table = relation_open(placing->table, NoLock);
    bool moves = damson_must_copy(damson_placement(table), damson_place(placing, table));
    relation_close(table, NoLock);
    return moves;
}

List *damson_tables_to_copy(const AlterTableStmt *statement, Oid table)
{
    List *tables = NIL;
    ListCell *cell;
    foreach (cell, damson_placings(statement, table)) {
        const DamsonPlacing *placing = lfirst(cell);
        if (!damson_is_table(placing->table))
            continue;
        if (placing->segment_count > 0 && damson_stored_segment_count(placing->table) == 0)
            check_can_leave_coordinator(placing->table);
        if (damson_only_places(statement) && placing_moves_rows(placing))
            tables = lappend_oid(tables, placing->table);
    }
    foreach (cell, find_all_inheritors(table, NoLock, NULL))
        if (!damson_only_places(statement) && damson_is_table(lfirst_oid(cell)))
            tables = lappend_oid(tables, lfirst_oid(cell));
    list_sort(tables, list_oid_cmp);
    return tables;
}
