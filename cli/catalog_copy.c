/* catalog_copy.c: pg_dump makes the copy. extension/growth/README.md says what a segment adds. */
#include "catalog_copy.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "admin.h"
#include "process.h"
#include "util.h"

/* Relative to the cluster's folder, where the programs run. */
#define DUMPS "dumps"
#define ROLES_DUMP (DUMPS "/roles")

/* Below deadlock_timeout, so that in a deadlock with a client it is the dump that gives way. */
#define LOCK_WAIT "--lock-wait-timeout=800"

#define CATALOG_QUERY                                                                              \
    "SELECT object, damson._gist(definition) FROM damson._catalog() "                              \
    "ORDER BY object COLLATE \"C\""

enum { DUMP_TRIES = 10 };

typedef struct {
    const char *name;
    const char *dump;
    const char *layouts;
    const PGresult *extension_owners;
    const PGresult *catalog;
} Database;

/* What the processes that fill the segments inherit. */
static Database *databases;
static int database_count;

static PGconn *enter_with_extension(const Node *coordinator, const char *database)
{
    PGconn *connection = admin_enter(coordinator, database);
    if (connection)
        admin_run(connection, "CREATE EXTENSION IF NOT EXISTS damson", NULL);
    return connection;
}

/* The first column of the query's rows in all databases, each on a line of its own. */
static const char *list_everywhere(const Cluster *cluster, PGconn *coordinator, const char *sql)
{
    Node node = cluster_node(cluster, COORDINATOR_ID);
    const PGresult *names = admin_databases(coordinator);
    const char *lines = "";
    for (int at = 0; at < PQntuples(names); at++) {
        PGconn *connection = enter_with_extension(&node, PQgetvalue(names, at, 0));
        const PGresult *rows = connection ? admin_run(connection, sql, NULL) : NULL;
        for (int row = 0; row < PQntuples(rows); row++)
            lines = format("%s\n  %s in database \"%s\"", lines, PQgetvalue(rows, row, 0),
                           PQgetvalue(names, at, 0));
        PQfinish(connection);
    }
    return lines;
}

void catalog_require_fit(const Cluster *cluster, PGconn *coordinator)
{
    const char *misfits = list_everywhere(cluster, coordinator, "SELECT damson._misfits()");
    if (misfits[0])
        fail("a cluster with segments cannot have these:%s\nDrop them, and expand again.", misfits);
}

void catalog_discard_dumps(const Cluster *cluster)
{
    remove_tree(format("%s/" DUMPS, cluster->folder));
}

static bool is_left_to_variable(const PQconninfoOption *option)
{
    for (const char *const *name = WORDS("password", "dbname", "options", "client_encoding"); *name;
         name++)
        if (strcmp(option->keyword, *name) == 0)
            return true;
    return false;
}

/* A service file and variables keep secrets out of the process list. Unlike an argument, a variable
 * is never read as a connection string. */
static void aim_programs(const Node *node, const char *database, const char *options)
{
    const char *path = format("%s/" DUMPS "/%s", node->cluster->folder, node->name);
    const char *service = "[node]\n";
    for (const PQconninfoOption *option = PQconninfoParse(node_conninfo(node), NULL);
         option && option->keyword; option++) {
        if (option->val && option->val[0] && !is_left_to_variable(option))
            service = format("%s%s=%s\n", service, option->keyword, option->val);
        if (option->val && strcmp(option->keyword, "password") == 0)
            setenv("PGPASSWORD", option->val, 1);
    }
    replace_file(path, service);
    setenv("PGSERVICEFILE", path, 1);
    setenv("PGSERVICE", "node", 1);
    setenv("PGDATABASE", database, 1);
    setenv("PGOPTIONS", format(ADMIN_OPTIONS " %s", options), 1);
}

static void forget_aim(void)
{
    for (const char *const *name =
             WORDS("PGSERVICEFILE", "PGSERVICE", "PGPASSWORD", "PGDATABASE", "PGOPTIONS");
         *name; name++)
        unsetenv(*name);
}

/* Its catalog is NULL if a table was locked. */
static Database describe_database(const Node *coordinator, const char *name, int number)
{
    PGconn *connection = admin_connect(coordinator, name);
    Database database = {
        .name = name,
        .dump = format(DUMPS "/%d", number),
        .layouts = PQgetvalue(admin_run(connection, "SELECT damson._layouts()", NULL), 0, 0),
        .extension_owners = admin_run(connection,
                                      "SELECT extname, pg_get_userbyid(extowner) FROM pg_extension "
                                      "WHERE extowner <> 10",
                                      NULL)};
    admin_run(connection, "BEGIN", NULL);
    database.catalog = admin_try(connection, CATALOG_QUERY, NULL);
    PQfinish(connection);
    return database;
}

/* Never waits long for a table, whose holder may be waiting for the catalog. */
static bool dump_all(const Node *log_owner, PGconn *connection, bool is_last_try)
{
    Node coordinator = cluster_node(log_owner->cluster, COORDINATOR_ID);
    const PGresult *names = admin_databases(connection);
    database_count = PQntuples(names);
    free(databases);
    databases = calloc(database_count, sizeof *databases);
    if (!databases)
        fail("out of memory");
    for (int at = 0; at < database_count; at++) {
        databases[at] = describe_database(&coordinator, PQgetvalue(names, at, 0), at);
        if (!databases[at].catalog)
            return false;
        aim_programs(&coordinator, databases[at].name, "");
        Program dump =
            program_start(log_owner, "dump the catalog for",
                          WORDS("pg_dump", "--schema-only", "--create", "--format=c", "--no-sync",
                                "--no-publications", "--no-subscriptions", "--no-tablespaces",
                                LOCK_WAIT, "--file", databases[at].dump));
        if (is_last_try)
            program_await(&dump);
        else if (!program_succeeds(&dump))
            return false;
    }
    run_for_node(log_owner, "dump the roles for",
                 WORDS("pg_dumpall", "--roles-only", "--no-sync", "--file", ROLES_DUMP));
    return true;
}

static bool is_any_table_locked(PGconn *coordinator)
{
    return PQntuples(admin_run(coordinator,
                               "SELECT FROM pg_locks WHERE locktype = 'relation' "
                               "AND mode = 'AccessExclusiveLock' LIMIT 1",
                               NULL));
}

/* The statements that make the roles have their passwords' hashes. */
static void aim_to_restore(const Node *segment)
{
    aim_programs(segment, "postgres",
                 "-c damson.gang_connection=on -c damson._receives_catalog=on "
                 "-c synchronous_commit=off -c log_statement=none -c log_min_error_statement=panic "
                 "-c log_min_duration_statement=-1 -c log_min_duration_sample=-1 "
                 "-c log_transaction_sample_rate=0");
}

/* A dump does not say who owns an extension. */
static void restore_extension_owners(PGconn *connection, const PGresult *owners)
{
    for (int row = 0; row < PQntuples(owners); row++)
        admin_run(connection,
                  "WITH owned AS (UPDATE pg_extension SET extowner = quote_ident($2)::regrole "
                  "               WHERE extname = $1 RETURNING tableoid, oid, extowner) "
                  "INSERT INTO pg_shdepend "
                  "SELECT d.oid, e.tableoid, e.oid, 0, 'pg_authid'::regclass, extowner, 'o' "
                  "FROM owned e, pg_database d WHERE datname = current_database()",
                  WORDS(PQgetvalue(owners, row, 0), PQgetvalue(owners, row, 1)));
}

/* A missing object or a column with another number would make queries fail or err. */
static void compare(const Node *segment, const Database *database, const PGresult *copy)
{
    const PGresult *original = database->catalog;
    int at = 0;
    for (int row = 0; row < PQntuples(original); row++) {
        const char *object = PQgetvalue(original, row, 0);
        while (at < PQntuples(copy) && strcmp(PQgetvalue(copy, at, 0), object) < 0)
            at++;
        bool is_missing = at == PQntuples(copy) || strcmp(PQgetvalue(copy, at, 0), object) != 0;
        if (!is_missing && strcmp(PQgetvalue(copy, at, 1), PQgetvalue(original, row, 1)) == 0)
            continue;
        if (!is_missing && strncmp(object, "version of ", strlen("version of ")) == 0)
            fail("in database \"%s\", the %s is \"%s\" on %s, and \"%s\" on the coordinator\n"
                 "They might sort text differently. Use the same operating system on all nodes.",
                 database->name, object, PQgetvalue(copy, at, 1), segment->name,
                 PQgetvalue(original, row, 1));
        if (is_missing || strstr(object, " column "))
            fail("pg_dump cannot give %s the same %s in database \"%s\"\n"
                 "Create it anew or drop it, and expand again.",
                 segment->name, object, database->name);
        fprintf(stderr, "damson: warning: %s has another definition of %s in database \"%s\"\n",
                segment->name, object, database->name);
    }
}

/* A setting of the role outlasts pg_restore's change of database. */
static void restore_database(const Node *segment, const Database *database)
{
    const char *door = strcmp(database->name, "postgres") == 0 ? "template1" : "postgres";
    PGconn *connection = admin_connect(segment, door);
    admin_run(connection,
              format("ALTER ROLE CURRENT_USER SET damson._layouts = %s",
                     PQescapeLiteral(connection, database->layouts, strlen(database->layouts))),
              NULL);
    PQfinish(connection);
    run_for_node(segment, "copy the catalog to",
                 WORDS("pg_restore", "--create", "--clean", "--if-exists", "--exit-on-error",
                       "--no-tablespaces", "--dbname", door, database->dump));

    connection = admin_connect(segment, database->name);
    admin_run(connection, "ALTER ROLE CURRENT_USER RESET damson._layouts", NULL);
    restore_extension_owners(connection, database->extension_owners);
    compare(segment, database, admin_run(connection, CATALOG_QUERY, NULL));
    PQfinish(connection);
}

/* Each RESET is flushed, and with it all that came before. */
static void restore_all(const Node *segment)
{
    aim_to_restore(segment);
    run_for_node(
        segment, "copy the roles to",
        WORDS("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file", ROLES_DUMP));
    for (int at = 0; at < database_count; at++)
        restore_database(segment, &databases[at]);
}

/* What a job has half made is not in a dump. */
static void hold_between_jobs(const Cluster *cluster, PGconn *coordinator)
{
    for (;;) {
        admin_hold_catalog(coordinator);
        const char *jobs = list_everywhere(
            cluster, coordinator,
            "SELECT 'job ' || id FROM damson._jobs WHERE NOT has_ended AND phase > 0");
        if (!jobs[0])
            return;
        admin_run(coordinator, "ROLLBACK", NULL);
        admin_wait_for(format("schema changes to end:%s", jobs));
    }
}

void catalog_copy(const Cluster *grown, int first_new, PGconn *coordinator)
{
    Node first = cluster_node(grown, first_new);
    if (mkdir(format("%s/" DUMPS, grown->folder), 0700) != 0)
        fail("could not create \"%s/" DUMPS "\": %s", grown->folder, strerror(errno));
    for (int failures = 0;;) {
        hold_between_jobs(grown, coordinator);
        if (first_new == 0)
            catalog_require_fit(grown, coordinator);
        if (dump_all(&first, coordinator, failures >= DUMP_TRIES))
            break;
        failures += !is_any_table_locked(coordinator);
        admin_run(coordinator, "ROLLBACK", NULL);
        admin_wait_for("tables that are locked against readers");
    }
    forget_aim();
    if (!for_each_node(grown, first_new, grown->segment_count, restore_all))
        exit(EXIT_FAILURE);
    catalog_discard_dumps(grown);
}
