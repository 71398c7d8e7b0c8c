#include "postgres.h"

#include <netdb.h>

#include "common/ip.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"

#include "gang/network.h"
#include "motion/socket.h"

#define SOCKET_FILE_HOST "127.0.0.1"
#define LEAST_PORT 1024

int damson_peer_timeout_ms = 10000;

static char *interconnect_ports;

static const char *numeric_host(const SockAddr *address)
{
    char host[NI_MAXHOST] = SOCKET_FILE_HOST;
    if (address->addr.ss_family != AF_UNIX &&
        pg_getnameinfo_all(&address->addr, (int) address->salen, host, sizeof host, NULL, 0,
                           NI_NUMERICHOST) != 0)
        elog(ERROR, "could not format the address of a connection between nodes");
    return pstrdup(host);
}

/* An empty text is the range of zeros. */
static bool parse_ports(const char *text, DmNetwork *network)
{
    char *end;
    long first = strtol(text, &end, 10);
    long last = *end == '-' ? strtol(end + 1, &end, 10) : 0;
    network->first_port = (uint16_t) first;
    network->last_port = (uint16_t) last;
    return text[0] == '\0' ||
           (*end == '\0' && LEAST_PORT <= first && first <= last && last <= PG_UINT16_MAX);
}

void damson_extend_mesh(DmMeshConfig *mesh, PGconn *segment)
{
    SockAddr own = {.salen = sizeof own.addr};
    if (getsockname(PQsocket(segment), (struct sockaddr *) &own.addr, &own.salen) != 0)
        ereport(ERROR, errcode_for_socket_access(),
                errmsg("could not get the address of a connection to a segment: %m"));
    const char *host = numeric_host(&own);
    if (mesh->listen_address == NULL)
        mesh->listen_address = host;
    mesh->network.listens_everywhere |= strcmp(mesh->listen_address, host) != 0;
    if (dm_is_loopback(host))
        return;
    mesh->network.encrypts |= PQsslInUse(segment);
    mesh->network.patience_ms = damson_peer_timeout_ms;
    parse_ports(interconnect_ports, &mesh->network);
}

/* `function` gives one end of the connection from the coordinator. */
static const char *host_from(PGFunction function)
{
    LOCAL_FCINFO(call, 0);
    InitFunctionCallInfoData(*call, NULL, 0, InvalidOid, NULL, NULL);
    Datum address = function(call);
    return call->isnull ? SOCKET_FILE_HOST
                        : TextDatumGetCString(DirectFunctionCall1(network_host, address));
}

void damson_join_mesh(DmMeshConfig *mesh)
{
    bool spans_hosts = mesh->network.patience_ms > 0;
    mesh->listen_address = host_from(inet_server_addr);
    mesh->coordinator_address = host_from(inet_client_addr);
    mesh->network.listens_everywhere = spans_hosts && dm_is_loopback(mesh->listen_address);
    parse_ports(spans_hosts ? interconnect_ports : "", &mesh->network);
}

static bool check_ports(char **text, void **extra, GucSource source)
{
    if (parse_ports(*text, &(DmNetwork){0}))
        return true;
    GUC_check_errdetail("It must be empty, or a range such as 7000-7199 within %d-%d.", LEAST_PORT,
                        PG_UINT16_MAX);
    return false;
}

void damson_define_network_settings(void)
{
    DefineCustomIntVariable("damson.peer_timeout",
                            "Sets how long another host may be silent before it counts as lost.",
                            NULL, &damson_peer_timeout_ms, damson_peer_timeout_ms, 2000, 3600000,
                            PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
    DefineCustomStringVariable("damson.interconnect_ports",
                               "Sets the ports on which this node's queries await other hosts.",
                               "Empty means any.", &interconnect_ports, "", PGC_SIGHUP, 0,
                               check_ports, NULL, NULL);
}
