#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/error.h"
#include "catalog/node.h"
#include "gang/envelope.h"
#include "gang/gang.h"
#include "gang/isolation.h"
#include "gang/members.h"
#include "gang/roster.h"

/* How long an echo waits for the error that caused it. */
#define ECHO_PATIENCE_MS 1000

/* A server hangs up on a message of MaxAllocSize, and the envelope shares the payload's. */
#define MOST_PAYLOAD_BYTES (MaxAllocSize - ((size_t) 1 << 20))

DamsonIsolation damson_isolation;

static struct {
    void (*finish)(void *);
    void *holder;
    int level;
} hold;

/* The nesting level at which a holder is finishing, or 0. */
static int finishing_level;

/* The nesting level at which requests began to use pinned snapshots, or 0. */
static int pinned_level;

void damson_gang_use_pinned_snapshot(bool use)
{
    pinned_level = use ? GetCurrentTransactionNestLevel() : 0;
}

void damson_gang_hold(void (*finish)(void *), void *holder)
{
    if (hold.finish && hold.holder == holder) {
        hold.finish = finish;
        return;
    }
    if (hold.finish)
        elog(ERROR, "the gang is already held");
    hold.finish = finish;
    hold.holder = holder;
    hold.level = GetCurrentTransactionNestLevel();
}

void damson_gang_drop_hold(void *holder)
{
    if (hold.holder == holder)
        hold.finish = NULL;
}

void damson_gang_acquire(void)
{
    void (*finish)(void *) = hold.finish;
    if (finish == NULL)
        return;
    hold.finish = NULL;
    finishing_level = GetCurrentTransactionNestLevel();
    finish(hold.holder);
    finishing_level = 0;
}

void damson_gang_end_level(int level, bool committed)
{
    if (pinned_level >= level)
        pinned_level = 0;
    if (hold.finish && hold.level >= level) {
        hold.level = level - 1;
        if (!committed)
            hold.finish = NULL;
    }
    /* A holder that failed to finish has left requests that nobody will see to their end. */
    if (finishing_level >= level) {
        finishing_level = 0;
        damson_members_cancel();
    }
    if (level == 1 || !committed)
        damson_roster_set_waiting(false);
}

static bool is_awaited(const DamsonMember *member)
{
    return member->awaited;
}

static bool is_echo(const DamsonConnection *connection)
{
    const char *state = PQresultErrorField(connection->failure, PG_DIAG_SQLSTATE);
    return state && strcmp(state, DM_PEER_LOST) == 0;
}

/* Prefers one that is not an echo. */
static DamsonConnection *find_failed(DamsonConnection **connections, int count)
{
    DamsonConnection *found = NULL;
    for (int i = 0; i < count; i++)
        if (damson_connection_failed(connections[i]) && (found == NULL || is_echo(found)))
            found = connections[i];
    return found;
}

static bool any_is_busy(DamsonConnection **connections, int count)
{
    for (int i = 0; i < count; i++)
        if (damson_connection_is_busy(connections[i]))
            return true;
    return false;
}

static _Noreturn void raise_cause(DamsonConnection **connections, int count)
{
    TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), ECHO_PATIENCE_MS);
    long left_ms;
    while (is_echo(find_failed(connections, count)) && any_is_busy(connections, count) &&
           (left_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline)) > 0)
        damson_connections_sleep(connections, count, -1, left_ms);
    damson_connection_raise(find_failed(connections, count));
}

/* Returns the handler's bytes, which the news follow. */
static const char *split_reply(const DamsonConnection *connection, size_t *bytes,
                               DamsonTrailer *trailer)
{
    const PGresult *result = connection->result;
    size_t length = PQntuples(result) == 1 ? PQgetlength(result, 0, 0) : 0;
    if (length < sizeof *trailer)
        elog(ERROR, "segment %d has not answered a request", connection->segment);
    const char *reply = PQgetvalue(result, 0, 0);
    length -= sizeof *trailer;
    memcpy(trailer, reply + length, sizeof *trailer);
    if (trailer->news_bytes > length)
        elog(ERROR, "segment %d sent a malformed reply", connection->segment);
    *bytes = length - trailer->news_bytes;
    return reply;
}

static void take_reply(DamsonMember *member)
{
    DamsonTrailer trailer;
    size_t bytes;
    const char *reply = split_reply(&member->connection, &bytes, &trailer);
    damson_isolation.follow(reply + bytes, trailer.news_bytes);
    member->wrote &= trailer.has_xid != 0;
    member->awaited = false;
}

/* Raises a failure, and otherwise lists the connections that are still running a request. */
static int take_outcomes(DamsonConnection **running)
{
    int count = damson_members_where(is_awaited, running);
    if (find_failed(running, count))
        raise_cause(running, count);
    for (int i = 0; i < count; i++)
        if (!damson_connection_is_busy(running[i]))
            take_reply(damson_member(running[i]->segment));
    count = damson_members_where(is_awaited, running);
    damson_roster_set_waiting(count > 0);
    damson_roster_check_verdict();
    return count;
}

bool damson_gang_poll(int wake_descriptor)
{
    DamsonConnection *running[DAMSON_MAX_SEGMENTS];
    CHECK_FOR_INTERRUPTS();
    int count = take_outcomes(running);
    if (count == 0 && wake_descriptor < 0)
        return true;
    damson_connections_sleep(running, count, wake_descriptor, -1);
    return take_outcomes(running) == 0;
}

void damson_gang_wait(void)
{
    while (!damson_gang_poll(-1))
        continue;
}

void damson_gang_send(int segment, const DamsonRequest *request)
{
    if (IsolationIsSerializable() && request->kind != DAMSON_REQUEST_UTILITY)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("distributed tables are not supported yet in SERIALIZABLE transactions"),
                errdetail("Conflicts between transactions are not tracked across segments."),
                errhint("Use REPEATABLE READ or READ COMMITTED."));
    if (request->payload_bytes > MOST_PAYLOAD_BYTES)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("request of %zu bytes is too large for a segment", request->payload_bytes));

    DamsonMember *member = damson_member(segment);
    while (member->awaited)
        damson_gang_poll(-1);
    DamsonConnection *connection = damson_member_connect(segment);

    StringInfoData envelope;
    initStringInfo(&envelope);
    damson_envelope_write(segment, request, pinned_level > 0, &envelope);
    const char *values[] = {envelope.data, request->payload ? request->payload : ""};
    int lengths[] = {envelope.len, (int) request->payload_bytes};

    damson_member_join(member, request->writes);
    member->wrote |= request->writes;
    member->awaited = true;
    /* The coordinator has given a replayed statement's notices already. */
    connection->forwards_notices = request->kind != DAMSON_REQUEST_UTILITY;
    damson_connection_queue_call(connection, DAMSON_DISPATCH_STATEMENT, 2, values, lengths);
    damson_connection_send_batch(connection);
    pfree(envelope.data);
    while (connection->has_unsent)
        damson_gang_poll(-1);
}

const char *damson_gang_reply(int segment, size_t *bytes)
{
    return split_reply(&damson_member(segment)->connection, bytes, &(DamsonTrailer){0});
}

struct pg_conn *damson_gang_connection(int segment)
{
    DamsonMember *member = damson_member(segment);
    if (!damson_member_has_joined(member) || member->connection.pg == NULL)
        damson_member_connect(segment);
    return member->connection.pg;
}
