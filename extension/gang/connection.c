#include "postgres.h"

#include <poll.h>

#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "catalog/node.h"
#include "compat/calls.h"
#include "gang/connection.h"
#include "gang/dial.h"
#include "gang/reports.h"

/* Making a set costs more than a short wait, so one that has all open connections is kept. */
static DamsonConnection *open_connections[DAMSON_MAX_SEGMENTS];
static WaitEventSet *kept_set;
static bool kept_set_is_current;

static void forward_notice(void *connection, const PGresult *notice)
{
    if (((const DamsonConnection *) connection)->forwards_notices)
        damson_hold_notice(notice);
}

void damson_connection_raise(const DamsonConnection *connection)
{
    if (connection->failure)
        damson_raise_report(connection->failure, connection->segment);
    ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
            errmsg("lost the connection to segment %d", connection->segment),
            errdetail_internal("%s", connection->loss),
            errhint("Check the segment and the network to it, then retry the transaction."));
}

void damson_connection_forget_failure(DamsonConnection *connection)
{
    PQclear(connection->failure);
    connection->failure = NULL;
}

void damson_connection_close(DamsonConnection *connection, const char *reason)
{
    if (connection->pg == NULL)
        return;
    strlcpy(connection->loss, reason, sizeof connection->loss);
    connection->loss[strcspn(connection->loss, "\n")] = '\0';
    damson_hang_up(connection->pg);
    open_connections[connection->segment] = NULL;
    kept_set_is_current = false;
    connection->pg = NULL;
    connection->pending_batches = connection->pending_vital = 0;
    connection->has_unsent = false;
}

static void close_unless(DamsonConnection *connection, bool succeeded)
{
    if (!succeeded)
        damson_connection_close(connection, PQerrorMessage(connection->pg));
}

void damson_connection_open(DamsonConnection *connection, int segment)
{
    const char *fault;
    PQclear(connection->result);
    PQclear(connection->failure);
    *connection = (DamsonConnection){
        .segment = segment, .serial = damson_node_serial(segment), .loss = "It was never made."};
    connection->pg = damson_dial_segment(segment, get_database_name(MyDatabaseId),
                                         psprintf(DAMSON_GANG_NAME "%d", MyProcPid), &fault);
    if (connection->pg == NULL)
        ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
                errmsg("could not connect to segment %d", segment), errdetail_internal("%s", fault),
                errhint("Check that the segment runs at its address in damson.segments."));
    PQsetNoticeReceiver(connection->pg, forward_notice, connection);
    open_connections[segment] = connection;
    kept_set_is_current = false;
    close_unless(connection,
                 PQsetnonblocking(connection->pg, 1) == 0 && PQenterPipelineMode(connection->pg));
    if (connection->pg == NULL)
        damson_connection_raise(connection);
}

static void queue(DamsonConnection *connection, const char *command)
{
    if (connection->pg)
        close_unless(connection,
                     PQsendQueryParams(connection->pg, command, 0, NULL, NULL, NULL, NULL, 1));
}

void damson_connection_queue_prepare(DamsonConnection *connection, const char *name,
                                     const char *command)
{
    if (connection->pg)
        close_unless(connection, PQsendPrepare(connection->pg, name, command, 0, NULL));
}

void damson_connection_queue_call(DamsonConnection *connection, const char *name, int count,
                                  const char *const *values, const int *lengths)
{
    static const int binary[] = {1, 1};
    Assert(count <= (int) lengthof(binary));
    if (connection->pg)
        close_unless(connection,
                     PQsendQueryPrepared(connection->pg, name, count, values, lengths, binary, 1));
}

void damson_connection_queue_vital(DamsonConnection *connection, const char *command)
{
    queue(connection, command);
    if (connection->pg)
        connection->pending_vital++;
}

void damson_connection_ask_for_answers(DamsonConnection *connection)
{
    if (connection->pg)
        close_unless(connection, PQsendFlushRequest(connection->pg));
}

static void send_unsent(DamsonConnection *connection)
{
    int outcome = PQflush(connection->pg);
    connection->has_unsent = outcome > 0;
    close_unless(connection, outcome >= 0);
}

void damson_connection_send_batch(DamsonConnection *connection)
{
    if (connection->pg)
        close_unless(connection, PQpipelineSync(connection->pg));
    if (connection->pg == NULL)
        return;
    connection->pending_batches++;
    send_unsent(connection);
}

void damson_connection_send(DamsonConnection *connection, const char *command)
{
    queue(connection, command);
    damson_connection_send_batch(connection);
}

static void take_result(DamsonConnection *connection, PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);
    bool succeeded = status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
    bool vital = status != PGRES_PIPELINE_SYNC && connection->pending_vital > 0;
    PGresult *unwanted = result;
    connection->pending_vital -= vital;

    if (status == PGRES_PIPELINE_SYNC) {
        connection->pending_batches--;
    } else if (succeeded) {
        unwanted = connection->result;
        connection->result = result;
    } else if (vital ||
               (status != PGRES_PIPELINE_ABORTED && !damson_has_severity(result, "ERROR"))) {
        damson_connection_close(connection, damson_primary_message(result));
    } else if (status != PGRES_PIPELINE_ABORTED && connection->failure == NULL) {
        connection->failure = result;
        unwanted = NULL;
    }
    PQclear(unwanted);
}

/* Sends and receives what it can without waiting. PQconsumeInput sends too, and does not say how
 * much, so only a flush after it knows whether anything is left. */
static void pump(DamsonConnection *connection)
{
    if (connection->pg)
        close_unless(connection, PQconsumeInput(connection->pg));
    if (connection->has_unsent)
        send_unsent(connection);
    while (damson_connection_is_busy(connection) && !PQisBusy(connection->pg)) {
        PGresult *result = PQgetResult(connection->pg); /* NULL ends each command's results */
        if (result)
            take_result(connection, result);
        else
            close_unless(connection, PQstatus(connection->pg) == CONNECTION_OK);
    }
}

void damson_connection_check(DamsonConnection *connection)
{
    while (connection->pg &&
           poll(&(struct pollfd){.fd = PQsocket(connection->pg), .events = POLLIN}, 1, 0) > 0)
        pump(connection);
}

static bool pump_busy(DamsonConnection **connections, int count)
{
    bool idle = true;
    for (int i = 0; i < count; i++) {
        if (damson_connection_is_busy(connections[i]))
            pump(connections[i]);
        idle &= !damson_connection_is_busy(connections[i]);
    }
    return idle;
}

static bool pump_quietly(DamsonConnection **connections, int count)
{
    bool idle = pump_busy(connections, count);
    damson_drop_notices();
    return idle;
}

static void add_process_events(WaitEventSet *set)
{
    AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
    AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
}

static void renew_kept_set(void)
{
    if (kept_set)
        FreeWaitEventSet(kept_set);
    kept_set = NULL;
    kept_set = CreateWaitEventSet(NULL, DAMSON_MAX_SEGMENTS + 2);
    add_process_events(kept_set);
    for (int segment = 0; segment < DAMSON_MAX_SEGMENTS; segment++)
        if (open_connections[segment])
            AddWaitEventToSet(kept_set, WL_SOCKET_READABLE, PQsocket(open_connections[segment]->pg),
                              NULL, open_connections[segment]);
    kept_set_is_current = true;
}

static void sleep_for_answers(long timeout_ms)
{
    WaitEvent events[8];
    if (!kept_set_is_current)
        renew_kept_set();
    int count = WaitEventSetWait(kept_set, timeout_ms, events, lengthof(events), PG_WAIT_EXTENSION);
    for (int i = 0; i < count; i++)
        if (events[i].user_data)
            pump(events[i].user_data);
}

static void sleep_for_anything(DamsonConnection **connections, int count, int descriptor,
                               long timeout_ms)
{
    WaitEventSet *set = CreateWaitEventSet(NULL, count + 3);
    PG_TRY();
    {
        add_process_events(set);
        if (descriptor >= 0)
            AddWaitEventToSet(set, WL_SOCKET_READABLE, descriptor, NULL, NULL);
        for (int i = 0; i < count; i++)
            if (damson_connection_is_busy(connections[i]))
                AddWaitEventToSet(set,
                                  WL_SOCKET_READABLE |
                                      (connections[i]->has_unsent ? WL_SOCKET_WRITEABLE : 0),
                                  PQsocket(connections[i]->pg), NULL, NULL);
        WaitEventSetWait(set, timeout_ms, &(WaitEvent){0}, 1, PG_WAIT_EXTENSION);
    }
    PG_FINALLY();
    {
        FreeWaitEventSet(set);
    }
    PG_END_TRY();
    pump_busy(connections, count);
}

void damson_connections_sleep(DamsonConnection **connections, int count, int descriptor,
                              long timeout_ms)
{
    bool only_answers = descriptor < 0;
    for (int i = 0; i < count; i++)
        only_answers &= !connections[i]->has_unsent;
    if (only_answers)
        sleep_for_answers(timeout_ms);
    else
        sleep_for_anything(connections, count, descriptor, timeout_ms);
    ResetLatch(MyLatch);
    damson_give_notices();
    CHECK_FOR_INTERRUPTS();
}

void damson_connections_wait(DamsonConnection **connections, int count)
{
    for (int i = 0; i < count; i++)
        while (damson_connection_is_busy(connections[i]))
            damson_connections_sleep(connections, count, -1, -1);
}

bool damson_connections_wait_quietly(DamsonConnection **connections, int count, int timeout_ms)
{
    TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout_ms);
    while (!pump_quietly(connections, count)) {
        long left_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
        if (left_ms == 0)
            return false;
        struct pollfd sockets[DAMSON_MAX_SEGMENTS];
        nfds_t socket_count = 0;
        for (int i = 0; i < count; i++)
            if (damson_connection_is_busy(connections[i]))
                sockets[socket_count++] =
                    (struct pollfd){.fd = PQsocket(connections[i]->pg),
                                    .events = POLLIN | (connections[i]->has_unsent ? POLLOUT : 0)};
        poll(sockets, socket_count, (int) left_ms);
    }
    return true;
}
