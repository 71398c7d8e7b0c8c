/* remote.h: segments whose servers the user runs. They follow those of the cluster's folder, if it
 * has one. Each step starts from what the coordinator has, so a command can be run again. */
#ifndef CLI_REMOTE_H
#define CLI_REMOTE_H

#include <libpq-fe.h>

/* `conninfo` reaches the coordinator, and `coordinator` has had admin_take_turn. */
typedef struct {
    const char *conninfo;
    PGconn *coordinator;
} Remote;

Remote remote_open(const char *url);

/* `addresses` ends with NULL. With none, it only spreads the tables over all segments. */
void remote_expand(const Remote *remote, char *const *addresses);

void remote_shrink(const Remote *remote);

#endif
