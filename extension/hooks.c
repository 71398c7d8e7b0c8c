/* hooks.c: the one file that installs hooks and calls into the rooms. */
#include "postgres.h"

#include "executor/executor.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "storage/ipc.h"
#include "tcop/utility.h"

#include "catalog/node.h"
#include "catalog/settings.h"
#include "catalog/sharing.h"
#include "check/check.h"
#include "compat/boundary.h"
#include "compat/calls.h"
#include "compat/shared_memory.h"
#include "ddl/utility.h"
#include "execute/bulk_write.h"
#include "execute/copy.h"
#include "execute/create_as.h"
#include "execute/custom_scan.h"
#include "execute/fetch.h"
#include "execute/limits.h"
#include "execute/lookup.h"
#include "execute/nested_query.h"
#include "execute/planner.h"
#include "execute/refresh.h"
#include "gang/dial.h"
#include "gang/dispatch.h"
#include "growth/receive.h"
#include "jobs/kinds.h"
#include "jobs/queue.h"
#include "rewrite/rewrite.h"
#include "table/events.h"
#include "table/index_fetch.h"
#include "table/parallel_copy.h"
#include "table/sizes.h"
#include "txn/txn.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

typedef struct {
    PlannedStmt *statement;
    const char *text;
    bool read_only_tree;
    ProcessUtilityContext context;
    ParamListInfo parameters;
    QueryEnvironment *environment;
    DestReceiver *destination;
    QueryCompletion *completion;
} UtilityCall;

static planner_hook_type next_planner;
static needs_fmgr_hook_type next_forbids_inlining;
static set_rel_pathlist_hook_type next_set_paths;
static get_relation_info_hook_type next_relation_info;
static ExecutorStart_hook_type next_executor_start;
static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;
static ProcessUtility_hook_type next_utility;
static object_access_hook_type next_object_access;
static shmem_request_hook_type next_request_memory;
static shmem_startup_hook_type next_create_memory;

static PlannedStmt *plan(Query *query, const char *text, int options, ParamListInfo parameters)
{
    damson_redirect_size_calls(query);
    return damson_plan_statement(next_planner, query, text, options, parameters);
}

static bool forbids_inlining(Oid function)
{
    return (next_forbids_inlining && next_forbids_inlining(function)) ||
           damson_function_asks_size(function);
}

static void set_paths(PlannerInfo *root, RelOptInfo *relation, Index index, RangeTblEntry *entry)
{
    if (next_set_paths)
        next_set_paths(root, relation, index, entry);
    damson_set_paths(root, relation, entry);
}

static void relation_info(PlannerInfo *root, Oid table, bool is_parent, RelOptInfo *relation)
{
    if (next_relation_info)
        next_relation_info(root, table, is_parent, relation);
    damson_limit_indexes(table, relation);
}

static void executor_start(QueryDesc *query, int flags)
{
    damson_finish_truncate();
    damson_check_nested_query(query);
    damson_refuse_unheard_write(query->plannedstmt);
    damson_check_views_are_seen(query);
    damson_table_before_query(query);
    damson_txn_before_query(query);
    next_executor_start(query, flags);
    damson_narrow_lookup(query);
}

static void executor_run(QueryDesc *query, ScanDirection direction,
                         uint64 count DAMSON_MORE_RUN_PARAMETERS)
{
    damson_ddl_before_run(query);
    next_executor_run(query, direction, count DAMSON_MORE_RUN_ARGUMENTS);
}

static void executor_finish(QueryDesc *query)
{
    damson_table_before_triggers(query);
    next_executor_finish(query);
    damson_table_after_query(query);
}

static void run_next_utility(void *argument)
{
    const UtilityCall *call = argument;
    next_utility(damson_rewrite_copy(call->statement), call->text, call->read_only_tree,
                 call->context, call->parameters, call->environment, call->destination,
                 call->completion);
}

static void run_utility(void *argument)
{
    const UtilityCall *call = argument;
    const Node *tree = call->statement->utilityStmt;
    if (!IsA(tree, CopyStmt) || !((const CopyStmt *) tree)->is_from) {
        run_next_utility(argument);
        return;
    }
    uint64 rows = damson_run_copy_from(run_next_utility, argument);
    if (call->completion)
        call->completion->nprocessed += rows;
}

static void table_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
                          ProcessUtilityContext context, ParamListInfo parameters,
                          QueryEnvironment *environment, DestReceiver *destination,
                          QueryCompletion *completion)
{
    UtilityCall call = {statement,  text,        read_only_tree, context,
                        parameters, environment, destination,    completion};
    damson_table_around_utility(statement->utilityStmt, run_utility, &call);
}

static void utility(PlannedStmt *statement, const char *text, bool read_only_tree,
                    ProcessUtilityContext context, ParamListInfo parameters,
                    QueryEnvironment *environment, DestReceiver *destination,
                    QueryCompletion *completion)
{
    if (damson_receive_statement(statement, text, context, destination, completion))
        return;
    if (context != PROCESS_UTILITY_SUBCOMMAND)
        damson_refuse_unheard_write(statement);
    damson_txn_before_utility(statement->utilityStmt);
    PlannedStmt *creation = damson_creation_without_rows(statement);
    PlannedStmt *refresh = damson_refresh_without_rows(statement);
    damson_process_utility(table_utility,
                           creation  ? creation
                           : refresh ? refresh
                                     : statement,
                           text, read_only_tree, context, parameters, environment, destination,
                           completion);
    if (creation)
        damson_fill_created_table(statement, text, parameters, environment, completion);
    if (refresh)
        damson_fill_refreshed_view(statement, text);
}

static void object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id,
                          void *argument)
{
    if (next_object_access)
        next_object_access(access, class_id, object_id, sub_id, argument);
    damson_ddl_object_access(access, class_id, object_id, sub_id);
    damson_table_object_access(access, class_id, object_id, sub_id);
}

static void request_memory(void)
{
    if (next_request_memory)
        next_request_memory();
    damson_request_shared_memory();
}

static void create_memory(void)
{
    if (next_create_memory)
        next_create_memory();
    damson_create_shared_memory();
}

static void install_hooks(void)
{
    next_request_memory = shmem_request_hook;
    shmem_request_hook = request_memory;
    next_create_memory = shmem_startup_hook;
    shmem_startup_hook = create_memory;
    next_planner = planner_hook ? planner_hook : standard_planner;
    planner_hook = plan;
    next_forbids_inlining = needs_fmgr_hook;
    needs_fmgr_hook = forbids_inlining;
    next_set_paths = set_rel_pathlist_hook;
    set_rel_pathlist_hook = set_paths;
    next_relation_info = get_relation_info_hook;
    get_relation_info_hook = relation_info;
    next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
    ExecutorStart_hook = executor_start;
    next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
    ExecutorRun_hook = executor_run;
    next_executor_finish = ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
    ExecutorFinish_hook = executor_finish;
    next_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
    ProcessUtility_hook = utility;
    next_object_access = object_access_hook;
    object_access_hook = object_access;
}

void _PG_init(void)
{
    if (!process_shared_preload_libraries_in_progress)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("damson must be loaded when the server starts"),
                errhint("Add it to \"shared_preload_libraries\" and restart the server."));
    dm_set_error_handler(damson_report);
    damson_read_cluster_file();
    damson_define_dispatch_settings();
    damson_dial_init();
    damson_define_receive_settings();
    damson_jobs_init();
    damson_sharing_init();
    damson_make_room_for_files();
    damson_define_settings();
    damson_txn_init();
    damson_table_init();
    damson_rewrite_init();
    damson_ddl_init();
    damson_check_init();
    damson_register_custom_scan();
    damson_register_bulk_write();
    damson_register_fetch();
    install_hooks();
}
