/* socket.h: TCP sockets that never block and are not inherited.
 *
 * Failure: each returns a descriptor, or -1 with errno set. Nothing raises or looks up a name. */
#ifndef DM_SOCKET_H
#define DM_SOCKET_H

#include "motion/wire.h"

/* Listens on the address's host unless the network says everywhere, and sets the address's port. */
int dm_socket_listen(DmAddress *address, const DmNetwork *network);
int dm_socket_accept(int listener, const DmNetwork *network);

/* The connection may be under way. If it fails, so does the first read or write. */
int dm_socket_connect(const DmAddress *address, const DmNetwork *network);

/* False of anything but a numeric address. */
bool dm_is_loopback(const char *host);

/* Closes a descriptor unless it is -1, and makes it -1. Keeps errno. */
void dm_socket_close(int *descriptor);

#endif
