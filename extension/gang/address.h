/* address.h: a segment's connection string, and the rules for it.
 *
 * 1. Off loopback, sslmode is verify-full unless the string says verify-ca or disable. A mode that
 *    neither verifies nor declines to is refused.
 * 2. Off loopback, both ends give up on a silent peer after damson.peer_timeout.
 * 3. Of several hosts, only a primary will do.
 *
 * No message quotes the string, which may hold a password. */
#ifndef DAMSON_ADDRESS_H
#define DAMSON_ADDRESS_H

#include "nodes/pg_list.h"

typedef struct {
    const char *conninfo;
    int host_count;
    /* Strings, one for each host. An empty one is left to libpq's default. */
    List *hosts;
    List *numeric_hosts;
    List *ports;
    bool is_remote; /* some host is not on loopback */
    const char *sslmode;
    const char *fault; /* why it cannot be used, or NULL */
} DamsonAddress;

/* In the current memory context. */
DamsonAddress damson_parse_address(const char *conninfo);

/* The connection string with the rules applied, and host number `first` moved to the front. */
char *damson_complete_address(const DamsonAddress *address, int first);

/* The server's options for its end of rule 2. */
char *damson_address_options(const DamsonAddress *address);

#endif
