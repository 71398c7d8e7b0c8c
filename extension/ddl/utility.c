#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/cluster_lock.h"
#include "catalog/node.h"
#include "catalog/placement.h"
#include "compat/event_triggers.h"
#include "ddl/add_column.h"
#include "ddl/bounds.h"
#include "ddl/change_job.h"
#include "ddl/constraint_job.h"
#include "ddl/constraints.h"
#include "ddl/conversion.h"
#include "ddl/create.h"
#include "ddl/database.h"
#include "ddl/detach.h"
#include "ddl/emptied.h"
#include "ddl/function_settings.h"
#include "ddl/index_job.h"
#include "ddl/issuer.h"
#include "ddl/label.h"
#include "ddl/node_work.h"
#include "ddl/refusals.h"
#include "ddl/renaming.h"
#include "ddl/replay.h"
#include "ddl/retype.h"
#include "ddl/routing.h"
#include "ddl/scope.h"
#include "ddl/targets.h"
#include "ddl/temporaries.h"
#include "ddl/utility.h"
#include "ddl/view.h"
#include "gang/dispatch.h"
#include "gang/gang.h"
#include "jobs/guard.h"
#include "table/shell.h"

/* A running utility statement, and what it has done so far. */
typedef struct Statement {
    struct Statement *enclosing;
    MemoryContext memory;
    PlannedStmt *planned;
    const char *source;
    bool is_subcommand;
    CommandId first_command;
    DamsonCatalogChange change;
    DamsonScope scope;
    DamsonIssuer issuer; /* unless it is not replayed */
    List *placement_options;
    bool changes_types;
    bool is_rehearsed;
    List *fixed_defaults;
    List *targets;
    DamsonConversion *conversion;
    int settings_level;

    bool has_changed_catalog;
    ObjectAddress first_object; /* that it created or altered in a schema */
    Oid created_relation;
    List *new_objects; /* relations, constraints and defaults, its subcommands' too */
    List *column_changes;
    SubTransactionId published_in;
    void (*start_receiver)(DestReceiver *, int, TupleDesc);
} Statement;

static Statement *current;

static Statement *whole_statement(Statement *statement)
{
    while (statement && statement->is_subcommand)
        statement = statement->enclosing;
    return statement;
}

static DamsonReplay text_of(const Statement *statement)
{
    Node *tree = statement->planned->utilityStmt;
    Oid created = statement->created_relation;
    return (DamsonReplay){.sql = damson_statement_text(statement->planned, statement->source),
                          .reaches_rows = damson_may_reach_rows(tree),
                          .index_name = IsA(tree, IndexStmt) ? get_rel_name(created) : NULL,
                          .defaults = statement->fixed_defaults,
                          .bounds = damson_evaluated_bounds(tree, created),
                          .function_settings = damson_current_function_settings(tree),
                          .skipped = statement->scope.skipped,
                          .has_targets = true,
                          .targets = statement->targets,
                          .new_objects =
                              damson_detaches_concurrently(tree) ? NIL : statement->new_objects};
}

static void replay(Statement *statement)
{
    const DamsonScope *scope = &statement->scope;
    if (scope->only_damson_tables &&
        !damson_skip_other_tables(statement->planned->utilityStmt, &statement->scope))
        return;
    if (statement->is_rehearsed)
        return;
    if (scope->needs_new_relation && !OidIsValid(statement->created_relation))
        return;
    if (scope->follows_first_object && damson_object_is_temporary(&statement->first_object))
        return;
    damson_refuse_pending_detach(statement->planned->utilityStmt);
    damson_refuse_temporaries(statement->planned->utilityStmt, statement->first_command);
    if (scope->form == DAMSON_REPLAY_DEFINITION)
        damson_replay((DamsonReplay){.sql = damson_table_definition(statement->created_relation,
                                                                    statement->placement_options)});
    else
        damson_replay(text_of(statement));
    damson_replay_detached_checks(statement->planned->utilityStmt);
}

/* Completes the statement's changes here, and makes them on the segments. */
static void publish(Statement *statement)
{
    if (statement->published_in != InvalidSubTransactionId)
        return;
    statement->published_in = GetCurrentSubTransactionId();
    if (statement->has_changed_catalog)
        CommandCounterIncrement();
    if (OidIsValid(statement->created_relation) &&
        (damson_is_table(statement->created_relation) || statement->placement_options))
        damson_finish_creation(statement->created_relation, statement->placement_options);
    damson_finish_column_changes(statement->column_changes);
    ListCell *cell;
    foreach (cell, statement->new_objects)
        damson_check_new_object(lfirst(cell));
    if (statement->scope.form == DAMSON_REPLAY_NOTHING)
        return;
    DamsonActing acting = damson_act_as_issuer(statement->issuer);
    replay(statement);
    damson_stop_acting(acting);
}

/* An event trigger runs inside the statement that fired it, and may build on its changes. */
static void publish_for_trigger(void)
{
    if (current && !current->is_subcommand)
        publish(current);
}

/* So may DDL in any function that the statement calls. */
static void publish_enclosing(void)
{
    Statement *statement = whole_statement(current);
    if (statement && statement->has_changed_catalog &&
        statement->scope.form != DAMSON_REPLAY_NOTHING)
        publish(statement);
}

void damson_finish_truncate(void)
{
    if (current && IsA(current->planned->utilityStmt, TruncateStmt) && damson_has_emptied())
        publish(current);
}

static void unpublish(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
                      void *unused)
{
    if (event != SUBXACT_EVENT_ABORT_SUB)
        return;
    for (Statement *statement = current; statement; statement = statement->enclosing)
        if (statement->published_in >= id)
            statement->published_in = InvalidSubTransactionId;
}

/* A superuser may see to the segment's own affairs, as by ALTER SYSTEM. */
static bool may_run_on_segment(const Statement *statement)
{
    Node *tree = statement->planned->utilityStmt;
    if (IsBinaryUpgrade || statement->is_subcommand || creating_extension ||
        damson_is_replayed(statement->planned))
        return true;
    if (damson_segment_runs_user_code())
        return GetCommandLogLevel(tree) == LOGSTMT_ALL;
    return damson_is_gang_connection() ||
           !(damson_changes_cluster(tree) || IsA(tree, RefreshMatViewStmt));
}

static void refuse_on_segment(const Statement *statement)
{
    Node *tree = statement->planned->utilityStmt;
    if (damson_node_segment_id() >= 0 && !may_run_on_segment(statement))
        ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
                errmsg("cannot execute %s on a segment", CreateCommandName(tree)),
                errhint("Connect to the coordinator, which changes every node together."));
}

/* This comes before anything asks whether there are segments. */
static void lock_cluster(Statement *statement)
{
    if (damson_node_segment_id() >= 0 || statement->is_subcommand || creating_extension ||
        XactReadOnly)
        return;
    statement->change = damson_catalog_change(statement->planned->utilityStmt);
    if (statement->change == DAMSON_CHANGE)
        damson_begin_catalog_change();
    else if (statement->change == DAMSON_LONG_CHANGE && IsInTransactionBlock(true))
        statement->change = DAMSON_NO_CHANGE; /* it fails, and a savepoint would keep the lock */
    else if (statement->change == DAMSON_LONG_CHANGE)
        damson_begin_long_catalog_change();
}

static void begin_statement(Statement *statement)
{
    Node *tree = statement->planned->utilityStmt;
    refuse_on_segment(statement);
    lock_cluster(statement);
    damson_lock_renamed_schema(tree);
    if (IsA(tree, SecLabelStmt) && damson_changes_cluster(tree))
        damson_keep_segment_count((SecLabelStmt *) tree);
    statement->conversion = damson_begin_conversion(tree);
    if (IsA(tree, AlterTableStmt) &&
        (damson_alter_mode() != DAMSON_ALTER_AS_USUAL || damson_node_segment_id() >= 0))
        damson_drop_placement_changes((AlterTableStmt *) tree);
    damson_refuse_unsupported(tree);
    statement->changes_types = damson_prepare_type_changes(tree);
    /* A concurrent refresh makes a table of its own, and every node runs an extension's script. */
    bool refreshing = current && IsA(current->planned->utilityStmt, RefreshMatViewStmt);
    statement->placement_options = damson_begin_creation(tree, creating_extension || refreshing);
    if (damson_node_segment_count() == 0 || statement->is_subcommand || creating_extension)
        return;
    statement->scope = damson_scope(tree);
    if (statement->scope.form != DAMSON_REPLAY_NOTHING) {
        damson_require_extension();
        publish_enclosing();
        statement->issuer = damson_current_issuer();
        statement->fixed_defaults = damson_fix_defaults(tree);
        statement->targets = damson_find_targets(tree);
    }
}

/* PostgreSQL compares the old and new rows with queries of its own, which the engine cannot run.
 * Returns the level of settings to leave afterwards, or 0. */
static int begin_concurrent_refresh(const Statement *statement)
{
    if (!damson_refreshes_view(statement->planned->utilityStmt, true))
        return 0;
    damson_lock_view(statement->planned, statement->source);
    int level = NewGUCNestLevel();
    set_config_option("damson.fallback", "allow", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
                      ERROR, false);
    return level;
}

/* A cursor's requests must not be cancelled by the rollback of a savepoint that it outlives. */
static void before_transaction_statement(const TransactionStmt *tree)
{
    if ((tree->kind == TRANS_STMT_SAVEPOINT || tree->kind == TRANS_STMT_ROLLBACK_TO) &&
        IsTransactionState())
        damson_gang_acquire();
}

static bool may_meet_jobs(Node *tree)
{
    return damson_node_segment_id() < 0 && !creating_extension &&
           (damson_changes_cluster(tree) || IsA(tree, ReindexStmt));
}

/* A statement that encloses this one may have taken a table's rows away for a while. */
static void keep_off_absent_rows(const List *used)
{
    for (const Statement *statement = current; statement; statement = statement->enclosing)
        if (statement->conversion)
            damson_check_use_in_conversion(statement->conversion, used);
    damson_check_use_of_emptied(used);
}

/* Those whose rows it changes without a query. */
static List *tables_written_by(const Node *tree)
{
    List *tables = NIL;
    ListCell *cell;
    if (IsA(tree, CopyStmt) && ((const CopyStmt *) tree)->is_from)
        return list_make1_oid(RangeVarGetRelid(((const CopyStmt *) tree)->relation, NoLock, true));
    if (IsA(tree, TruncateStmt))
        foreach (cell, ((const TruncateStmt *) tree)->relations)
            tables = lappend_oid(tables, RangeVarGetRelid(lfirst(cell), NoLock, true));
    return tables;
}

void damson_process_utility(ProcessUtility_hook_type run, PlannedStmt *planned, const char *source,
                            bool read_only_tree, ProcessUtilityContext context,
                            ParamListInfo parameters, QueryEnvironment *environment,
                            DestReceiver *destination, QueryCompletion *completion)
{
    if (IsA(planned->utilityStmt, TransactionStmt)) {
        before_transaction_statement((TransactionStmt *) planned->utilityStmt);
        run(planned, source, read_only_tree, context, parameters, environment, destination,
            completion);
        return;
    }
    damson_finish_truncate();
    if (current)
        keep_off_absent_rows(tables_written_by(planned->utilityStmt));
    bool is_guarded = context != PROCESS_UTILITY_SUBCOMMAND && may_meet_jobs(planned->utilityStmt);
    if (is_guarded)
        damson_check_text_is_current(planned, source);
    if (is_guarded && damson_route_statement(planned, source, context == PROCESS_UTILITY_TOPLEVEL))
        return;
    if (is_guarded && current == NULL)
        damson_guard_begin();
    bool copies = read_only_tree && damson_changes_cluster(planned->utilityStmt);
    Statement statement = {.enclosing = current,
                           .memory = CurrentMemoryContext,
                           .planned = copies ? copyObject(planned) : planned,
                           .source = source,
                           .first_command = GetCurrentCommandId(false),
                           .is_subcommand = context == PROCESS_UTILITY_SUBCOMMAND};
    Node *tree = statement.planned->utilityStmt;
    begin_statement(&statement);
    statement.is_rehearsed = damson_alter_mode() == DAMSON_ALTER_REHEARSED;
    damson_set_alter_mode(DAMSON_ALTER_AS_USUAL);
    damson_before_database_statement(tree);
    statement.settings_level = begin_concurrent_refresh(&statement);

    current = &statement;
    const Statement *whole = whole_statement(current);
    bool was_replayed = damson_set_replayed(whole && whole->scope.form != DAMSON_REPLAY_NOTHING);
    bool had_emptied = damson_set_emptied(false);
    PG_TRY();
    {
        run(statement.planned, source, read_only_tree, context, parameters, environment,
            destination, completion);
        if (damson_is_replayed(planned))
            damson_check_dropped_targets(statement.targets);
        damson_refuse_published(tree);
        damson_refuse_domain_check(tree);
        if (is_guarded)
            damson_guard_end();
        publish(&statement);
        if (statement.conversion)
            damson_finish_conversion(statement.conversion);
    }
    PG_FINALLY();
    {
        current = statement.enclosing;
        damson_set_replayed(was_replayed);
        damson_set_emptied(had_emptied);
    }
    PG_END_TRY();
    if (statement.change == DAMSON_LONG_CHANGE)
        damson_end_long_catalog_change();
    if (statement.settings_level > 0)
        AtEOXact_GUC(true, statement.settings_level);
    damson_after_database_statement(tree, statement.has_changed_catalog);
}

static void start_table_receiver(DestReceiver *receiver, int operation, TupleDesc columns)
{
    if (damson_node_segment_id() < 0 && !damson_creation_target(current->planned->utilityStmt))
        damson_begin_catalog_change();
    current->start_receiver(receiver, operation, columns);
    /* EXPLAIN ANALYZE EXECUTE shows only now that it creates a table. */
    if (damson_node_segment_count() > 0 && !creating_extension &&
        current->scope.form == DAMSON_REPLAY_NOTHING &&
        !damson_creation_target(current->planned->utilityStmt)) {
        current->scope =
            (DamsonScope){.form = DAMSON_REPLAY_DEFINITION, .follows_first_object = true};
        current->issuer = damson_current_issuer();
    }
    publish(current);
}

void damson_ddl_before_run(QueryDesc *query)
{
    keep_off_absent_rows(query->plannedstmt->relationOids);
    if (current && query->dest->mydest == DestIntoRel && current->start_receiver == NULL) {
        current->start_receiver = query->dest->rStartup;
        query->dest->rStartup = start_table_receiver;
    }
}

static void refuse_extension_drop(Oid extension)
{
    if (damson_node_segment_count() > 0 && extension == get_extension_oid(DAMSON_NAME, true))
        ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
                errmsg("cannot drop extension damson in a cluster that has segments"),
                errdetail("It keeps the catalogs of all nodes alike."));
}

static void note_new_object(Statement *statement, Oid class_id, Oid object_id)
{
    MemoryContext caller = MemoryContextSwitchTo(statement->memory);
    ObjectAddress *object = palloc(sizeof *object);
    ObjectAddressSet(*object, class_id, object_id);
    statement->new_objects = lappend(statement->new_objects, object);
    MemoryContextSwitchTo(caller);
}

static void note_dropped_object(Statement *statement, Oid class_id, Oid object_id)
{
    if (statement->scope.form == DAMSON_REPLAY_NOTHING && !damson_is_replayed(statement->planned))
        return;
    MemoryContext caller = MemoryContextSwitchTo(statement->memory);
    statement->targets = damson_note_dropped_target(
        statement->targets, statement->planned->utilityStmt, class_id, object_id);
    MemoryContextSwitchTo(caller);
}

void damson_ddl_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id)
{
    Statement *whole = whole_statement(current);
    if (whole == NULL ||
        (access != OAT_POST_CREATE && access != OAT_POST_ALTER && access != OAT_DROP))
        return;
    if (access == OAT_DROP && class_id == ExtensionRelationId)
        refuse_extension_drop(object_id);
    if (access == OAT_DROP && sub_id == 0)
        note_dropped_object(whole, class_id, object_id);

    whole->has_changed_catalog = current->has_changed_catalog = true;
    if (access != OAT_DROP && !OidIsValid(whole->first_object.classId) &&
        damson_class_has_schema(class_id))
        ObjectAddressSet(whole->first_object, class_id, object_id);
    if (access == OAT_POST_CREATE && sub_id == 0 &&
        (class_id == RelationRelationId || class_id == ConstraintRelationId))
        note_new_object(whole, class_id, object_id);
    if (access == OAT_POST_CREATE && class_id == AttrDefaultRelationId)
        note_new_object(whole, class_id, object_id); /* the OID is the table's */
    if (class_id != RelationRelationId)
        return;
    if (access == OAT_POST_ALTER && IsA(current->planned->utilityStmt, AlterTableMoveAllStmt))
        damson_refuse_move(object_id);
    if (access == OAT_POST_CREATE && sub_id == 0 && !OidIsValid(current->created_relation))
        current->created_relation = object_id;

    bool alters = access == OAT_POST_ALTER &&
                  (IsA(current->planned->utilityStmt, RenameStmt) || current->changes_types);
    if (sub_id > 0 && (alters || access == OAT_DROP)) {
        MemoryContext caller = MemoryContextSwitchTo(current->memory);
        current->column_changes = damson_note_column_change(current->column_changes, object_id);
        MemoryContextSwitchTo(caller);
    }
}

void damson_ddl_init(void)
{
    RegisterSubXactCallback(unpublish, NULL);
    damson_call_before_end_triggers(publish_for_trigger);
    damson_register_label_provider();
    damson_set_request_handler(DAMSON_REQUEST_JOB_WORK, damson_serve_node_work);
    damson_register_job_kind(&damson_create_index_job);
    damson_register_job_kind(&damson_drop_index_job);
    damson_register_job_kind(&damson_constraint_job);
    damson_register_job_kind(&damson_change_job); /* last: it accepts everything */
    damson_set_request_handler(DAMSON_REQUEST_UTILITY, damson_run_replayed);
}
