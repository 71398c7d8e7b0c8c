/* dial.h: the one place where the coordinator opens connections, under the rules of address.h.
 *
 * Of a segment's hosts, all processes begin with the one that last answered. One that stays silent
 * is passed over, which libpq itself does only for callers that block. The two functions that wait
 * also pass over one that turns them away, which libpq never does.
 *
 * Ownership: damson_hang_up closes what these return. */
#ifndef DAMSON_DIAL_H
#define DAMSON_DIAL_H

#include "libpq-fe.h"

#include "gang/address.h"

/* These two serve interrupts, and return a connection or NULL with a `fault`. The first is for any
 * server. The second has checked that it reached the segment. */
PGconn *damson_dial_server(const char *conninfo, const char *database, const char **fault);
PGconn *damson_dial_segment(int segment, const char *database, const char *name,
                            const char **fault);

/* For a caller that runs PQconnectPoll itself. It calls the second when that has succeeded, which
 * returns a fault or NULL, or the third when it has waited long enough. */
PGconn *damson_start_dialing(int segment, const char *database, const char *name,
                             const char **fault);
const char *damson_end_dialing(int segment, PGconn *pg);
void damson_pass_over_host(int segment, PGconn *pg);

/* The host with which the next connection to a segment begins, as a number within its address. */
int damson_first_host(int segment, const DamsonAddress *address);

/* Accepts NULL. Never raises. */
void damson_hang_up(PGconn *pg);

void damson_dial_init(void);

#endif
