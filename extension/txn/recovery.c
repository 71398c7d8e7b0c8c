#include "postgres.h"

#include "miscadmin.h"
#include "nodes/bitmapset.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog/node.h"
#include "txn/decision.h"
#include "txn/recovery.h"

#define UNDEFINED_OBJECT "42704"
#define OBJECT_IS_BUSY "55000"
#define BUSY_PAUSE_US 2000

/* Sessions leave rows behind when they end. One that was committed before this session listed any
 * segment, and that no segment lists, is finished everywhere. In TopMemoryContext. */
static List *unlisted_decisions;
static Bitmapset *listed_segments;

static bool failed_with(const DamsonConnection *connection, const char *state)
{
    const char *actual = PQresultErrorField(connection->failure, PG_DIAG_SQLSTATE);
    return actual && strcmp(actual, state) == 0;
}

bool damson_prepared_is_gone(const DamsonConnection *connection)
{
    return failed_with(connection, UNDEFINED_OBJECT);
}

static void run(DamsonConnection *connection, const char *command)
{
    damson_connection_forget_failure(connection);
    damson_connection_send(connection, command);
    damson_connections_wait(&connection, 1);
}

static List *list_prepared(DamsonConnection *connection)
{
    run(connection, "SELECT gid FROM pg_prepared_xacts WHERE database = current_database()");
    if (damson_connection_failed(connection))
        damson_connection_raise(connection);
    List *names = NIL;
    for (int row = 0; row < PQntuples(connection->result); row++)
        names = lappend(names, pstrdup(PQgetvalue(connection->result, row, 0)));
    return names;
}

/* Its owner or another new session may be doing the same. This session must not read before that
 * one is done. */
static void resolve(DamsonConnection *connection, const char *name)
{
    DamsonOutcome outcome = damson_outcome(name);
    if (outcome == DAMSON_OUTCOME_OPEN)
        return;
    const char *command =
        psprintf("%s PREPARED %s", outcome == DAMSON_OUTCOME_COMMITTED ? "COMMIT" : "ROLLBACK",
                 quote_literal_cstr(name));
    for (run(connection, command); failed_with(connection, OBJECT_IS_BUSY);
         run(connection, command)) {
        CHECK_FOR_INTERRUPTS();
        pg_usleep(BUSY_PAUSE_US);
    }
    if (damson_prepared_is_gone(connection))
        damson_connection_forget_failure(connection);
    else if (damson_connection_failed(connection))
        damson_connection_raise(connection);
    else
        ereport(LOG,
                errmsg("recovered a transaction on segment %d: %s", connection->segment, command));
}

static void start_sweep(void)
{
    ListCell *cell;
    List *decisions = damson_read_decisions();
    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    list_free_deep(unlisted_decisions);
    unlisted_decisions = NIL;
    foreach (cell, decisions) {
        DamsonDecision *copy = palloc(sizeof *copy);
        *copy = *(DamsonDecision *) lfirst(cell);
        unlisted_decisions = lappend(unlisted_decisions, copy);
    }
    MemoryContextSwitchTo(caller);
}

static void keep_decision(const char *name)
{
    ListCell *cell;
    foreach (cell, unlisted_decisions) {
        DamsonDecision *decision = lfirst(cell);
        if (strcmp(decision->name, name) == 0) {
            unlisted_decisions = foreach_delete_current(unlisted_decisions, cell);
            pfree(decision);
        }
    }
}

static void advance_sweep(int segment)
{
    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    listed_segments = bms_add_member(listed_segments, segment);
    MemoryContextSwitchTo(caller);
    if (unlisted_decisions && bms_num_members(listed_segments) == damson_node_segment_count()) {
        damson_retire_decisions(unlisted_decisions);
        unlisted_decisions = NIL;
    }
}

void damson_recover_segment(DamsonConnection *connection)
{
    if (listed_segments == NULL)
        start_sweep();
    ListCell *cell;
    foreach (cell, list_prepared(connection)) {
        keep_decision(lfirst(cell));
        resolve(connection, lfirst(cell));
    }
    advance_sweep(connection->segment);
}
