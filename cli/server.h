/* server.h: the processes of one node. Call as the cluster's owner. */
#ifndef CLI_SERVER_H
#define CLI_SERVER_H

#include <sys/types.h>

#include "cluster.h"

/* The node's live postmaster, or 0. A pid file can outlast it, and name a zombie or a stranger. */
pid_t server_pid(const Node *node);

bool server_accepts_connections(const Node *node);

/* Return once the node accepts connections, or once none of its processes is left. Either does
 * nothing if that is so already. */
void server_start(const Node *node);
void server_stop(const Node *node);

/* 0 if a server could listen on the port, otherwise the errno that says why not. */
int port_error(int port);
void require_free_port(const Node *node);

#endif
