#include "motion/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define USUAL_PATIENCE_MS 30000

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Endpoint;

/* Returns the endpoint's size, or 0 with errno set. */
static socklen_t parse(const DmAddress *address, Endpoint *endpoint)
{
    char host[sizeof address->host + 1] = {0};
    memcpy(host, address->host, sizeof address->host);
    memset(endpoint, 0, sizeof *endpoint);
    if (inet_pton(AF_INET, host, &endpoint->v4.sin_addr) == 1) {
        endpoint->v4.sin_family = AF_INET;
        endpoint->v4.sin_port = htons(address->port);
        return sizeof endpoint->v4;
    }
    char *zone = strchr(host, '%');
    if (zone) {
        *zone = '\0';
        endpoint->v6.sin6_scope_id = if_nametoindex(zone + 1);
    }
    if (inet_pton(AF_INET6, host, &endpoint->v6.sin6_addr) == 1) {
        endpoint->v6.sin6_family = AF_INET6;
        endpoint->v6.sin6_port = htons(address->port);
        return sizeof endpoint->v6;
    }
    errno = EINVAL;
    return 0;
}

bool dm_is_loopback(const char *host)
{
    DmAddress address = {0};
    Endpoint endpoint;
    (void) snprintf(address.host, sizeof address.host, "%s", host);
    if (parse(&address, &endpoint) == 0)
        return false;
    if (endpoint.any.sa_family == AF_INET)
        return ntohl(endpoint.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&endpoint.v6.sin6_addr);
}

void dm_socket_close(int *descriptor)
{
    int saved_errno = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
    errno = saved_errno;
}

/* A host that goes silent is given up in the end, whether or not data is on its way.
 * A link works without any of these, so a system that lacks one is no reason to fail. */
static int tune(int descriptor, const DmNetwork *network)
{
    int patience_ms = network->patience_ms ? (int) network->patience_ms : USUAL_PATIENCE_MS;
    /* Closing resets the link, which invariant 6 makes safe. An orderly close would keep a port
     * busy for a minute, and a few hundred queries a second would use them all up. */
    static const struct linger reset = {.l_onoff = 1, .l_linger = 0};
    const struct {
        int level;
        int name;
        int value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, DM_MAX(patience_ms / 3000, 1)},
        {IPPROTO_TCP, TCP_KEEPINTVL, DM_MAX(patience_ms / 10000, 1)},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, patience_ms},
    };
    if (descriptor < 0)
        return -1;
    (void) setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    for (size_t i = 0; i < DM_LENGTH(options); i++)
        (void) setsockopt(descriptor, options[i].level, options[i].name, &options[i].value,
                          sizeof options[i].value);
    return descriptor;
}

/* With SO_REUSEADDR, the links of an earlier query do not keep the port that they came in by. */
static int listen_at(DmAddress *address)
{
    static const int yes = 1, no = 0;
    Endpoint endpoint;
    socklen_t bytes = parse(address, &endpoint);
    int listener = bytes > 0 ? socket(endpoint.any.sa_family, SOCK_STREAM | SOCKET_FLAGS, 0) : -1;
    if (listener < 0)
        return -1;
    bool is_v4 = endpoint.any.sa_family == AF_INET;
    if ((!is_v4 && setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no) != 0) ||
        (address->port && setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0) ||
        bind(listener, &endpoint.any, bytes) != 0 || listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, &endpoint.any, &bytes) != 0) {
        dm_socket_close(&listener);
        return -1;
    }
    address->port = ntohs(is_v4 ? endpoint.v4.sin_port : endpoint.v6.sin6_port);
    return listener;
}

/* Each query starts at another port, so that most find a free one at once. */
static int listen_in_range(DmAddress *address, const DmNetwork *network)
{
    uint32_t count = network->last_port - network->first_port + 1U;
    uint64_t start = (uint64_t) (dm_now_ns() / DM_MICROSECOND_NS);
    for (uint32_t tried = 0; tried < count; tried++) {
        address->port = (uint16_t) (network->first_port + (start + tried) % count);
        int listener = listen_at(address);
        if (listener >= 0 || errno != EADDRINUSE)
            return listener;
    }
    return -1;
}

int dm_socket_listen(DmAddress *address, const DmNetwork *network)
{
    if (!network->listens_everywhere)
        return listen_in_range(address, network);
    DmAddress everywhere = {.host = "::"};
    int listener = listen_in_range(&everywhere, network);
    if (listener < 0 && errno == EAFNOSUPPORT) {
        everywhere = (DmAddress){.host = "0.0.0.0"};
        listener = listen_in_range(&everywhere, network);
    }
    address->port = everywhere.port;
    return listener;
}

int dm_socket_accept(int listener, const DmNetwork *network)
{
    return tune(accept4(listener, NULL, NULL, SOCKET_FLAGS), network);
}

int dm_socket_connect(const DmAddress *address, const DmNetwork *network)
{
    Endpoint endpoint;
    socklen_t bytes = parse(address, &endpoint);
    if (bytes == 0)
        return -1;
    int descriptor = tune(socket(endpoint.any.sa_family, SOCK_STREAM | SOCKET_FLAGS, 0), network);
    if (descriptor >= 0 && connect(descriptor, &endpoint.any, bytes) != 0 && errno != EINPROGRESS)
        dm_socket_close(&descriptor);
    return descriptor;
}
