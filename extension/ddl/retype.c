#include "postgres.h"

#include "commands/tablecmds.h"
#include "parser/parse_coerce.h"
#include "parser/parse_type.h"
#include "utils/lsyscache.h"

#include "catalog/codec.h"
#include "ddl/partition.h"
#include "ddl/retype.h"

static bool are_held_alike(const DamsonCodec *a, const DamsonCodec *b)
{
    return a->opaque == b->opaque && a->engine_type.kind == b->engine_type.kind &&
           a->engine_type.scale == b->engine_type.scale && a->engine_type.pad == b->engine_type.pad;
}

/* PostgreSQL does not see through a COALESCE. */
static void rewrite_if_needed(Oid relid, char *name, ColumnDef *change)
{
    AttrNumber number = get_attnum(relid, name);
    if (number <= 0 || (change->raw_default && IsA(change->raw_default, A_Const)))
        return;
    Oid type;
    int32 typmod;
    Oid collation;
    get_atttypetypmodcoll(relid, number, &type, &typmod, &collation);
    DamsonCodec before = damson_codec(type, typmod);
    typenameTypeIdAndMod(NULL, change->typeName, &type, &typmod);
    DamsonCodec after = damson_codec(type, typmod);
    if (are_held_alike(&before, &after) ||
        (change->raw_default == NULL && !IsBinaryCoercible(before.type, after.type)))
        return;

    ColumnRef *column = makeNode(ColumnRef);
    column->fields = list_make1(makeString(name));
    column->location = -1;
    CoalesceExpr *same = makeNode(CoalesceExpr);
    same->args = list_make1(change->raw_default ? change->raw_default : (Node *) column);
    same->location = -1;
    change->raw_default = (Node *) same;
}

bool damson_prepare_type_changes(Node *tree)
{
    if (!IsA(tree, AlterTableStmt))
        return false;
    AlterTableStmt *statement = (AlterTableStmt *) tree;
    bool changes_type = false;
    ListCell *cell;
    foreach (cell, statement->cmds) {
        AlterTableCmd *change = lfirst_node(AlterTableCmd, cell);
        if (change->subtype != AT_AlterColumnType)
            continue;
        Oid relid = AlterTableLookupRelation(statement, AccessExclusiveLock);
        if (!damson_has_damson_rows(relid))
            return false;
        rewrite_if_needed(relid, change->name, castNode(ColumnDef, change->def));
        changes_type = true;
    }
    return changes_type;
}
