/* admin.h: the superuser's SQL for commands that change a cluster. A failure ends the process, and
 * results are never freed. */
#ifndef CLI_ADMIN_H
#define CLI_ADMIN_H

#include <libpq-fe.h>

#include "cluster.h"

#if PG_MAJOR >= 17
#define NO_TRANSACTION_TIMEOUT "-c transaction_timeout=0 "
#else
#define NO_TRANSACTION_TIMEOUT ""
#endif

/* Overrides whatever a role or a database may have set. A parameter may hold a password. */
#define ADMIN_OPTIONS                                                                              \
    NO_TRANSACTION_TIMEOUT                                                                         \
    "-c statement_timeout=0 -c lock_timeout=0 -c idle_in_transaction_session_timeout=0 "           \
    "-c idle_session_timeout=0 -c default_transaction_read_only=off -c role=none "                 \
    "-c default_transaction_isolation=read\\ committed -c client_min_messages=warning "            \
    "-c log_parameter_max_length=0 -c log_parameter_max_length_on_error=0 "                        \
    "-c tcp_keepalives_idle=10 -c tcp_keepalives_interval=2"

/* Text passes unconverted, so that a name can be sent back as it came. */
PGconn *admin_connect(const Node *node, const char *database);

/* For names to print, in UTF-8. NULL if the database has been dropped since it was listed. */
PGconn *admin_enter(const Node *node, const char *database);

/* `values` ends with NULL, as WORDS makes it, or is NULL. */
PGresult *admin_run(PGconn *connection, const char *sql, const char *const *values);

/* Fails, with the server's words, unless the result is a success. */
PGresult *admin_check(PGconn *connection, PGresult *result);

/* The names of the databases, other than template0. Fails if one accepts no connections. */
const PGresult *admin_databases(PGconn *coordinator);

/* Runs a statement in the open transaction, and returns NULL if it would have waited long for a
 * lock. The transaction is then rolled back. */
PGresult *admin_try(PGconn *connection, const char *sql, const char *const *values);

/* What the server says of itself: its version, cluster, number and id. Empty without Damson. */
const char *admin_identity(PGconn *connection);

/* Waits for any other command that changes the cluster, and keeps them out while connected. */
void admin_take_turn(PGconn *coordinator);

int admin_count_segments(PGconn *coordinator);

/* Begins a transaction during which no catalog changes. */
void admin_hold_catalog(PGconn *coordinator);

/* Sleeps before another try. Says what it waits for when that has taken a while. */
void admin_wait_for(const char *what);

#endif
