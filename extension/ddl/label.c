#include "postgres.h"

#include "access/relation.h"
#include "commands/seclabel.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/placement.h"
#include "ddl/constraints.h"
#include "ddl/label.h"
#include "ddl/partition.h"
#include "table/directory.h"

typedef struct {
    Oid relid;
    DamsonPlacement *placement;
} ColumnChange;

void damson_keep_segment_count(SecLabelStmt *tree)
{
    Relation table;
    if (tree->label == NULL || (tree->objtype != OBJECT_TABLE && tree->objtype != OBJECT_MATVIEW) ||
        (tree->provider && strcmp(tree->provider, DAMSON_NAME) != 0))
        return;
    Oid relid =
        get_object_address(tree->objtype, tree->object, &table, ShareUpdateExclusiveLock, false)
            .objectId;
    tree->label = damson_label_with_count(tree->label, damson_stored_segment_count(relid));
    relation_close(table, NoLock);
}

/* This is how a dump restores a placement. Each node checks its own rows. */
static void check_label(const ObjectAddress *object, const char *label)
{
    if (object->classId != RelationRelationId || object->objectSubId != 0 ||
        !(damson_is_table(object->objectId) ||
          get_rel_relkind(object->objectId) == RELKIND_PARTITIONED_TABLE))
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("only a Damson table can have a placement label"));
    if (label == NULL)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("cannot remove the placement label of a Damson table"));

    Relation table = relation_open(object->objectId, AccessExclusiveLock);
    const DamsonPlacement *placement = damson_placement_from_label(table, label);
    const char *wanted = damson_placement_label(table, placement);
    if (placement->segment_count != damson_stored_segment_count(object->objectId))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("a label cannot change the number of a table's segments"),
                errhint("Use \"damson expand\" or \"damson shrink\"."));
    damson_check_unique_indexes(table, placement);
    if (damson_is_table(object->objectId) &&
        strcmp(wanted, damson_placement_label(table, damson_placement(table))) != 0 &&
        damson_has_rows_here(table))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot change the placement of table \"%s\" because it is not empty",
                       RelationGetRelationName(table)),
                errhint("Copy it with CREATE TABLE AS."));
    CacheInvalidateRelcache(table);
    relation_close(table, NoLock);
}

void damson_register_label_provider(void)
{
    register_label_provider(DAMSON_NAME, check_label);
}

List *damson_note_column_change(List *changes, Oid relid)
{
    ListCell *cell;
    foreach (cell, changes)
        if (((ColumnChange *) lfirst(cell))->relid == relid)
            return changes;
    if (!damson_has_placement(relid))
        return changes;

    Relation table = relation_open(relid, NoLock);
    ColumnChange *change = palloc(sizeof *change);
    *change = (ColumnChange){relid, damson_placement(table)};
    relation_close(table, NoLock);
    return lappend(changes, change);
}

static bool is_dropped(Relation table, AttrNumber column)
{
    return TupleDescAttr(RelationGetDescr(table), column - 1)->attisdropped;
}

/* The rows can stay where they are. The unique indexes held the column, and went with it. */
static void give_up_key(Relation table, DamsonPlacement *placement)
{
    placement->distribution = DAMSON_RANDOM;
    placement->key_count = 0;
    if (placement->segment_count > 0)
        ereport(NOTICE,
                errmsg("table \"%s\" is now distributed at random", RelationGetRelationName(table)),
                errdetail("A column of its distribution key was dropped."),
                errhint("Give it a new key with ALTER TABLE ... SET (distributed_by = ...)."));
}

static void relabel(Relation table, const ColumnChange *change)
{
    DamsonPlacement *placement = change->placement;
    for (int i = 0; i < placement->key_count; i++)
        if (is_dropped(table, placement->keys[i]))
            give_up_key(table, placement);

    /* The stored rows are still in the order of the columns before a dropped one. */
    for (int i = 0; i < placement->order_count; i++)
        if (is_dropped(table, placement->order[i]))
            placement->order_count = i;
    damson_store_placement(table, placement);
    (void) damson_placement(table); /* raises if a column's new type does not fit it */
}

void damson_finish_column_changes(List *changes)
{
    ListCell *cell;
    foreach (cell, changes) {
        const ColumnChange *change = lfirst(cell);
        if (!damson_has_placement(change->relid))
            continue;
        Relation table = relation_open(change->relid, NoLock);
        relabel(table, change);
        relation_close(table, NoLock);
    }
}
