#include "postgres.h"

#include "utils/lsyscache.h"

#include "catalog/placement.h"
#include "ddl/emptied.h"

static DamsonAlterMode alter_mode;
static const List *emptied_tables;

void damson_set_alter_mode(DamsonAlterMode mode)
{
    alter_mode = mode;
}

DamsonAlterMode damson_alter_mode(void)
{
    return alter_mode;
}

void damson_keep_queries_off(const List *tables)
{
    emptied_tables = tables;
}

void damson_check_use_of_emptied(const List *used)
{
    ListCell *cell;
    foreach (cell, emptied_tables)
        if (list_member_oid(used, lfirst_oid(cell)))
            ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                    errmsg("cannot use table \"%s\" while it trades places with its new copy",
                           get_rel_name(lfirst_oid(cell))),
                    errhint("Disable the event trigger that uses it, or run the statement in a "
                            "transaction block."));
}

bool damson_is_placement_change(const DefElem *option)
{
    return option->defnamespace == NULL && (damson_is_placement_option(option->defname) ||
                                            strcmp(option->defname, DAMSON_COUNT_OPTION) == 0);
}

void damson_drop_placement_changes(AlterTableStmt *tree)
{
    ListCell *command;
    ListCell *cell;
    foreach (command, tree->cmds) {
        AlterTableCmd *change = lfirst(command);
        if (change->subtype != AT_SetRelOptions && change->subtype != AT_ResetRelOptions)
            continue;
        List *options = (List *) change->def;
        foreach (cell, options)
            if (damson_is_placement_change(lfirst(cell)))
                options = foreach_delete_current(options, cell);
        change->def = (Node *) options;
    }
}
