#include "motion/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <unistd.h>

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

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

void dm_socket_close(int *descriptor)
{
    int saved_errno = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
    errno = saved_errno;
}

/* A host that goes silent is given up after half a minute, whether or not data is on its way.
 * A link works without any of these, so a system that lacks one is no reason to fail. */
static int tune(int descriptor)
{
    /* Closing resets the link, which invariant 6 makes safe. An orderly close would keep a port
     * busy for a minute, and a few hundred queries a second would use them all up. */
    static const struct linger reset = {.l_onoff = 1, .l_linger = 0};
    static const struct {
        int level;
        int name;
        int value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},          {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, 10},        {IPPROTO_TCP, TCP_KEEPINTVL, 5},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, 30000},
    };
    if (descriptor < 0)
        return -1;
    (void) setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    for (size_t i = 0; i < DM_LENGTH(options); i++)
        (void) setsockopt(descriptor, options[i].level, options[i].name, &options[i].value,
                          sizeof options[i].value);
    return descriptor;
}

int dm_socket_listen(DmAddress *address)
{
    Endpoint endpoint;
    address->port = 0;
    socklen_t bytes = parse(address, &endpoint);
    int listener = bytes > 0 ? socket(endpoint.any.sa_family, SOCK_STREAM | SOCKET_FLAGS, 0) : -1;
    if (listener < 0)
        return -1;
    if (bind(listener, &endpoint.any, bytes) != 0 || listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, &endpoint.any, &bytes) != 0) {
        dm_socket_close(&listener);
        return -1;
    }
    bool is_v4 = endpoint.any.sa_family == AF_INET;
    address->port = ntohs(is_v4 ? endpoint.v4.sin_port : endpoint.v6.sin6_port);
    return listener;
}

int dm_socket_accept(int listener)
{
    return tune(accept4(listener, NULL, NULL, SOCKET_FLAGS));
}

int dm_socket_connect(const DmAddress *address)
{
    Endpoint endpoint;
    socklen_t bytes = parse(address, &endpoint);
    if (bytes == 0)
        return -1;
    int descriptor = tune(socket(endpoint.any.sa_family, SOCK_STREAM | SOCKET_FLAGS, 0));
    if (descriptor >= 0 && connect(descriptor, &endpoint.any, bytes) != 0 && errno != EINPROGRESS)
        dm_socket_close(&descriptor);
    return descriptor;
}
