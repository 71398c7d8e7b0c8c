/* layout.c: a dropped column is made again as a *gap*, and dropped at once. Inherited columns would
 * come first, so a child is given a first parent for a moment, the *scaffold*, that has them all in
 * their order.
 *
 * A layout reads " SCHEMA.NAME=COLUMN,,COLUMN ", with nothing for a dropped column. The names are
 * in hexadecimal, so that no encoding and no character in them matters. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "growth/layout.h"

struct DamsonLayout {
    RangeVar *relation;
    List *names;        /* NULL for a gap */
    RangeVar *scaffold; /* or NULL */
};

static char *to_hex(const char *name)
{
    char *digits = palloc0(2 * strlen(name) + 1);
    hex_encode(name, strlen(name), digits);
    return digits;
}

static List *column_names(const RangeVar *relation, const char *layouts)
{
    if (relation->schemaname == NULL)
        return NIL;
    const char *key = psprintf(" %s.%s=", to_hex(relation->schemaname), to_hex(relation->relname));
    const char *next = strstr(layouts, key);
    List *names = NIL;
    if (next == NULL)
        return NIL;
    next += strlen(key) - 1;
    do {
        size_t digits = strcspn(++next, ", ");
        char *name = palloc0(digits / 2 + 1);
        hex_decode(next, digits, name);
        names = lappend(names, digits > 0 ? name : NULL);
        next += digits;
    } while (*next == ',');
    return names;
}

/* A point has no hash, so a gap never becomes the table's default key. */
static ColumnDef *gap_at(int position)
{
    return makeColumnDef(psprintf("........damson.gap.%d........", position), POINTOID, -1,
                         InvalidOid);
}

static void insert_gaps(List **columns, const List *names)
{
    ListCell *cell;
    foreach (cell, names) {
        int position = foreach_current_index(cell);
        if (lfirst(cell) == NULL)
            *columns =
                list_insert_nth(*columns, Min(position, list_length(*columns)), gap_at(position));
    }
}

static ColumnDef *column_like(const CreateStmt *child, char *name)
{
    ListCell *cell;
    foreach (cell, child->inhRelations) {
        HeapTuple row = SearchSysCacheCopyAttName(
            RangeVarGetRelid(lfirst_node(RangeVar, cell), AccessShareLock, false), name);
        if (!HeapTupleIsValid(row))
            continue;
        Form_pg_attribute inherited = (Form_pg_attribute) GETSTRUCT(row);
        ColumnDef *column =
            makeColumnDef(name, inherited->atttypid, inherited->atttypmod, inherited->attcollation);
        column->storage = inherited->attstorage;
        column->generated = inherited->attgenerated;
        return column;
    }
    foreach (cell, child->tableElts) {
        const ColumnDef *own = lfirst(cell);
        if (!IsA(own, ColumnDef) || strcmp(own->colname, name) != 0)
            continue;
        ColumnDef *column = makeColumnDef(name, InvalidOid, -1, InvalidOid);
        column->typeName = copyObjectImpl(own->typeName);
        column->collClause = copyObjectImpl(own->collClause);
        return column;
    }
    elog(ERROR, "the dump of table \"%s\" lacks column \"%s\"", child->relation->relname, name);
}

static RangeVar *erect_scaffold(CreateStmt *child, const List *names)
{
    CreateStmt *scaffold = makeNode(CreateStmt);
    ListCell *cell;
    scaffold->relation =
        makeRangeVar(child->relation->schemaname, "........damson.scaffold........", -1);
    scaffold->accessMethod = "heap";
    foreach (cell, names)
        scaffold->tableElts =
            lappend(scaffold->tableElts, lfirst(cell) ? column_like(child, lfirst(cell))
                                                      : gap_at(foreach_current_index(cell)));
    DefineRelation(scaffold, RELKIND_RELATION, InvalidOid, NULL, NULL);
    CommandCounterIncrement();
    child->inhRelations = lcons(scaffold->relation, child->inhRelations);
    return scaffold->relation;
}

DamsonLayout *damson_begin_layout(Node *tree, const char *layouts)
{
    CreateStmt *table =
        IsA(tree, CreateStmt) || IsA(tree, CreateForeignTableStmt) ? (CreateStmt *) tree : NULL;
    CompositeTypeStmt *type = IsA(tree, CompositeTypeStmt) ? (CompositeTypeStmt *) tree : NULL;
    if (type == NULL && (table == NULL || table->ofTypename || table->partbound))
        return NULL;
    DamsonLayout *layout = palloc0(sizeof *layout);
    layout->relation = copyObjectImpl(type ? type->typevar : table->relation);
    layout->names = column_names(layout->relation, layouts);
    if (layout->names == NIL)
        return NULL;
    if (table && table->inhRelations)
        layout->scaffold = erect_scaffold(table, layout->names);
    else
        insert_gaps(type ? &type->coldeflist : &table->tableElts, layout->names);
    return layout;
}

static void drop(Oid relid, int column)
{
    CommandCounterIncrement();
    performDeletion(&(ObjectAddress){RelationRelationId, relid, column}, DROP_RESTRICT,
                    PERFORM_DELETION_INTERNAL);
}

void damson_finish_layout(const DamsonLayout *layout)
{
    CommandCounterIncrement();
    Oid relid = RangeVarGetRelid(layout->relation, AccessExclusiveLock, false);
    if (layout->scaffold) {
        AlterTableCmd *disown = makeNode(AlterTableCmd);
        disown->subtype = AT_DropInherit;
        disown->def = (Node *) layout->scaffold;
        AlterTableInternal(relid, list_make1(disown), false);
        drop(RangeVarGetRelid(layout->scaffold, AccessExclusiveLock, false), 0);
    }
    ListCell *cell;
    foreach (cell, layout->names) {
        AttrNumber gap = get_attnum(relid, gap_at(foreach_current_index(cell))->colname);
        if (lfirst(cell) == NULL && gap != InvalidAttrNumber)
            drop(relid, gap);
    }
}
