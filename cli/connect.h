/* connect.h: reaching a coordinator. A target is a cluster's folder or a PostgreSQL URL. */
#ifndef CLI_CONNECT_H
#define CLI_CONNECT_H

#include <stdbool.h>

#include <libpq-fe.h>

#include "cluster.h"

bool is_url(const char *target);

/* For the commands that work on the folder itself. */
void refuse_url(const char *target);
Cluster open_cluster(const char *path);

/* Fails unless the folder holds a cluster whose creation has finished. */
Cluster open_finished_cluster(const char *path);

/* Sets libpq's environment variables, so that this process and the programs that it runs reach the
 * target. Returns, as a connection string, the few settings that have no variable. */
const char *aim_at(const char *target);

/* All that it takes to reach a URL's server, as a connection string. libpq's variables are cleared
 * then, as they are not meant for other servers. */
const char *resolve_url(const char *url);

/* Returns a copy of an argument. If it holds a password, blanks it in the process list. */
char *conceal(char *argument);

/* A connection that speaks UTF-8. */
PGconn *connect_to(const char *target);

#endif
