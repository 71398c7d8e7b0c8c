#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/seclabel.h"
#include "utils/lsyscache.h"

#include "catalog/placement.h"
#include "ddl/partition.h"

static const char *parent_label(Oid relid)
{
    if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
        return NULL;
    return GetSecurityLabel(&(ObjectAddress){RelationRelationId, relid, 0}, DAMSON_NAME);
}

bool damson_has_placement(Oid relid)
{
    return damson_is_table(relid) || parent_label(relid);
}

List *damson_options_for_partitions(Oid parent)
{
    const char *label = parent_label(parent);
    return label ? damson_label_options(label) : NIL;
}

List *damson_parent_options(const CreateStmt *tree)
{
    if (!tree->partbound)
        return NIL;
    return damson_options_for_partitions(
        RangeVarGetRelid(linitial(tree->inhRelations), NoLock, true));
}

bool damson_involves_placement(Oid relid)
{
    ListCell *cell;
    if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
        return damson_is_table(relid);
    foreach (cell, find_all_inheritors(relid, NoLock, NULL))
        if (damson_has_placement(lfirst_oid(cell)))
            return true;
    return false;
}
