#include "postgres.h"

#include "lib/stringinfo.h"
#include "libpq-fe.h"

#include "gang/address.h"
#include "gang/network.h"
#include "motion/socket.h"

/* Never NULL. */
static char *option_of(const PQconninfoOption *options, const char *keyword)
{
    for (; options->keyword; options++)
        if (options->val && strcmp(options->keyword, keyword) == 0)
            return pstrdup(options->val);
    return pstrdup("");
}

static List *split(char *text)
{
    List *items = NIL;
    while (text)
        items = lappend(items, strsep(&text, ","));
    return items;
}

/* As in libpq, one port serves all hosts, and either list of hosts may be missing. */
static List *stretch(List *items, int count)
{
    for (bool is_single = list_length(items) == 1; is_single && list_length(items) < count;)
        items = lappend(items, linitial(items));
    return items;
}

static bool is_local(const char *host)
{
    return host[0] == '/' || host[0] == '@' || strcmp(host, "localhost") == 0 ||
           dm_is_loopback(host);
}

static const char *read_hosts(DamsonAddress *address, const PQconninfoOption *options)
{
    List *hosts = split(option_of(options, "host"));
    List *numeric_hosts = split(option_of(options, "hostaddr"));
    int count = Max(list_length(hosts), list_length(numeric_hosts));
    address->host_count = count;
    address->hosts = stretch(hosts, count);
    address->numeric_hosts = stretch(numeric_hosts, count);
    address->ports = stretch(split(option_of(options, "port")), count);
    if (list_length(address->hosts) != count || list_length(address->numeric_hosts) != count ||
        list_length(address->ports) != count)
        return "The lists of hosts and ports in the connection string differ in length.";
    for (int at = 0; at < count; at++) {
        const char *numeric = list_nth(address->numeric_hosts, at);
        const char *host = numeric[0] ? numeric : list_nth(address->hosts, at);
        if (host[0] == '\0')
            return "The connection string names no host.";
        address->is_remote |= !is_local(host);
    }
    return NULL;
}

static const char *read_options(DamsonAddress *address, const PQconninfoOption *options)
{
    if (option_of(options, "service")[0])
        return "The connection string names a service, and not the host itself.";
    const char *fault = read_hosts(address, options);
    const char *mode = option_of(options, "sslmode");
    address->sslmode = mode[0] ? mode : address->is_remote ? "verify-full" : "prefer";
    if (fault || !address->is_remote || strcmp(address->sslmode, "verify-full") == 0 ||
        strcmp(mode, "verify-ca") == 0 || strcmp(mode, "disable") == 0)
        return fault;
    return "Off loopback, sslmode must be verify-full or verify-ca, or disable for plain text.";
}

DamsonAddress damson_parse_address(const char *conninfo)
{
    DamsonAddress address = {.conninfo = conninfo};
    PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
    address.fault =
        options ? read_options(&address, options) : "The connection string is not valid.";
    PQconninfoFree(options);
    return address;
}

static void put(StringInfo out, const char *keyword, const char *value)
{
    appendStringInfo(out, "%s='", keyword);
    for (; *value; value++)
        appendStringInfo(out, "%s%c", strchr("'\\", *value) ? "\\" : "", *value);
    appendStringInfoString(out, "' ");
}

static void put_rotated(StringInfo out, const char *keyword, const List *items, int first)
{
    char *text = "";
    for (int at = 0, count = list_length(items); at < count; at++)
        text = psprintf("%s%s%s", text, at > 0 ? "," : "",
                        (const char *) list_nth(items, (first + at) % count));
    put(out, keyword, text[strspn(text, ",")] ? text : "");
}

/* The timeout decides when probing ends, so the probes only have to start well before. */
static int idle_seconds(void)
{
    return Max(damson_peer_timeout_ms / 3000, 1);
}

static int probe_seconds(void)
{
    return Max(damson_peer_timeout_ms / 10000, 1);
}

/* Of a keyword's values, the last counts. GSSAPI's encryption would take the place of TLS. */
char *damson_complete_address(const DamsonAddress *address, int first)
{
    StringInfoData out;
    initStringInfo(&out);
    if (address->is_remote)
        appendStringInfo(&out, "keepalives_idle=%d keepalives_interval=%d tcp_user_timeout=%d ",
                         idle_seconds(), probe_seconds(), damson_peer_timeout_ms);
    PQconninfoOption *options = PQconninfoParse(address->conninfo, NULL);
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (option->val)
            put(&out, option->keyword, option->val);
    PQconninfoFree(options);
    put_rotated(&out, "host", address->hosts, first);
    put_rotated(&out, "hostaddr", address->numeric_hosts, first);
    put_rotated(&out, "port", address->ports, first);
    put(&out, "sslmode", address->sslmode);
    appendStringInfoString(&out, "gssencmode=disable target_session_attrs=primary");
    return out.data;
}

char *damson_address_options(const DamsonAddress *address)
{
    if (!address->is_remote)
        return "";
    return psprintf("-c tcp_keepalives_idle=%d -c tcp_keepalives_interval=%d "
                    "-c tcp_user_timeout=%d",
                    idle_seconds(), probe_seconds(), damson_peer_timeout_ms);
}
