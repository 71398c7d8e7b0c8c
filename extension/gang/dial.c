#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compat/settings.h"
#include "compat/shared_memory.h"
#include "gang/dial.h"
#include "gang/identity.h"
#include "gang/network.h"

#define LOOPBACK_TIMEOUT_MS 10000

/* The coordinator's session has the timeouts. A segment ends a request whose coordinator is gone.
 * A request's parameters hold the query's token, and may hold a role's password. */
static const char session_options[] =
    "-c damson.gang_connection=on -c search_path=pg_catalog -c statement_timeout=0 "
    "-c idle_in_transaction_session_timeout=0 "
    "-c idle_session_timeout=0 " DAMSON_NO_TRANSACTION_TIMEOUT
    "-c default_transaction_read_only=off -c client_connection_check_interval=1000 "
    "-c default_transaction_isolation=read\\ committed "
    "-c log_parameter_max_length=0 -c log_parameter_max_length_on_error=0";

/* In shared memory, by segment. Any value is harmless, so there is no lock. */
static int *first_hosts;

static Size first_hosts_bytes(void)
{
    return DAMSON_MAX_SEGMENTS * sizeof(int);
}

static void initialize(void *memory)
{
    first_hosts = memset(memory, 0, first_hosts_bytes());
}

void damson_dial_init(void)
{
    damson_define_network_settings();
    damson_announce_identity();
    damson_reserve_shared_memory("Damson hosts", first_hosts_bytes, initialize);
}

int damson_first_host(int segment, const DamsonAddress *address)
{
    return first_hosts[segment] % address->host_count;
}

void damson_hang_up(PGconn *pg)
{
    if (pg)
        ReleaseExternalFD();
    PQfinish(pg);
}

static PGconn *start(const DamsonAddress *address, int first_host, const char *database,
                     const char *name)
{
    /* libpq expands only the first dbname, so a database's name is never read as options. */
    const char *keys[] = {"dbname",          "dbname",           "options",
                          "client_encoding", "application_name", NULL};
    const char *values[] = {damson_complete_address(address, first_host),
                            database,
                            psprintf("%s %s", session_options, damson_address_options(address)),
                            GetDatabaseEncodingName(),
                            name,
                            NULL};
    if (!AcquireExternalFD())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
                errmsg("could not connect to a segment: too many open files"),
                errhint("Raise \"max_files_per_process\"."));
    PGconn *pg = PQconnectStartParams(keys, values, true);
    if (pg == NULL) {
        ReleaseExternalFD();
        ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
    }
    return pg;
}

static bool matches(const List *items, int at, const char *value)
{
    const char *item = list_nth(items, at);
    return item[0] == '\0' || strcmp(item, value) == 0;
}

/* The number of the host that libpq has reached, or is trying. */
static int current_host(const DamsonAddress *address, PGconn *pg)
{
    for (int at = 0; at < address->host_count; at++)
        if (matches(address->hosts, at, PQhost(pg)) && matches(address->ports, at, PQport(pg)) &&
            matches(address->numeric_hosts, at, PQhostaddr(pg)))
            return at;
    return 0;
}

static int next_host(const DamsonAddress *address, PGconn *pg)
{
    return (current_host(address, pg) + 1) % address->host_count;
}

static int timeout_ms(const DamsonAddress *address)
{
    return address->is_remote ? damson_peer_timeout_ms : LOOPBACK_TIMEOUT_MS;
}

/* Returns false if a host was silent. Each host that libpq tries has the whole timeout. */
static bool drive(const DamsonAddress *address, PGconn *pg)
{
    TimestampTz deadline = 0;
    int host = -1;
    PostgresPollingStatusType status = PGRES_POLLING_WRITING;
    while (status != PGRES_POLLING_OK && PQstatus(pg) != CONNECTION_BAD) {
        if (host != current_host(address, pg))
            deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout_ms(address));
        host = current_host(address, pg);
        int wanted = status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;
        int events = WaitLatchOrSocket(
            MyLatch, wanted | WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, PQsocket(pg),
            TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline), PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
        if (events & WL_TIMEOUT)
            return false;
        if (events & wanted)
            status = PQconnectPoll(pg);
    }
    return true;
}

static bool drive_or_hang_up(const DamsonAddress *address, PGconn *pg)
{
    volatile bool has_answered = false;
    PG_TRY();
    {
        has_answered = drive(address, pg);
    }
    PG_CATCH();
    {
        damson_hang_up(pg);
        PG_RE_THROW();
    }
    PG_END_TRY();
    return has_answered;
}

static const char *describe_failure(const DamsonAddress *address, PGconn *pg, bool has_answered)
{
    return has_answered ? pchomp(PQerrorMessage(pg))
                        : psprintf("Host \"%s\" did not answer within %d seconds.", PQhost(pg),
                                   timeout_ms(address) / 1000);
}

/* libpq stops at a host that answers with an error or hangs up. The error may concern only this
 * connection, so others still begin with that host, and it is the one to report. */
static PGconn *dial(const char *conninfo, int *first_host, const char *database, const char *name,
                    const char **fault)
{
    DamsonAddress address = damson_parse_address(conninfo);
    *fault = address.fault;
    int from = *first_host;
    bool any_has_answered = false;
    for (int tries = address.fault ? 0 : address.host_count; tries > 0; tries--) {
        PGconn *pg = start(&address, from, database, name);
        bool has_answered = drive_or_hang_up(&address, pg);
        if (PQstatus(pg) == CONNECTION_OK)
            return pg;
        if (!any_has_answered)
            *fault = describe_failure(&address, pg, has_answered);
        any_has_answered |= has_answered;
        int next = next_host(&address, pg);
        damson_hang_up(pg);
        if (!has_answered)
            *first_host = next;
        else if (next == from % address.host_count)
            break;
        from = next;
    }
    return NULL;
}

PGconn *damson_dial_server(const char *conninfo, const char *database, const char **fault)
{
    return dial(conninfo, &(int){0}, database, "damson", fault);
}

PGconn *damson_dial_segment(int segment, const char *database, const char *name, const char **fault)
{
    PGconn *pg = dial(damson_node_conninfo(segment), &first_hosts[segment], database, name, fault);
    if (pg == NULL || (*fault = damson_end_dialing(segment, pg)) == NULL)
        return pg;
    damson_hang_up(pg);
    return NULL;
}

PGconn *damson_start_dialing(int segment, const char *database, const char *name,
                             const char **fault)
{
    DamsonAddress address = damson_parse_address(damson_node_conninfo(segment));
    *fault = address.fault;
    return address.fault ? NULL : start(&address, first_hosts[segment], database, name);
}

const char *damson_end_dialing(int segment, PGconn *pg)
{
    DamsonAddress address = damson_parse_address(damson_node_conninfo(segment));
    const char *fault = damson_check_identity(pg, segment);
    if (address.fault == NULL)
        first_hosts[segment] = fault ? next_host(&address, pg) : current_host(&address, pg);
    return fault;
}

void damson_pass_over_host(int segment, PGconn *pg)
{
    DamsonAddress address = damson_parse_address(damson_node_conninfo(segment));
    if (address.fault == NULL)
        first_hosts[segment] = next_host(&address, pg);
}
