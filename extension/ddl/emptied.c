#include "postgres.h"

#include "catalog/placement.h"
#include "ddl/emptied.h"

static DamsonAlterMode alter_mode;

void damson_set_alter_mode(DamsonAlterMode mode)
{
    alter_mode = mode;
}

DamsonAlterMode damson_alter_mode(void)
{
    return alter_mode;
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
