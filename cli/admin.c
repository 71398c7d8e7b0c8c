#include "admin.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "process.h"
#include "util.h"

#define LOCK_NOT_AVAILABLE "55P03"
#define DEADLOCK_DETECTED "40P01"
#define TURN "1684106611, 1869479936" /* an advisory lock: "dams", "on" */

enum { RETRY_US = 250000, SILENT_TRIES = 4 };

static PGconn *start_session(const Node *node, const char *database)
{
    /* libpq expands only the first dbname, so a database's name is never read as options. */
    const char *const *keywords =
        WORDS("dbname", "dbname", "options", "client_encoding", "application_name");
    const char *const *values =
        WORDS(node_conninfo(node), database,
              format(ADMIN_OPTIONS " -c search_path=pg_catalog -c jit=off"), "SQL_ASCII", "damson");
    return PQconnectdbParams(keywords, values, 1);
}

PGconn *admin_connect(const Node *node, const char *database)
{
    PGconn *connection = start_session(node, database);
    const char *cause = PQerrorMessage(connection);
    if (PQstatus(connection) != CONNECTION_OK)
        fail("could not connect to %s: %.*s%s", node->name, (int) strcspn(cause, "\n"), cause,
             node->cluster->conninfos ? "" : "\nIf it is down, \"damson start\" starts it.");
    return connection;
}

PGconn *admin_enter(const Node *node, const char *database)
{
    PGconn *connection = start_session(node, database);
    if (PQstatus(connection) == CONNECTION_OK) {
        /* Such a database would raise an error for a name that is not UTF-8. */
        if (strcmp(PQparameterStatus(connection, "server_encoding"), "SQL_ASCII") != 0)
            PQsetClientEncoding(connection, "UTF8");
        return connection;
    }
    PQfinish(connection);
    connection = admin_connect(node, "postgres");
    bool exists = PQntuples(
        admin_run(connection, "SELECT FROM pg_database WHERE datname = $1 AND datconnlimit <> -2",
                  WORDS(database)));
    PQfinish(connection);
    return exists ? admin_connect(node, database) : NULL;
}

PGresult *admin_check(PGconn *connection, PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK)
        return result;
    const char *cause = PQerrorMessage(connection);
    fail("in database \"%s\": %.*s", PQdb(connection), (int) strlen(cause) - (cause[0] != '\0'),
         cause);
}

static PGresult *execute(PGconn *connection, const char *sql, const char *const *values)
{
    int count = 0;
    while (values && values[count])
        count++;
    return PQexecParams(connection, sql, count, NULL, values, NULL, NULL, 0);
}

PGresult *admin_run(PGconn *connection, const char *sql, const char *const *values)
{
    return admin_check(connection, execute(connection, sql, values));
}

/* A limit of -2 marks a database whose DROP was interrupted. */
const PGresult *admin_databases(PGconn *coordinator)
{
    const PGresult *databases = admin_run(coordinator,
                                          "SELECT datname, datallowconn FROM pg_database "
                                          "WHERE datname <> 'template0' AND datconnlimit <> -2",
                                          NULL);
    for (int row = 0; row < PQntuples(databases); row++)
        if (PQgetvalue(databases, row, 1)[0] == 'f')
            fail("database \"%s\" does not accept connections\n"
                 "Allow them meanwhile, with ALTER DATABASE ... ALLOW_CONNECTIONS true.",
                 PQgetvalue(databases, row, 0));
    return databases;
}

PGresult *admin_try(PGconn *connection, const char *sql, const char *const *values)
{
    PQclear(admin_run(connection, "SET LOCAL lock_timeout = '200ms'", NULL));
    PGresult *result = execute(connection, sql, values);
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (!state || (strcmp(state, LOCK_NOT_AVAILABLE) != 0 && strcmp(state, DEADLOCK_DETECTED) != 0))
        return admin_check(connection, result);
    PQclear(result);
    PQclear(admin_run(connection, "ROLLBACK", NULL));
    return NULL;
}

const char *admin_identity(PGconn *connection)
{
    const char *identity = PQparameterStatus(connection, "damson._node");
    return identity ? identity : "";
}

void admin_take_turn(PGconn *coordinator)
{
    while (!PQntuples(admin_run(coordinator, "SELECT WHERE pg_try_advisory_lock(" TURN ")", NULL)))
        admin_wait_for("another \"damson expand\" or \"damson shrink\"");
    admin_databases(coordinator);
    admin_run(coordinator, "CREATE EXTENSION IF NOT EXISTS damson", NULL);
}

/* The session of a command that was killed may still be adding a segment. The hold waits for it. */
int admin_count_segments(PGconn *coordinator)
{
    admin_hold_catalog(coordinator);
    int count = PQntuples(admin_run(coordinator, "SELECT FROM damson.segments", NULL));
    admin_run(coordinator, "COMMIT", NULL);
    return count;
}

void admin_hold_catalog(PGconn *coordinator)
{
    for (;; admin_wait_for("transactions that have changed the catalog")) {
        PQclear(admin_run(coordinator, "BEGIN", NULL));
        if (admin_try(coordinator, "SELECT damson._hold_catalog()", NULL))
            return;
    }
}

void admin_wait_for(const char *what)
{
    static const char *last = "";
    static int tries;
    tries = strcmp(what, last) == 0 ? tries + 1 : 0;
    last = what;
    if (tries == SILENT_TRIES)
        printf("Waiting for %s.\n", what);
    usleep(RETRY_US);
}
