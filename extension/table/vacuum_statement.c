#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/cluster_lock.h"
#include "catalog/node.h"
#include "catalog/placement.h"
#include "gang/cancel.h"
#include "gang/dispatch.h"
#include "gang/members.h"
#include "table/analyze.h"
#include "table/distinct.h"
#include "table/sweep.h"
#include "table/upkeep.h"
#include "table/vacuum.h"
#include "table/vacuum_statement.h"
#include "txn/greeting.h"

/* A segment sweeps after each command, while the coordinator holds a lock for each table in it. */
#define TABLES_PER_COMMAND 16

/* An option between the nodes. A SET would put the user's path on the superuser's connection. */
#define PATH_OPTION "damson_search_path"

static void run_and_record(List **vacuumed, void (*run)(void *call), void *call)
{
    bool before = damson_set_analyzing(true);
    PG_TRY();
    {
        damson_record_vacuumed(vacuumed);
        run(call);
    }
    PG_FINALLY();
    {
        damson_record_vacuumed(NULL);
        damson_set_analyzing(before);
    }
    PG_END_TRY();
    damson_correct_distinct();
}

static void finish_here(const DamsonVacuumed *table, const char *search_path)
{
    VacuumParams parameters = table->parameters;
    if (!damson_move_rows(table->relid, DAMSON_THOROUGH, parameters.options, search_path))
        return;
    parameters.options &= ~VACOPT_VERBOSE;
    damson_vacuum_lazily(table->relid, parameters);
}

/* Statistics are the coordinator's alone. */
static void begin_command(StringInfo command, const VacuumStmt *statement)
{
    initStringInfo(command);
    appendStringInfo(command, "VACUUM (ANALYZE false, " PATH_OPTION " %s",
                     quote_literal_cstr(namespace_search_path));
    ListCell *cell;
    foreach (cell, statement->options) {
        DefElem *option = lfirst_node(DefElem, cell);
        if (strcmp(option->defname, "analyze") == 0)
            continue;
        appendStringInfo(command, ", %s", quote_identifier(option->defname));
        if (option->arg)
            appendStringInfo(command, " %s",
                             IsA(option->arg, Integer) ? defGetString(option)
                                                       : quote_literal_cstr(defGetString(option)));
    }
    appendStringInfoChar(command, ')');
}

/* Our snapshot would hold back the segments' horizons. */
static void run_on_segments(const char *command)
{
    DamsonConnection *connections[DAMSON_MAX_SEGMENTS];
    int count = damson_keep_segments();
    for (int segment = 0; segment < count; segment++)
        connections[segment] = damson_member_connect(segment);
    InvalidateCatalogSnapshot();
    PG_TRY();
    {
        for (int segment = 0; segment < count; segment++) {
            connections[segment]->forwards_notices = true;
            damson_share_horizon(connections[segment]);
            damson_connection_send(connections[segment], command);
        }
        damson_connections_wait(connections, count);
    }
    PG_CATCH();
    {
        damson_connections_cancel(connections, count, false);
        PG_RE_THROW();
    }
    PG_END_TRY();
    for (int segment = 0; segment < count; segment++) {
        connections[segment]->forwards_notices = false;
        if (damson_connection_failed(connections[segment]))
            damson_connection_raise(connections[segment]);
    }
}

/* The locks keep the names true, and make sessions queue here rather than on the segments. Only the
 * first is waited for, so that none is held while waiting. Returns where to go on. */
static int finish_on_segments(const VacuumStmt *statement, List *shells, int next)
{
    StringInfoData command;
    int count = 0;
    damson_next_transaction();
    begin_command(&command, statement);
    for (; next < list_length(shells) && count < TABLES_PER_COMMAND; next++) {
        const DamsonVacuumed *shell = list_nth(shells, next);
        bits32 options = shell->parameters.options | (count > 0 ? VACOPT_SKIP_LOCKED : 0);
        Relation table =
            vacuum_open_relation(shell->relid, NULL, options, false, ShareUpdateExclusiveLock);
        if (table == NULL && count > 0)
            break;
        if (table == NULL)
            continue;
        appendStringInfo(&command, "%s %s", count++ > 0 ? "," : "",
                         quote_qualified_identifier(get_namespace_name(RelationGetNamespace(table)),
                                                    RelationGetRelationName(table)));
        table_close(table, NoLock);
    }
    if (count > 0)
        run_on_segments(command.data);
    return next;
}

static void finish_tables(const VacuumStmt *statement, List *vacuumed, const char *search_path)
{
    ListCell *cell;
    foreach (cell, vacuumed) {
        const DamsonVacuumed *table = lfirst(cell);
        if (damson_stored_segment_count(table->relid) == 0) {
            finish_here(table, search_path);
            vacuumed = foreach_delete_current(vacuumed, cell);
        }
    }
    for (int next = 0; next < list_length(vacuumed);)
        next = finish_on_segments(statement, vacuumed, next);
}

static const char *take_search_path(VacuumStmt *statement)
{
    ListCell *cell;
    foreach (cell, damson_is_gang_connection() ? statement->options : NIL) {
        DefElem *option = lfirst_node(DefElem, cell);
        if (strcmp(option->defname, PATH_OPTION) == 0) {
            statement->options = list_delete_cell(statement->options, cell);
            return defGetString(option);
        }
    }
    return NULL;
}

void damson_run_vacuum(VacuumStmt *statement, void (*run)(void *call), void *call)
{
    const char *search_path = take_search_path(statement);
    List *vacuumed = NIL;
    run_and_record(&vacuumed, run, call);
    if (!statement->is_vacuumcmd)
        return;
    if (vacuumed != NIL) {
        const DamsonVacuumed *first = linitial(vacuumed);
        finish_tables(statement, vacuumed, search_path);
        damson_next_transaction();
        damson_vacuum_side_tables(&first->parameters);
    }
    damson_sweep();
}
