#include "load/copy.h"

#include <stdlib.h>

#include "load/report.h"

enum { MESSAGE_BYTES = 256 * 1024 };

void copy_begin(Copy *copy)
{
    PGresult *result = PQexec(copy->session, copy->statement);
    if (PQresultStatus(result) != PGRES_COPY_IN)
        fail_load("%s", session_error(copy->session, result));
    PQclear(result);
}

void copy_send(Copy *copy, Span rows)
{
    while (rows.length > 0) {
        size_t bytes = rows.length < MESSAGE_BYTES ? rows.length : MESSAGE_BYTES;
        if (PQputCopyData(copy->session, rows.data, (int) bytes) != 1)
            fail_load("%s", session_error(copy->session, NULL));
        rows = span_from(rows, bytes);
    }
}

/* The context reads: COPY sale, line 3, column amount: "x". The server may translate the words. */
static uint64_t parse_context(const Copy *copy, const PGresult *result, Span *column)
{
    const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT);
    char *opening = format("COPY %s, ", copy->table->bare_name);
    const char *next = context ? strstr(context, opening) : NULL;
    size_t opening_bytes = strlen(opening);
    free(opening);
    if (!next)
        return 0;
    next += opening_bytes;
    char *after;
    uint64_t row = strtoull(next + strcspn(next, "0123456789\n"), &after, 10);
    if (span_starts_with(span_of(after), ", column ")) {
        column->data = after + strlen(", column ");
        column->length = strcspn(column->data, ":\n");
    }
    return row;
}

/* Bad data, a constraint, a view's check, a value too large for an index, or a trigger's RAISE. */
static bool blames_a_row(const PGresult *result)
{
    return has_sqlstate(result, "22") || has_sqlstate(result, "23") || has_sqlstate(result, "44") ||
           has_sqlstate(result, "54000") || has_sqlstate(result, "P0001");
}

static void describe_failure(const Copy *copy, const PGresult *result, Problem *problem)
{
    Span column = {0};
    uint64_t row = parse_context(copy, result, &column);
    char *cause = session_error(copy->session, result);
    /* Some types call a bad value a syntax error. */
    if (!blames_a_row(result) && !(column.data && has_sqlstate(result, "42")))
        fail_load("%s", cause);
    if (column.data)
        complain(problem, row, "in column \"%s\": %s", shown(column).text, cause);
    else
        complain(problem, row, "%s", cause);
    free(cause);
}

bool copy_end(Copy *copy, Problem *problem)
{
    if (PQputCopyEnd(copy->session, NULL) != 1)
        fail_load("%s", session_error(copy->session, NULL));
    PGresult *result = PQgetResult(copy->session);
    bool succeeded = PQresultStatus(result) == PGRES_COMMAND_OK;
    if (succeeded)
        copy->loaded_rows += strtoull(PQcmdTuples(result), NULL, 10);
    else
        describe_failure(copy, result, problem);
    for (; result; result = PQgetResult(copy->session))
        PQclear(result);
    return succeeded;
}
