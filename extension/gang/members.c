#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "storage/ipc.h"

#include "catalog/node.h"
#include "gang/cancel.h"
#include "gang/isolation.h"
#include "gang/members.h"

static DamsonMember members[DAMSON_MAX_SEGMENTS];
static int member_count; /* that this session has used. Some may have left the cluster */

DamsonMember *damson_member(int segment)
{
    if (segment < 0 || segment >= Max(member_count, damson_node_segment_count()))
        ereport(ERROR, errcode(ERRCODE_CONFIG_FILE_ERROR),
                errmsg("there is no segment %d", segment),
                errhint("Check the coordinator's file \"damson.cluster\"."));
    member_count = Max(member_count, segment + 1);
    return &members[segment];
}

int damson_members_where(bool (*test)(const DamsonMember *), DamsonConnection **connections)
{
    int count = 0;
    for (int segment = 0; segment < member_count; segment++)
        if (test(&members[segment]))
            connections[count++] = &members[segment].connection;
    return count;
}

bool damson_member_has_joined(const DamsonMember *member)
{
    return member->depth > 0;
}

static void disconnect_all(int code, Datum unused)
{
    for (int segment = 0; segment < member_count; segment++)
        damson_connection_close(&members[segment].connection, "The session has ended.");
}

static void open_connection(DamsonConnection *connection, int segment)
{
    static bool disconnects_at_exit;
    if (IsParallelWorker())
        ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
                errmsg("cannot use a distributed table in a parallel worker"),
                errhint("Mark the function that uses it PARALLEL RESTRICTED."));
    if (RecoveryInProgress())
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot use a distributed table on a standby"),
                errdetail("The segments keep old rows only for the primary's snapshots."),
                errhint("Connect to the primary coordinator."));
    if (!disconnects_at_exit)
        on_proc_exit(disconnect_all, (Datum) 0);
    disconnects_at_exit = true;

    damson_connection_open(connection, segment);
    PG_TRY();
    {
        /* A database made from template0 lacks it. This fails if another session is doing the same.
         */
        damson_connection_send(connection, "CREATE EXTENSION IF NOT EXISTS damson");
        damson_connections_wait(&connection, 1);
        damson_connection_forget_failure(connection);
        damson_connection_queue_prepare(connection, DAMSON_DISPATCH_STATEMENT,
                                        "SELECT damson._dispatch($1, $2)");
        damson_isolation.greet(connection);
    }
    PG_CATCH();
    {
        damson_connection_close(connection, "It was never completed.");
        PG_RE_THROW();
    }
    PG_END_TRY();
}

DamsonConnection *damson_member_connect(int segment)
{
    DamsonMember *member = damson_member(segment);
    DamsonConnection *connection = &member->connection;
    damson_connections_wait(&connection, 1);
    if (!damson_member_has_joined(member)) {
        if (connection->failure)
            damson_connection_close(connection, "A command failed outside a transaction.");
        if (connection->serial != damson_node_serial(segment))
            damson_connection_close(connection, "Another server has taken its place.");
        damson_connection_check(connection);
        if (connection->pg == NULL)
            open_connection(connection, segment);
    }
    if (damson_connection_failed(connection))
        damson_connection_raise(connection);
    return connection;
}

static void queue_savepoint_command(DamsonMember *member, const char *verb, int level)
{
    char command[64];
    snprintf(command, sizeof command, "%s level_%d", verb, level);
    damson_connection_queue_vital(&member->connection, command);
}

/* After any write, each new transaction on the segment would count all the commands again. */
static bool can_stand_alone(bool writes)
{
    return !writes && !IsolationUsesXactSnapshot() && !IsSubTransaction() &&
           GetCurrentCommandId(false) == FirstCommandId;
}

void damson_member_join(DamsonMember *member, bool writes)
{
    int level = GetCurrentTransactionNestLevel();
    if (!damson_connection_in_transaction(&member->connection) && !can_stand_alone(writes))
        damson_connection_queue_vital(&member->connection,
                                      IsolationUsesXactSnapshot()
                                          ? "BEGIN ISOLATION LEVEL REPEATABLE READ"
                                          : "BEGIN ISOLATION LEVEL READ COMMITTED");
    member->depth = Max(member->depth, 1);
    if (member->has_ended_savepoint)
        queue_savepoint_command(member, "RELEASE", member->depth + 1);
    member->has_ended_savepoint = false;
    while (member->depth < level)
        queue_savepoint_command(member, "SAVEPOINT", ++member->depth);

    /* A cancel for the request must know when it can no longer hit these. */
    if (level > 1 && member->connection.pending_vital > 0)
        damson_connection_ask_for_answers(&member->connection);
}

void damson_members_commit_subtransaction(int level)
{
    for (int segment = 0; segment < member_count; segment++) {
        DamsonMember *member = &members[segment];
        if (member->depth >= level) {
            member->depth = level - 1;
            member->has_ended_savepoint = true;
        }
    }
}

static void cancel_from_level(int level)
{
    DamsonConnection *running[DAMSON_MAX_SEGMENTS];
    int count = 0;
    for (int segment = 0; segment < member_count; segment++) {
        DamsonMember *member = &members[segment];
        if (member->depth >= level && member->awaited) {
            running[count++] = &member->connection;
            member->awaited = false;
        }
    }
    if (count > 0)
        damson_connections_cancel(running, count, level > 1);
}

void damson_members_abort_subtransaction(int level)
{
    cancel_from_level(level);
    for (int segment = 0; segment < member_count; segment++) {
        DamsonMember *member = &members[segment];
        if (member->depth < level)
            continue;
        damson_connection_forget_failure(&member->connection);
        queue_savepoint_command(member, "ROLLBACK TO", level);
        damson_connection_send_batch(&member->connection);
    }
    damson_members_commit_subtransaction(level);
}

void damson_members_cancel(void)
{
    cancel_from_level(1);
}

void damson_member_detach(DamsonMember *member)
{
    *member = (DamsonMember){.connection = member->connection};
    member->connection.forwards_notices = false;
}

void damson_members_leave(const char *command)
{
    for (int segment = 0; segment < member_count; segment++) {
        DamsonMember *member = &members[segment];
        if (!damson_member_has_joined(member))
            continue;
        damson_connection_forget_failure(&member->connection);
        if (damson_connection_in_transaction(&member->connection)) {
            damson_connection_queue_vital(&member->connection, command);
            damson_connection_send_batch(&member->connection);
        }
        damson_member_detach(member);
    }
}
