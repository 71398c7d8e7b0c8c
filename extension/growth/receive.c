#include "postgres.h"

#include "libpq/crypt.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/guc.h"

#include "catalog/node.h"
#include "ddl/adapt.h"
#include "ddl/scope.h"
#include "growth/confine.h"
#include "growth/layout.h"
#include "growth/receive.h"

static bool receives_catalog;
static char *layouts;
static bool is_in_statement;

void damson_define_receive_settings(void)
{
    int hidden = GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE;
    DefineCustomBoolVariable("damson._receives_catalog", "Marks the restore of a new segment.",
                             NULL, &receives_catalog, false, PGC_SU_BACKEND, hidden, NULL, NULL,
                             NULL);
    DefineCustomStringVariable("damson._layouts", "Gives that restore damson._layouts().", NULL,
                               &layouts, "", PGC_SUSET, hidden, NULL, NULL, NULL);
}

/* The server's own standbys may log in with it. */
static void keep_password(AlterRoleStmt *tree)
{
    const char *unused;
    ListCell *cell;
    if (get_role_password(get_rolespec_name(tree->role), &unused) == NULL)
        return;
    foreach (cell, tree->options)
        if (strcmp(lfirst_node(DefElem, cell)->defname, "password") == 0)
            tree->options = foreach_delete_current(tree->options, cell);
}

/* The server may have roles already, and a tool that watches it may stay connected. */
static bool is_for_segments(Node *tree)
{
    if (IsA(tree, CreateRoleStmt))
        return !OidIsValid(get_role_oid(((CreateRoleStmt *) tree)->role, true));
    if (IsA(tree, AlterRoleStmt))
        keep_password((AlterRoleStmt *) tree);
    if (IsA(tree, DropdbStmt))
        ((DropdbStmt *) tree)->options = list_make1(makeDefElem("force", NULL, -1));
    return damson_changes_cluster(tree) && damson_adapt_to_segment(tree);
}

typedef struct {
    PlannedStmt *planned;
    const char *source;
    DestReceiver *destination;
    QueryCompletion *completion;
} Definition;

static void define(void *argument)
{
    const Definition *definition = argument;
    DamsonLayout *layout = damson_begin_layout(definition->planned->utilityStmt, layouts);
    ProcessUtility(definition->planned, definition->source, false, PROCESS_UTILITY_TOPLEVEL, NULL,
                   NULL, definition->destination, definition->completion);
    if (layout)
        damson_finish_layout(layout);
}

bool damson_receive_statement(PlannedStmt *planned, const char *source,
                              ProcessUtilityContext context, DestReceiver *destination,
                              QueryCompletion *completion)
{
    if (!receives_catalog || is_in_statement || damson_node_segment_id() < 0 ||
        context != PROCESS_UTILITY_TOPLEVEL ||
        GetCommandLogLevel(planned->utilityStmt) != LOGSTMT_DDL)
        return false;
    Definition definition = {copyObjectImpl(planned), source, destination, completion};
    if (!is_for_segments(definition.planned->utilityStmt))
        return true;
    is_in_statement = true;
    PG_TRY();
    {
        damson_run_confined(define, &definition);
    }
    PG_FINALLY();
    {
        is_in_statement = false;
    }
    PG_END_TRY();
    return true;
}
