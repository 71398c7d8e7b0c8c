/* backup.c: "damson backup". extension/backup/README.md says why its result is consistent. */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "admin.h"
#include "backup/label.h"
#include "backup/source.h"
#include "backup/verify.h"
#include "commands.h"
#include "connect.h"
#include "start.h"
#include "util.h"

#define SESSION_SETTINGS                                                                           \
    "RESET role; SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0; "  \
    "SET search_path = pg_catalog; SET standard_conforming_strings = on; "                         \
    "SET default_transaction_isolation = 'read committed'"

enum { POINT_TRIES = 3, RELEASE_PERIOD_SECONDS = 5 };

static const char *target;
static Cluster copies;
static Label label;
static Source sources[1 + MAX_SEGMENTS]; /* the coordinator first */

static const char *random_name(void)
{
    return format("damson_backup_%s", generate_id());
}

static PGconn *prepare_session(PGconn *connection)
{
    admin_check(connection, PQexec(connection, SESSION_SETTINGS));
    return connection;
}

/* The variables that describe the coordinator must not fill the gaps of a segment's string. */
static void forget_coordinator(void)
{
    for (const PQconninfoOption *option = PQconndefaults(); option && option->keyword; option++)
        if (option->envvar && strcmp(option->keyword, "passfile") != 0)
            unsetenv(option->envvar);
}

static PGconn *connect_to_segment(PGconn *coordinator, const char *conninfo, int id)
{
    PGconn *connection =
        PQconnectdbParams(WORDS("connect_timeout", "dbname", "dbname", "application_name"),
                          WORDS("30", conninfo, PQdb(coordinator), "damson"), 1);
    const char *cause = PQerrorMessage(connection);
    if (PQstatus(connection) != CONNECTION_OK)
        fail("could not connect to segment %d: %.*s\n"
             "A backup reaches each segment as the coordinator does, and needs all of them up.",
             id, (int) strcspn(cause, "\n"), cause);
    return prepare_session(connection);
}

static void open_sources(PGconn *coordinator)
{
    const char *slot = random_name();
    admin_run(coordinator, "SELECT damson._segment_conninfo(-1)", NULL); /* needs a superuser */
    const PGresult *segments = admin_run(
        coordinator,
        "SELECT damson._segment_conninfo(segment_id) FROM damson.segments ORDER BY segment_id",
        NULL);
    copies.segment_count = label.segment_count = PQntuples(segments);
    sources[0] = source_open(cluster_node(&copies, COORDINATOR_ID),
                             prepare_session(connect_to(target)), slot);
    forget_coordinator();
    for (int id = 0; id < copies.segment_count; id++)
        sources[1 + id] =
            source_open(cluster_node(&copies, id),
                        connect_to_segment(coordinator, PQgetvalue(segments, id, 0), id), slot);
}

static void await_sources(void)
{
    double released_at = now_seconds();
    for (bool is_running = true; is_running; pause_briefly()) {
        bool releases = now_seconds() - released_at > RELEASE_PERIOD_SECONDS;
        is_running = false;
        for (int at = 0; at <= copies.segment_count; at++) {
            is_running |= source_poll(&sources[at]);
            if (releases)
                source_release_wal(&sources[at]);
        }
        if (releases)
            released_at = now_seconds();
    }
}

/* An error drops its session's temporary slots, so this session has none. */
static const PGresult *create_point(PGconn *coordinator)
{
    for (int tries = 1;; tries++) {
        label.point = random_name();
        PGresult *nodes =
            PQexecParams(coordinator,
                         "SELECT lsn, to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD "
                         "HH24:MI:SS UTC') "
                         "FROM damson.create_restore_point($1) ORDER BY segment_id NULLS FIRST",
                         1, NULL, WORDS(label.point), NULL, NULL, 0);
        if (PQresultStatus(nodes) == PGRES_TUPLES_OK || tries == POINT_TRIES)
            return admin_check(coordinator, nodes);
    }
}

static void verify_node(const Node *copy)
{
    verify_copy(copy, label.point);
}

static void sync_backup(void)
{
    int folder = open(copies.folder, O_RDONLY | O_CLOEXEC);
    if (folder < 0 || syncfs(folder) != 0)
        fail("could not sync \"%s\": %s", copies.folder, strerror(errno));
    close(folder);
}

static void take_backup(void)
{
    label_write_unfinished(copies.folder);
    PGconn *coordinator = prepare_session(connect_to(target));
    open_sources(coordinator);
    for (int at = 0; at <= copies.segment_count; at++)
        source_start_copy(&sources[at]);
    await_sources();

    const PGresult *point = create_point(coordinator);
    PQfinish(coordinator);
    if (PQntuples(point) != 1 + copies.segment_count)
        fail("the number of segments has changed during the backup\nRun the backup again.");
    label.time = PQgetvalue(point, 0, 1);
    for (int at = 0; at <= copies.segment_count; at++)
        source_start_wal(&sources[at], PQgetvalue(point, at, 0));
    await_sources();
    for (int at = 0; at <= copies.segment_count; at++)
        source_close(&sources[at]);

    if (!for_each_node(&copies, COORDINATOR_ID, copies.segment_count, verify_node))
        exit(EXIT_FAILURE);
    sync_backup();
    label_write(copies.folder, &label);
}

/* A copy inside a data directory would copy itself. */
static void refuse_data_dir(const char *folder)
{
    for (const char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/'))
        if (path_exists(format("%.*s/global/pg_control", (int) (slash - folder), folder)))
            fail("\"%s\" lies in a data directory", folder);
}

void command_backup(const Options *options)
{
    target = options->folder;
    copies.folder = start_make_folder(options->second_folder);
    cluster_lock(copies.folder);
    if (!cluster_folder_is_unused(copies.folder))
        fail("\"%s\" is not empty\nName a new or empty folder for the backup.", copies.folder);
    refuse_data_dir(copies.folder);
    if (chmod(copies.folder, 0700) != 0)
        fail("could not make \"%s\" private: %s", copies.folder, strerror(errno));
    if (!run_as_group(take_backup)) {
        empty_folder(copies.folder);
        exit(EXIT_FAILURE);
    }
    Label taken = label_read(copies.folder);
    printf("Backed up the cluster as of %s, with %d segment%s.\n", taken.time, taken.segment_count,
           taken.segment_count == 1 ? "" : "s");
}
