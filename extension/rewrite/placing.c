#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "utils/rel.h"

#include "catalog/node.h"
#include "ddl/constraints.h"
#include "ddl/emptied.h"
#include "ddl/partition.h"
#include "rewrite/placing.h"

static List *options_of(const AlterTableCmd *command)
{
    return command->subtype == AT_SetRelOptions || command->subtype == AT_ResetRelOptions
               ? (List *) command->def
               : NIL;
}

static int count_placement_options(const AlterTableCmd *command)
{
    int count = 0;
    ListCell *cell;
    foreach (cell, options_of(command))
        count += damson_is_placement_change(lfirst(cell));
    return count;
}

bool damson_changes_placement(const AlterTableCmd *command)
{
    return count_placement_options(command) > 0;
}

bool damson_only_places(const AlterTableStmt *statement)
{
    ListCell *cell;
    foreach (cell, statement->cmds)
        if (options_of(lfirst(cell)) == NIL)
            return false;
    return true;
}

static bool is_named(const DefElem *option, const char *name)
{
    return strcmp(option->defname, name) == 0;
}

/* A new key makes a table hashed, and a table that stays hashed keeps its key. */
static bool replaces(DefElem *given, bool is_reset, const DefElem *old)
{
    if (is_named(given, "order_by") || is_named(old, "order_by"))
        return is_named(given, old->defname);
    if (is_named(given, "distribution") && is_named(old, "distributed_by"))
        return !is_reset && strcmp(defGetString(given), "hashed") != 0;
    return true;
}

static int checked_count(DefElem *option)
{
    int count = defGetInt32(option);
    if (count < 0 || count > damson_node_default_count())
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("cannot place a table on %d segments", count),
                errdetail("The cluster has %d for new rows.", damson_node_default_count()));
    return count;
}

static void apply_command(DamsonPlacing *placing, const AlterTableCmd *command)
{
    bool is_reset = command->subtype == AT_ResetRelOptions;
    List *given = NIL;
    ListCell *cell;
    ListCell *old;
    foreach (cell, options_of(command)) {
        DefElem *option = lfirst(cell);
        if (!damson_is_placement_change(option))
            continue;
        if (is_named(option, DAMSON_COUNT_OPTION)) {
            placing->segment_count = is_reset ? damson_node_default_count() : checked_count(option);
            continue;
        }
        foreach (old, placing->options)
            if (replaces(option, is_reset, lfirst(old)))
                placing->options = foreach_delete_current(placing->options, old);
        if (!is_reset)
            given = lappend(given, option);
    }
    placing->options = list_concat(placing->options, given);
}

static DamsonPlacing *placing_of(const AlterTableStmt *statement, Oid relid)
{
    ListCell *cell;
    Relation table = relation_open(relid, NoLock);
    const DamsonPlacement *before = damson_placement(table);
    DamsonPlacing *placing = palloc(sizeof *placing);
    *placing = (DamsonPlacing){relid, damson_label_options(damson_placement_label(table, before)),
                               before->segment_count};
    foreach (cell, statement->cmds)
        apply_command(placing, lfirst(cell));
    if (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
        placing->segment_count = before->segment_count;
    relation_close(table, NoLock);
    return placing;
}

List *damson_placings(const AlterTableStmt *statement, Oid table)
{
    List *placings = NIL;
    bool changes = false;
    ListCell *cell;
    foreach (cell, statement->cmds)
        changes |= damson_changes_placement(lfirst(cell));
    if (!changes)
        return NIL;
    foreach (cell, statement->relation->inh ? find_all_inheritors(table, NoLock, NULL)
                                            : list_make1_oid(table))
        if (damson_has_placement(lfirst_oid(cell)))
            placings = lappend(placings, placing_of(statement, lfirst_oid(cell)));
    return placings;
}

DamsonPlacement *damson_place(const DamsonPlacing *placing, Relation table)
{
    DamsonPlacement *placement = damson_placement_from_options(table, placing->options);
    placement->segment_count = placing->segment_count;
    damson_check_unique_indexes(table, placement);
    return placement;
}

static bool starts_with(const AttrNumber *columns, int count, const AttrNumber *start,
                        int start_count)
{
    return start_count <= count && memcmp(columns, start, start_count * sizeof *start) == 0;
}

bool damson_must_copy(const DamsonPlacement *before, const DamsonPlacement *after)
{
    if (before->segment_count != after->segment_count ||
        !starts_with(before->order, before->order_count, after->order, after->order_count))
        return true;
    return after->segment_count > 0 &&
           (before->distribution != after->distribution || before->key_count != after->key_count ||
            !starts_with(before->keys, before->key_count, after->keys, after->key_count));
}
