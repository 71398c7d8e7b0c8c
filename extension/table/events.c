#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "utils/lsyscache.h"

#include "catalog/placement.h"
#include "gang/gang.h"
#include "table/directory.h"
#include "table/distinct.h"
#include "table/estimate.h"
#include "table/events.h"
#include "table/figures.h"
#include "table/load.h"
#include "table/pending.h"
#include "table/removal.h"
#include "table/sample.h"
#include "table/shell_call.h"
#include "table/shell_serve.h"
#include "table/sizes.h"
#include "table/stripe_files.h"
#include "table/upkeep_worker.h"
#include "table/vacuum_statement.h"
#include "table/views.h"

static void on_transaction(XactEvent event, void *unused)
{
    damson_loads_end_transaction(event);
    damson_forget_expected_rows(FirstCommandId);
    if (event == XACT_EVENT_PRE_COMMIT)
        damson_correct_distinct();
    else
        damson_forget_distinct();
    damson_estimates_end_transaction(event);
    damson_removal_end_transaction(event);
}

static void on_savepoint(SubXactEvent event, SubTransactionId savepoint, SubTransactionId parent,
                         void *unused)
{
    damson_loads_end_savepoint(event, savepoint);
    damson_estimates_end_savepoint(event, savepoint, parent);
    damson_removal_end_savepoint(event, savepoint);
}

void damson_table_init(void)
{
    damson_register_stripe_wal();
    damson_set_request_handler(DAMSON_REQUEST_ROWS, damson_receive_rows);
    damson_set_request_handler(DAMSON_REQUEST_FIGURES, damson_answer_figures);
    damson_set_request_handler(DAMSON_REQUEST_SAMPLE, damson_answer_sample);
    damson_set_request_handler(DAMSON_REQUEST_SHARD, damson_answer_shard);
    damson_set_request_handler(DAMSON_REQUEST_SHELL, damson_serve_shell);
    damson_set_request_handler(DAMSON_REQUEST_SIZE, damson_answer_size);
    damson_register_upkeep_launcher();
    RegisterXactCallback(on_transaction, NULL);
    RegisterSubXactCallback(on_savepoint, NULL);
}

void damson_table_before_query(const QueryDesc *query)
{
    damson_finish_loads_read_by(query);
    damson_expect_rows(query->plannedstmt);
    damson_calls_before_query(query);
}

/* AFTER triggers may read the rows, also inside savepoints of their own. */
void damson_table_before_triggers(const QueryDesc *query)
{
    if (query->operation == CMD_INSERT)
        damson_finish_loads_since(query->estate->es_output_cid);
}

void damson_table_after_query(const QueryDesc *query)
{
    if (query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE) {
        damson_finish_loads_since(query->estate->es_output_cid);
        damson_forget_expected_rows(query->estate->es_output_cid);
    }
}

/* Of the last CREATE DATABASE. */
static Oid template_id;

static void note_template(const CreatedbStmt *statement)
{
    const char *name = "template1";
    ListCell *cell;
    foreach (cell, statement->options) {
        DefElem *option = lfirst_node(DefElem, cell);
        if (strcmp(option->defname, "template") == 0 && option->arg)
            name = defGetString(option);
    }
    template_id = get_database_oid(name, true);
}

/* The copy would get the directory, but not the files. PostgreSQL has by now seen the template's
 * last session leave, and has copied nothing. */
static void check_template(void)
{
    if (OidIsValid(template_id) && damson_list_stripe_files(template_id).count > 0)
        ereport(
            ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("copying database \"%s\" is not supported yet", get_database_name(template_id)),
            errdetail("It has Damson tables that hold rows."),
            errhint("Use pg_dump, or another template."));
}

void damson_table_around_utility(Node *statement, void (*run)(void *call), void *call)
{
    CommandId first_command = GetCurrentCommandId(false);
    if (IsA(statement, CreatedbStmt))
        note_template((CreatedbStmt *) statement);
    if (IsA(statement, VacuumStmt))
        damson_run_vacuum((VacuumStmt *) statement, run, call);
    else
        run(call);
    damson_finish_loads_since(first_command);
}

/* DROP EXTENSION may take the side tables before the tables. */
static void drop_relation(Oid relid)
{
    if (damson_is_table(relid)) {
        if (!damson_side_tables_exist())
            return;
        damson_finish_loads_of(relid);
        Relation table = table_open(relid, NoLock);
        damson_directory_clear(table, false);
        table_close(table, NoLock);
    } else if (relid == damson_directory_relid()) {
        DamsonIds files = damson_list_stripe_files(MyDatabaseId);
        for (uint32 at = 0; at < files.count; at++)
            damson_remove_on_commit(files.items[at]);
    }
}

void damson_table_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id)
{
    if (access == OAT_POST_CREATE && class_id == DatabaseRelationId)
        check_template();
    if (access != OAT_DROP || sub_id != 0)
        return;
    if (class_id == RelationRelationId)
        drop_relation(object_id);
    else if (class_id == DatabaseRelationId)
        damson_remove_folder_on_commit(object_id);
}
