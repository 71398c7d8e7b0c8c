#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"

#include "ddl/adapt.h"
#include "ddl/view.h"

static void drop_index_tablespaces(Node *element)
{
    ListCell *cell;
    if (element && IsA(element, Constraint))
        ((Constraint *) element)->indexspace = NULL;
    else if (element && IsA(element, ColumnDef))
        foreach (cell, ((ColumnDef *) element)->constraints)
            drop_index_tablespaces(lfirst(cell));
}

/* A segment's sequence never advances, so any value but its start might lie outside later bounds.
 */
static List *with_restart(List *options)
{
    ListCell *cell;
    foreach (cell, options)
        if (strcmp(lfirst_node(DefElem, cell)->defname, "restart") == 0)
            options = foreach_delete_current(options, cell);
    return lappend(options, makeDefElem("restart", NULL, -1));
}

static void adapt_change(AlterTableCmd *change)
{
    drop_index_tablespaces(change->def);
    /* Triggers fire on the coordinator alone, and a replayed TRUNCATE would fire these. */
    if (change->subtype == AT_EnableAlwaysTrig || change->subtype == AT_EnableReplicaTrig)
        change->subtype = AT_EnableTrig;
    if (change->subtype == AT_SetIdentity)
        change->def = (Node *) with_restart((List *) change->def);
    if (change->subtype == AT_DetachPartitionFinalize)
        change->subtype = AT_DetachPartition;
    if (change->subtype == AT_DetachPartition)
        castNode(PartitionCmd, change->def)->concurrent = false;
}

static bool adapt_alter_table(AlterTableStmt *tree)
{
    ListCell *cell;
    foreach (cell, tree->cmds) {
        if (lfirst_node(AlterTableCmd, cell)->subtype == AT_SetTableSpace)
            tree->cmds = foreach_delete_current(tree->cmds, cell);
        else
            adapt_change(lfirst(cell));
    }
    return tree->cmds != NIL;
}

static void check_rename(const RenameStmt *tree)
{
    if (tree->renameType == OBJECT_ROLE &&
        get_role_oid(tree->subname, true) == GetAuthenticatedUserId())
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                errmsg("cannot rename role \"%s\"", tree->subname),
                errdetail("The coordinator connects to the segments as this role."));
}

/* The coordinator logs in with this role's password from its cluster file. ALTER GROUP only changes
 * its members. */
static bool changes_own_login(const AlterRoleStmt *tree)
{
    return get_rolespec_oid(tree->role, true) == GetAuthenticatedUserId() &&
           !(tree->options &&
             strcmp(linitial_node(DefElem, tree->options)->defname, "rolemembers") == 0);
}

bool damson_adapt_to_segment(Node *tree)
{
    ListCell *cell;
    switch (nodeTag(tree)) {
    case T_AlterRoleStmt:
        return !changes_own_login((AlterRoleStmt *) tree);
    case T_AlterSeqStmt:
        ((AlterSeqStmt *) tree)->options = with_restart(((AlterSeqStmt *) tree)->options);
        return true;
    case T_AlterTableStmt:
        return adapt_alter_table((AlterTableStmt *) tree);
    case T_CreateSchemaStmt:
        foreach (cell, ((CreateSchemaStmt *) tree)->schemaElts)
            damson_adapt_to_segment(lfirst(cell));
        return true;
    case T_CreateStmt:
        ((CreateStmt *) tree)->tablespacename = NULL;
        foreach (cell, ((CreateStmt *) tree)->tableElts)
            drop_index_tablespaces(lfirst(cell));
        return true;
    case T_CreateTableAsStmt:
        ((CreateTableAsStmt *) tree)->into->tableSpaceName = NULL;
        ((CreateTableAsStmt *) tree)->into->skipData = true;
        return true;
    case T_DropStmt:
        /* A concurrent build that failed leaves its index on the coordinator alone. */
        ((DropStmt *) tree)->missing_ok = true;
        ((DropStmt *) tree)->concurrent = false;
        return true;
    case T_IndexStmt:
        ((IndexStmt *) tree)->tableSpace = NULL;
        ((IndexStmt *) tree)->concurrent = false;
        return true;
    case T_RefreshMatViewStmt:
        ((RefreshMatViewStmt *) tree)->skipData = true;
        if (!((RefreshMatViewStmt *) tree)->concurrent)
            return true;
        damson_lock_view_on_segment((RefreshMatViewStmt *) tree);
        return false;
    case T_ReindexStmt:
        ((ReindexStmt *) tree)->params = NIL;
        return true;
    case T_RenameStmt:
        check_rename((RenameStmt *) tree);
        return true;
    default:
        return true;
    }
}
