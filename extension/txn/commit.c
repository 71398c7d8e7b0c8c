#include "postgres.h"

#include "access/xact.h"

#include "catalog/node.h"
#include "gang/gang.h"
#include "gang/members.h"
#include "txn/commit.h"
#include "txn/decision.h"
#include "txn/recovery.h"

#define COMMIT_PATIENCE_MS 5000
#define ROLLBACK_PATIENCE_MS 500

/* The segments that were asked to prepare the current transaction. */
static struct {
    char name[DAMSON_PREPARED_NAME_BYTES];
    DamsonConnection *connections[DAMSON_MAX_SEGMENTS];
    int count;
} prepared;

static bool has_written(const DamsonMember *member)
{
    return member->wrote;
}

static void send_to_prepared(const char *verb)
{
    char command[DAMSON_PREPARED_NAME_BYTES + 32];
    snprintf(command, sizeof command, "%s '%s'", verb, prepared.name);
    for (int i = 0; i < prepared.count; i++)
        damson_connection_send(prepared.connections[i], command);
}

static void await_success(DamsonConnection **connections, int count)
{
    damson_connections_wait(connections, count);
    for (int i = 0; i < count; i++)
        if (damson_connection_failed(connections[i]))
            damson_connection_raise(connections[i]);
}

static void prepare_writers(void)
{
    damson_gang_acquire();
    damson_gang_wait();
    int count = damson_members_where(has_written, prepared.connections);
    if (count == 0)
        return;
    await_success(prepared.connections, count);
    damson_record_decision(prepared.name);

    prepared.count = count;
    for (int i = 0; i < count; i++)
        damson_member_detach(damson_member(prepared.connections[i]->segment));
    send_to_prepared("PREPARE TRANSACTION");
    await_success(prepared.connections, count);

    /* In a failed transaction, PREPARE succeeds as a ROLLBACK. */
    for (int i = 0; i < count; i++)
        if (strcmp(PQcmdStatus(prepared.connections[i]->result), "PREPARE TRANSACTION") != 0)
            ereport(
                ERROR, errcode(ERRCODE_TRANSACTION_ROLLBACK),
                errmsg("segment %d rolled the transaction back", prepared.connections[i]->segment));
}

/* A connection that is still busy stays open: the session's next request then waits behind the
 * commit. One that failed is closed, so that making it anew resolves the transaction. */
static void commit_prepared(void)
{
    bool finished = true;
    send_to_prepared("COMMIT PREPARED");
    damson_connections_wait_quietly(prepared.connections, prepared.count, COMMIT_PATIENCE_MS);
    for (int i = 0; i < prepared.count; i++) {
        DamsonConnection *connection = prepared.connections[i];
        if (!damson_connection_is_busy(connection) && !damson_connection_failed(connection))
            continue;
        finished = false;
        if (damson_prepared_is_gone(connection))
            continue;
        if (damson_connection_failed(connection))
            damson_connection_close(connection, "It failed to commit a prepared transaction.");
        ereport(WARNING, errcode(ERRCODE_WARNING),
                errmsg("segment %d has not confirmed the commit", connection->segment),
                errdetail("The transaction is committed. The segment will apply it once a session "
                          "can reach it."));
    }
    if (finished)
        damson_retire_decision();
}

static void roll_back_prepared(void)
{
    send_to_prepared("ROLLBACK PREPARED");
    damson_connections_wait_quietly(prepared.connections, prepared.count, ROLLBACK_PATIENCE_MS);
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
    damson_gang_end_level(1, committed);
    damson_members_cancel();
    damson_members_leave(committed ? "COMMIT" : "ROLLBACK");
    if (prepared.count > 0 && committed)
        commit_prepared();
    else if (prepared.count > 0)
        roll_back_prepared();
    prepared.count = 0;
}

static void on_transaction(XactEvent event, void *unused)
{
    if (event == XACT_EVENT_PRE_COMMIT)
        prepare_writers();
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
    if (damson_node_segment_count() == 0)
        return;
    RegisterXactCallback(on_transaction, NULL);
    RegisterSubXactCallback(on_subtransaction, NULL);
    damson_set_connect_hook(damson_recover_segment);
}
