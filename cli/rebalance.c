#include "rebalance.h"

#include <poll.h>
#include <stdio.h>

#include "admin.h"
#include "process.h"
#include "util.h"

/* A rewrite keeps its copy in a schema that goes with the table. */
#define IS_SHADOW                                                                                  \
    "EXISTS (SELECT FROM pg_depend WHERE (classid, objid, refclassid, deptype) = "                 \
    "        ('pg_namespace'::regclass, relnamespace, c.tableoid, 'a'))"

/* An interrupted command has left its job running, perhaps towards another number. */
#define IS_MOVING                                                                                  \
    "EXISTS (SELECT FROM damson._jobs "                                                            \
    "        WHERE NOT has_ended AND relid = c.oid AND strpos(query, '_segment_count') > 0)"

enum { PROGRESS_PERIOD_MS = 5000 };

typedef struct {
    Node coordinator;
    const char *count; /* of segments, as text */
    int started;
    int total;
} Run;

/* It reads the labels, and so waits for no table's lock. A replicated table is best on all the
 * segments of its join partners: it is the first to grow and the last to shrink. */
static const PGresult *tables_to_move(PGconn *connection, const char *count, const char *only)
{
    if (!PQntuples(
            admin_run(connection, "SELECT FROM pg_extension WHERE extname = 'damson'", NULL)))
        return NULL;
    return admin_run(
        connection,
        "SELECT c.oid, c.oid::regclass "
        "FROM pg_class c JOIN pg_seclabel ON (classoid, objoid) = (c.tableoid, c.oid), "
        "     coalesce(substring(label, ',segments=([0-9]+)}$')::integer, 0) AS present "
        "WHERE provider = 'damson' AND relkind IN ('r', 'm') AND relpersistence <> 't' "
        "  AND $2::oid IN (0, c.oid) AND NOT " IS_SHADOW " AND (present <> $1 OR " IS_MOVING ") "
        "ORDER BY starts_with(label, '{version=1,distribution=replicated') = (present > $1), 1",
        WORDS(count, only));
}

static int count_tables_left(const Cluster *cluster, PGconn *coordinator, int segment_count)
{
    Node node = cluster_node(cluster, COORDINATOR_ID);
    const PGresult *databases = admin_databases(coordinator);
    int left = 0;
    for (int at = 0; at < PQntuples(databases); at++) {
        PGconn *connection = admin_enter(&node, PQgetvalue(databases, at, 0));
        if (connection)
            left += PQntuples(tables_to_move(connection, format("%d", segment_count), "0"));
        PQfinish(connection);
    }
    return left;
}

static void print_progress(const Run *run, const char *database, const char *table)
{
    PGconn *connection = admin_enter(&run->coordinator, database);
    if (!connection)
        return;
    const PGresult *job = admin_run(
        connection,
        "SELECT format('job %s is %s: %s of about %s rows', id, v.state, v.rows_done, "
        "              v.rows_expected) || coalesce('; last error: ' || v.last_error, '') "
        "FROM damson._jobs JOIN damson.ddl_jobs v USING (id) "
        "WHERE NOT has_ended AND relid = $1 ORDER BY id",
        WORDS(table));
    if (PQntuples(job) > 0)
        printf("    %s\n", PQgetvalue(job, 0, 0));
    PQfinish(connection);
}

/* The table may have been dropped, or moved by the job of a command that was interrupted. */
static void move_table(const Run *run, PGconn *connection, const char *table)
{
    PQsendQueryParams(connection, "CALL damson._move($1::oid::regclass, $2)", 2, NULL,
                      WORDS(table, run->count), NULL, NULL, 0);
    while (PQconsumeInput(connection) && PQisBusy(connection))
        if (poll(&(struct pollfd){PQsocket(connection), POLLIN, 0}, 1, PROGRESS_PERIOD_MS) == 0)
            print_progress(run, PQdb(connection), table);
    PGresult *outcome = PQgetResult(connection);
    while (PQstatus(connection) == CONNECTION_OK && PQgetResult(connection))
        continue;
    if (PQresultStatus(outcome) == PGRES_COMMAND_OK)
        return;
    if (PQstatus(connection) != CONNECTION_OK)
        fail("lost the connection to the coordinator\nStart it, and run this again.");
    if (PQntuples(tables_to_move(connection, run->count, table)) > 0)
        fail("the table was not moved: %sThe cluster works as it is. To go on, run this again.",
             PQresultErrorMessage(outcome));
}

static void move_database(Run *run, const char *database)
{
    PGconn *connection = admin_enter(&run->coordinator, database);
    const PGresult *tables = connection ? tables_to_move(connection, run->count, "0") : NULL;
    for (int row = 0; row < PQntuples(tables); row++) {
        if (++run->started > run->total)
            run->total = run->started;
        printf("[%d/%d] Moving %s in database %s\n", run->started, run->total,
               PQgetvalue(tables, row, 1), database);
        move_table(run, connection, PQgetvalue(tables, row, 0));
    }
    PQfinish(connection);
}

/* A database may be copied from one whose turn has not come yet. */
void rebalance(const Cluster *cluster, PGconn *coordinator, int segment_count)
{
    Run run = {.coordinator = cluster_node(cluster, COORDINATOR_ID),
               .count = format("%d", segment_count)};
    admin_hold_catalog(coordinator);
    admin_run(coordinator, "SELECT damson._place_new_tables($1)", WORDS(run.count));
    admin_run(coordinator, "COMMIT", NULL);
    for (int left; (left = count_tables_left(cluster, coordinator, segment_count)) > 0;) {
        const PGresult *databases = admin_databases(coordinator);
        run.total = run.started + left;
        for (int at = 0; at < PQntuples(databases); at++)
            move_database(&run, PQgetvalue(databases, at, 0));
    }
}

/* Returns false if it has to be tried again. */
static bool remove_segment(const Cluster *cluster, PGconn *coordinator, int last)
{
    admin_hold_catalog(coordinator);
    if (count_tables_left(cluster, coordinator, last) > 0) {
        admin_run(coordinator, "COMMIT", NULL);
        return false;
    }
    const PGresult *removed =
        admin_try(coordinator, "SELECT damson._remove_segment($1)", WORDS(format("%d", last)));
    if (removed)
        admin_run(coordinator, "COMMIT", NULL);
    return removed && PQgetvalue(removed, 0, 0)[0] == 't';
}

void rebalance_and_remove(const Cluster *cluster, PGconn *coordinator)
{
    int last = cluster->segment_count - 1;
    printf("Draining segment %d.\n", last);
    for (;; admin_wait_for(format("transactions that use segment %d", last))) {
        rebalance(cluster, coordinator, last);
        if (remove_segment(cluster, coordinator, last))
            return;
    }
}
