#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#include "catalog/node.h"
#include "compat/standby.h"
#include "gang/cancel.h"
#include "gang/gang.h"
#include "gang/members.h"
#include "txn/board.h"
#include "txn/commit.h"
#include "txn/decision.h"
#include "txn/delegation.h"
#include "txn/gate.h"
#include "txn/monitor_calls.h"
#include "txn/name.h"
#include "txn/replication.h"
#include "txn/segment_facts.h"
#include "txn/view.h"

#define COMMIT_PATIENCE_MS 5000
#define ROLLBACK_PATIENCE_MS 500

static DamsonPost current = {.state = DAMSON_ACTIVE};
static NameData prepared_name;

/* Those that were asked to enlist. */
static struct {
    DamsonConnection *connections[DAMSON_MAX_SEGMENTS];
    int count;
} writers;

static void advance(DamsonEvent event)
{
    current.state = damson_next_state(current.state, event);
    current.pid = MyProcPid;
    damson_post(&current);
    damson_fault_point(current.state);
}

static bool has_written(const DamsonMember *member)
{
    return member->wrote;
}

static void await_success(DamsonConnection **connections, int count)
{
    damson_connections_wait(connections, count);
    for (int i = 0; i < count; i++)
        if (damson_connection_failed(connections[i]))
            damson_connection_raise(connections[i]);
}

/* In a failed transaction the enlistment fails, so the command cannot succeed as a ROLLBACK. */
static void enlist_and_send(DamsonConnection *connection, DamsonView *view, const char *command)
{
    DamsonEnlistment enlistment = {current.xid, current.state == DAMSON_DELEGATING};
    const char *values[] = {(const char *) view, (const char *) &enlistment};
    int lengths[] = {(int) damson_view_bytes(view), sizeof enlistment};
    view->fence = damson_segment_facts(connection->segment).fence;
    damson_note_writer(connection->segment, current.xid);
    damson_member_detach(damson_member(connection->segment));
    writers.connections[writers.count++] = connection;
    damson_connection_queue_call(connection, DAMSON_ENLIST_STATEMENT, 2, values, lengths);
    damson_connection_send(connection, command);
}

static void prepare(DamsonConnection **connections, int count)
{
    prepared_name = damson_name_transaction();
    advance(DAMSON_ON_TWO_PHASES);
    damson_record_decision(&prepared_name);
    damson_replicate_transaction();
    DamsonView *view = damson_latest_view();
    const char *command = psprintf("PREPARE TRANSACTION '%s'", prepared_name.data);
    for (int i = 0; i < count; i++)
        enlist_and_send(connections[i], view, command);
    await_success(connections, count);
    advance(DAMSON_ON_SUCCESS);
}

/* Invariant 15. This must come before the xid ends, which the abort callback does not. */
static void give_up_delegation(int code, Datum unused)
{
    damson_raise_fence(current.delegate);
    damson_connection_close(&damson_member(current.delegate)->connection, "It was given up.");
}

/* Returns whether it has committed. If not, the connection has the failure. */
static bool await_delegate(DamsonConnection *connection)
{
    while (damson_connection_is_busy(connection) && !QueryCancelPending)
        damson_connections_sleep(&connection, 1, -1, -1);
    if (damson_connection_is_busy(connection))
        damson_connections_cancel(&connection, 1, false);
    if (connection->result && strcmp(PQcmdStatus(connection->result), "COMMIT") == 0)
        return true;
    if (connection->failure == NULL)
        ereport(FATAL, errcode(ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN),
                errmsg("lost the connection to segment %d during the commit", connection->segment),
                errdetail("The transaction may or may not have committed. %s", connection->loss),
                errhint("Connect again, and check whether its changes are there."));
    return false;
}

/* Invariant 7. From here on a cancel goes only to the segment, and an error ends the session. */
static void set_past_return(bool is_past)
{
    static bool exit_on_error; /* the setting, whose variable this borrows */
    if (is_past)
        exit_on_error = ExitOnAnyError;
    ExitOnAnyError = is_past || exit_on_error;
    if (is_past)
        HOLD_CANCEL_INTERRUPTS();
    else if (QueryCancelHoldoffCount > 0)
        RESUME_CANCEL_INTERRUPTS();
}

static void delegate(DamsonConnection *connection)
{
    DamsonView *view = damson_latest_view();
    volatile bool committed = false;
    current.delegate = connection->segment;
    set_past_return(true);
    PG_ENSURE_ERROR_CLEANUP(give_up_delegation, (Datum) 0);
    {
        advance(DAMSON_ON_ONE_PHASE);
        enlist_and_send(connection, view, "COMMIT");
        committed = await_delegate(connection);
    }
    PG_END_ENSURE_ERROR_CLEANUP(give_up_delegation, (Datum) 0);
    if (!committed) {
        set_past_return(false);
        advance(DAMSON_ON_REFUSAL);
        CHECK_FOR_INTERRUPTS();
        damson_connection_raise(connection);
    }
    advance(DAMSON_ON_SUCCESS);
}

static void before_commit(void)
{
    DamsonConnection *connections[DAMSON_MAX_SEGMENTS];
    damson_gang_acquire();
    damson_gang_wait();
    int count = damson_members_where(has_written, connections);
    if (count == 0)
        return;
    bool delegates = count == 1 && !TransactionIdIsValid(GetTopTransactionIdIfAny()) &&
                     !(MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE);
    if (delegates) {
        damson_secure_past();
        damson_connection_check(connections[0]); /* now, its loss is still a plain error */
    }
    await_success(connections, count);

    damson_pass_gate();
    current.xid = U64FromFullTransactionId(GetTopFullTransactionId());
    if (delegates)
        delegate(connections[0]);
    else
        prepare(connections, count);
}

/* A connection that is still busy stays open, and may yet do the job before recovery does. */
static bool finish_prepared(const char *verb, int patience_ms)
{
    char command[NAMEDATALEN + 32];
    bool finished = true;
    snprintf(command, sizeof command, "%s PREPARED '%s'", verb, prepared_name.data);
    for (int i = 0; i < writers.count; i++)
        damson_connection_send(writers.connections[i], command);
    damson_connections_wait_quietly(writers.connections, writers.count, patience_ms);
    for (int i = 0; i < writers.count; i++) {
        const DamsonConnection *connection = writers.connections[i];
        if (!damson_connection_is_busy(connection) && !damson_connection_failed(connection))
            continue;
        finished = false;
        if (current.state == DAMSON_COMMITTING)
            ereport(WARNING, errcode(ERRCODE_WARNING),
                    errmsg("segment %d has not confirmed the commit", connection->segment),
                    errdetail("The transaction is committed. The segment will apply it as soon as "
                              "it can be reached."));
    }
    if (finished && current.state == DAMSON_COMMITTING)
        damson_retire_decision();
    advance(DAMSON_ON_DONE);
    return finished;
}

/* Invariant 18. If the wait for the standby was cancelled, PostgreSQL has warned the client. */
static bool commit_prepared(void)
{
    if (damson_standby_has(XactLastCommitEnd))
        return finish_prepared("COMMIT", COMMIT_PATIENCE_MS);
    advance(DAMSON_ON_DONE);
    return false;
}

static void refuse_client_prepare(void)
{
    DamsonConnection *joined[DAMSON_MAX_SEGMENTS];
    damson_gang_acquire();
    if (damson_members_where(damson_member_has_joined, joined) > 0)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("PREPARE TRANSACTION is not supported yet after a use of the segments"),
                errdetail("The transaction used a distributed table or changed the catalog, and "
                          "Damson commits such a transaction in two phases of its own."),
                errhint("End the transaction with COMMIT."));
}

static void end_transaction(bool committed)
{
    bool finished = true;
    damson_gang_end_level(1, committed);
    if (!damson_has_posted())
        return;
    damson_members_cancel();
    damson_members_leave(committed ? "COMMIT" : "ROLLBACK");
    if (current.state == DAMSON_DELEGATED && committed) {
        set_past_return(false);
        damson_excuse_last_commit();
    }

    advance(committed ? DAMSON_ON_COMMIT : DAMSON_ON_ABORT);
    if (current.state == DAMSON_COMMITTING)
        finished = commit_prepared();
    else if (current.state == DAMSON_ROLLING_BACK)
        finished = finish_prepared("ROLLBACK", ROLLBACK_PATIENCE_MS);

    current = (DamsonPost){.state = DAMSON_ACTIVE};
    damson_post(&current);
    if (writers.count > 0)
        damson_call_monitor(finished ? DAMSON_CALL_SOON : DAMSON_CALL_NOW);
    writers.count = 0;
}

static void on_transaction(XactEvent event, void *unused)
{
    if (event == XACT_EVENT_PRE_COMMIT)
        before_commit();
    else if (event == XACT_EVENT_PRE_PREPARE)
        refuse_client_prepare();
    else if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
        end_transaction(event == XACT_EVENT_COMMIT);
}

static void on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
                              void *unused)
{
    int level = GetCurrentTransactionNestLevel();
    if (event == SUBXACT_EVENT_COMMIT_SUB) {
        damson_gang_end_level(level, true);
        damson_members_commit_subtransaction(level);
    } else if (event == SUBXACT_EVENT_ABORT_SUB) {
        damson_gang_end_level(level, false);
        damson_members_abort_subtransaction(level);
    }
}

void damson_follow_transactions(void)
{
    RegisterXactCallback(on_transaction, NULL);
    RegisterSubXactCallback(on_subtransaction, NULL);
}
