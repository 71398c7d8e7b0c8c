/* socket.h: TCP sockets that never block and are not inherited.
 *
 * Failure: each returns a descriptor, or -1 with errno set. Nothing raises or looks up a name. */
#ifndef DM_SOCKET_H
#define DM_SOCKET_H

#include "motion/wire.h"

/* Listens on the address's host, and sets its port to the one that the system chose. */
int dm_socket_listen(DmAddress *address);
int dm_socket_accept(int listener);

/* The connection may be under way. If it fails, so does the first read or write. */
int dm_socket_connect(const DmAddress *address);

/* Closes a descriptor unless it is -1, and makes it -1. Keeps errno. */
void dm_socket_close(int *descriptor);

#endif
