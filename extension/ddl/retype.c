#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parse_type.h"
#include "utils/lsyscache.h"

#include "catalog/codec.h"
#include "catalog/node.h"
#include "catalog/placement.h"
#include "catalog/volatility.h"
#include "ddl/emptied.h"
#include "ddl/partition.h"
#include "ddl/refusals.h"
#include "ddl/retype.h"
#include "table/segment_checks.h"

bool damson_are_held_alike(Oid a_type, int32 a_typmod, Oid b_type, int32 b_typmod)
{
    DamsonCodec a = damson_codec(a_type, a_typmod);
    DamsonCodec b = damson_codec(b_type, b_typmod);
    return a.opaque == b.opaque && a.engine_type.kind == b.engine_type.kind &&
           a.engine_type.scale == b.engine_type.scale && a.engine_type.pad == b.engine_type.pad;
}

static Node *refer_to(char *name)
{
    ColumnRef *column = makeNode(ColumnRef);
    column->fields = list_make1(makeString(name));
    column->location = -1;
    return (Node *) column;
}

/* Unlike IsBinaryCoercible, this counts the casts for assignment, such as from oid to integer. */
static bool is_only_relabelled(Oid old_type, Oid type)
{
    Oid function;
    return find_coercion_pathway(type, old_type, COERCION_ASSIGNMENT, &function) ==
           COERCION_PATH_RELABELTYPE;
}

/* These always make PostgreSQL rewrite, and take their type from the column. */
static bool is_constant_or_row(const Node *raw)
{
    return raw && (IsA(raw, A_Const) || IsA(raw, RowExpr));
}

/* PostgreSQL does not see through a COALESCE. */
static void rewrite_if_needed(Oid relid, char *name, ColumnDef *change)
{
    AttrNumber number = get_attnum(relid, name);
    if (number <= 0 || is_constant_or_row(change->raw_default))
        return;
    Oid old_type, type;
    int32 old_typmod, typmod;
    Oid collation;
    get_atttypetypmodcoll(relid, number, &old_type, &old_typmod, &collation);
    typenameTypeIdAndMod(NULL, change->typeName, &type, &typmod);
    if (damson_are_held_alike(old_type, old_typmod, type, typmod) ||
        (change->raw_default == NULL && !is_only_relabelled(old_type, type)))
        return;

    CoalesceExpr *same = makeNode(CoalesceExpr);
    same->args = list_make1(change->raw_default ? change->raw_default : refer_to(name));
    same->location = -1;
    change->raw_default = (Node *) same;
}

static void check_not_in_key(Oid relid, const char *name)
{
    Relation table = table_open(relid, NoLock);
    const DamsonPlacement *placement = damson_placement(table);
    for (int key = 0; key < placement->key_count; key++)
        if (placement->keys[key] == get_attnum(relid, name))
            damson_refuse("a change of the distribution key's type", DAMSON_ONLINE_HINT);
    table_close(table, NoLock);
}

static Node *old_value(Relation table, char *name, const ColumnDef *change)
{
    ParseState *parser = make_parsestate(NULL);
    addNSItemToQuery(
        parser, addRangeTableEntryForRelation(parser, table, AccessShareLock, NULL, false, true),
        false, true, true);
    Node *raw = change->raw_default ? copyObjectImpl(change->raw_default) : refer_to(name);
    Node *value = transformExpr(parser, raw, EXPR_KIND_ALTER_COL_TRANSFORM);
    assign_expr_collations(parser, value);
    return value;
}

/* Each segment converts its own rows, so none may have to move, and all must get the same answer.
 * A missing column or cast is left for PostgreSQL to report. */
static void check_segments_can_do(Oid relid, AlterTableCmd *command)
{
    const ColumnDef *change = castNode(ColumnDef, command->def);
    ListCell *cell;
    if (get_attnum(relid, command->name) <= 0)
        return;
    foreach (cell, find_all_inheritors(relid, AccessExclusiveLock, NULL))
        if (damson_has_placement(lfirst_oid(cell)))
            check_not_in_key(lfirst_oid(cell), command->name);

    Relation table = table_open(relid, NoLock);
    Node *value = old_value(table, command->name, change);
    Node *cast =
        coerce_to_target_type(NULL, value, exprType(value), typenameTypeId(NULL, change->typeName),
                              -1, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
    if (cast && (damson_may_vary(value) || damson_has_coordinator_calls(cast)))
        damson_refuse("a conversion that is not immutable", DAMSON_ONLINE_HINT);
    if (damson_uses_oids_as_numbers(cast))
        damson_refuse("a conversion that uses an object's OID as a number", DAMSON_ONLINE_HINT);
    table_close(table, NoLock);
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
        if (!damson_involves_placement(relid))
            return false;
        if (damson_node_segment_count() > 0 && get_rel_persistence(relid) != RELPERSISTENCE_TEMP &&
            damson_alter_mode() == DAMSON_ALTER_AS_USUAL)
            check_segments_can_do(relid, change);
        rewrite_if_needed(relid, change->name, castNode(ColumnDef, change->def));
        changes_type = true;
    }
    return changes_type;
}
