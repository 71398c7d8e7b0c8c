#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "catalog/node.h"
#include "ddl/replay.h"
#include "ddl/scope.h"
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

/* The role that restores is the one that the coordinator logs in with. */
static bool is_for_segments(Node *tree)
{
    if (IsA(tree, CreateRoleStmt))
        return strcmp(((CreateRoleStmt *) tree)->role, GetUserNameFromId(GetUserId(), false)) != 0;
    if (GetCommandLogLevel(tree) != LOGSTMT_DDL)
        return true;
    return damson_changes_cluster(tree) && damson_adapt_to_segment(tree);
}

bool damson_receive_statement(PlannedStmt *planned, const char *source,
                              ProcessUtilityContext context, DestReceiver *destination,
                              QueryCompletion *completion)
{
    if (!receives_catalog || is_in_statement || damson_node_segment_id() < 0 ||
        context != PROCESS_UTILITY_TOPLEVEL)
        return false;
    planned = copyObjectImpl(planned);
    if (!is_for_segments(planned->utilityStmt))
        return true;
    DamsonLayout *layout = damson_begin_layout(planned->utilityStmt, layouts);
    is_in_statement = true;
    PG_TRY();
    {
        ProcessUtility(planned, source, false, context, NULL, NULL, destination, completion);
    }
    PG_FINALLY();
    {
        is_in_statement = false;
    }
    PG_END_TRY();
    if (layout)
        damson_finish_layout(layout);
    return true;
}
