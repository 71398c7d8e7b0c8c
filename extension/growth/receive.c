#include "postgres.h"

#include "libpq/crypt.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/guc.h"

#include "catalog/node.h"
#include "ddl/adapt.h"
#include "ddl/function_settings.h"
#include "ddl/scope.h"
#include "growth/confine.h"
#include "growth/layout.h"
#include "growth/receive.h"

static bool receives_catalog;
static char *layouts;
static bool is_in_statement;

static void begin_receiving(bool receives, void *unused)
{
    if (receives)
        damson_confine_users_code();
}

void damson_define_receive_settings(void)
{
    int hidden = GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE;
    DefineCustomBoolVariable("damson._receives_catalog", "Marks the restore of a new segment.",
                             NULL, &receives_catalog, false, PGC_SU_BACKEND, hidden, NULL,
                             begin_receiving, NULL);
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

static void define(PlannedStmt *planned, const char *source, DestReceiver *destination,
                   QueryCompletion *completion)
{
    is_in_statement = true;
    PG_TRY();
    {
        ProcessUtility(planned, source, false, PROCESS_UTILITY_TOPLEVEL, NULL, NULL, destination,
                       completion);
    }
    PG_FINALLY();
    {
        is_in_statement = false;
    }
    PG_END_TRY();
}

bool damson_receive_statement(PlannedStmt *planned, const char *source,
                              ProcessUtilityContext context, DestReceiver *destination,
                              QueryCompletion *completion)
{
    damson_refuse_confined_setting(planned->utilityStmt);
    if (!receives_catalog || is_in_statement || damson_node_segment_id() < 0 ||
        context != PROCESS_UTILITY_TOPLEVEL ||
        GetCommandLogLevel(planned->utilityStmt) != LOGSTMT_DDL)
        return false;
    planned = copyObjectImpl(planned);
    if (!is_for_segments(planned->utilityStmt))
        return true;
    damson_refuse_function_roles(planned->utilityStmt);
    DamsonLayout *layout = damson_begin_layout(planned->utilityStmt, layouts);
    define(planned, source, destination, completion);
    if (layout)
        damson_finish_layout(layout);
    return true;
}
