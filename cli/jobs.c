/* jobs.c: "damson jobs" lists the schema changes of every database: all that have not ended, and
 * the last few that have. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "connect.h"
#include "util.h"

static const char *const headings[] = {"DATABASE",     "ID",       "TABLE", "STATE",
                                       "SCHEMA STATE", "PROGRESS", "TIME",  "STATEMENT"};
enum { COLUMN_COUNT = sizeof headings / sizeof *headings, ERROR_COLUMN = COLUMN_COUNT };

static const char databases_query[] =
    "SELECT datname FROM pg_catalog.pg_database WHERE datallowconn AND datconnlimit <> -2 "
    "AND pg_catalog.has_database_privilege(oid, 'CONNECT') ORDER BY 1";

/* Names and statements are users' text, so no control character of theirs reaches a terminal. */
#define PLAIN(text) "regexp_replace(" text ", '[[:space:][:cntrl:]]+', ' ', 'g')"
/* clang-format off */
static const char jobs_query[] =
    "SET search_path = pg_catalog; SELECT "
    PLAIN("current_database()") ", id, "
    PLAIN("format('%I.%I', table_schema, table_name)") ", "
    "state || CASE WHEN state = 'queued' AND depends_on IS NOT NULL "
    "              THEN ' after ' || depends_on ELSE '' END, "
    "schema_state, "
    "CASE WHEN rows_expected > 0 "
    "     THEN format('%s%% of %s rows', least(100, 100 * rows_done / rows_expected), rows_expected) "
    "     ELSE '-' END, "
    "coalesce(date_trunc('second', coalesce(ended_at, now()) - started_at)::text, '-'), "
    "left(btrim(" PLAIN("query") "), 100), "
    "CASE WHEN state <> 'done' THEN " PLAIN("last_error") " END "
    "FROM damson.ddl_jobs WHERE ended_at IS NULL OR id IN ("
    "  SELECT id FROM damson.ddl_jobs WHERE ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT 10) "
    "ORDER BY id";
/* clang-format on */

static PGresult *ask(PGconn *connection, const char *query)
{
    PGresult *result = PQexec(connection, query);
    if (PQresultStatus(result) == PGRES_TUPLES_OK)
        return result;
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (state == NULL || strcmp(state, "42P01") != 0) /* the database lacks the extension */
        fail("could not list the jobs: %s", PQerrorMessage(connection));
    PQclear(result);
    return NULL;
}

static PGresult *list_jobs(PGconn *first, const char *database)
{
    const char *keys[64] = {0};
    const char *values[64] = {0};
    PQconninfoOption *options = PQconninfo(first);
    size_t count = 0;
    for (const PQconninfoOption *option = options; option && option->keyword; option++) {
        if (option->val && count + 1 < sizeof keys / sizeof *keys) {
            keys[count] = option->keyword;
            values[count++] = strcmp(option->keyword, "dbname") == 0 ? database : option->val;
        }
    }
    PGconn *connection = PQconnectdbParams(keys, values, false);
    PQconninfoFree(options);
    PGresult *jobs = NULL;
    if (PQstatus(connection) == CONNECTION_OK)
        jobs = ask(connection, jobs_query);
    else
        fprintf(stderr, "damson: skipped database \"%s\": %s", database,
                PQerrorMessage(connection));
    PQfinish(connection);
    return jobs;
}

static void widen(int *widths, const PGresult *jobs)
{
    for (int row = 0; row < PQntuples(jobs); row++)
        for (int column = 0; column < COLUMN_COUNT; column++)
            if (PQgetlength(jobs, row, column) > widths[column])
                widths[column] = PQgetlength(jobs, row, column);
}

static void print_cell(const int *widths, int column, const char *text)
{
    if (column == COLUMN_COUNT - 1)
        printf("%s\n", text);
    else
        printf("%-*s  ", widths[column], text);
}

static void print_jobs(const int *widths, const PGresult *jobs)
{
    for (int row = 0; row < PQntuples(jobs); row++) {
        for (int column = 0; column < COLUMN_COUNT; column++)
            print_cell(widths, column, PQgetvalue(jobs, row, column));
        if (!PQgetisnull(jobs, row, ERROR_COLUMN))
            printf("    last error: %s\n", PQgetvalue(jobs, row, ERROR_COLUMN));
    }
}

void command_jobs(const Options *options)
{
    PGconn *first = connect_to(options->folder);
    PGresult *databases = ask(first, databases_query);
    int count = PQntuples(databases);
    PGresult **jobs = calloc((size_t) count + 1, sizeof(PGresult *));
    if (!jobs)
        fail("out of memory");
    int widths[COLUMN_COUNT];
    for (int column = 0; column < COLUMN_COUNT; column++)
        widths[column] = (int) strlen(headings[column]);
    for (int at = 0; at < count; at++) {
        jobs[at] = list_jobs(first, PQgetvalue(databases, at, 0));
        widen(widths, jobs[at]);
    }
    for (int column = 0; column < COLUMN_COUNT; column++)
        print_cell(widths, column, headings[column]);
    for (int at = 0; at < count; at++) {
        print_jobs(widths, jobs[at]);
        PQclear(jobs[at]);
    }
    free((void *) jobs);
    PQclear(databases);
    PQfinish(first);
}
