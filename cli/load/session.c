#include "load/session.h"

#include <stdlib.h>

#include "connect.h"
#include "load/report.h"

typedef struct {
    PGconn *session;
    const char *encoding;
} Conversion;

static void print_notice(void *unused, const char *message)
{
    progress_hide();
    fputs(message, stderr);
}

PGconn *session_open(const char *target)
{
    PGconn *session = connect_to(target);
    PQsetNoticeProcessor(session, print_notice, NULL);
    return session;
}

bool has_sqlstate(const PGresult *result, const char *prefix)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    return sqlstate && span_starts_with(span_of(sqlstate), prefix);
}

/* The server repeats a file's values, of any length and with any control characters. */
static void add_tidily(Buffer *into, const char *text)
{
    enum { MOST_BYTES = 400 };
    size_t at = 0;
    for (; text[at] && (at < MOST_BYTES || (text[at] & 0xc0) == 0x80); at++)
        buffer_add_byte(into, (unsigned char) text[at] < ' ' ? ' ' : text[at]);
    if (text[at])
        buffer_add(into, span_of("..."));
}

char *session_error(PGconn *session, const PGresult *result)
{
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    if (!message)
        return format("%.*s", (int) strcspn(PQerrorMessage(session), "\n"),
                      PQerrorMessage(session));
    Buffer text = {0};
    add_tidily(&text, message);
    if (detail) {
        buffer_add(&text, span_of(". "));
        add_tidily(&text, detail);
    }
    buffer_add_byte(&text, '\0');
    return text.data;
}

static PGresult *execute(PGconn *session, const char *statement, const char *parameter)
{
    return PQexecParams(session, statement, parameter != NULL, NULL, &parameter, NULL, NULL, 0);
}

static PGresult *require_success(PGconn *session, PGresult *result)
{
    if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK)
        fail_load("%s", session_error(session, result));
    return result;
}

PGresult *session_query(PGconn *session, const char *statement, const char *parameter)
{
    return require_success(session, execute(session, statement, parameter));
}

PGresult *session_try_value(PGconn *session, const char *statement, const char *parameter)
{
    PGresult *result = execute(session, statement, parameter);
    return has_sqlstate(result, "22") ? NULL : require_success(session, result);
}

void session_run(PGconn *session, const char *statement)
{
    PQclear(require_success(session, PQexec(session, statement)));
}

void session_commit(PGconn *session)
{
    PGresult *result = PQexec(session, "COMMIT");
    progress_hide();
    if (PQstatus(session) != CONNECTION_OK)
        fail("the connection was lost during the commit: %s\n"
             "All rows or none were loaded. Look at the table before you load them again.",
             session_error(session, result));
    PQclear(require_success(session, result));
}

const char *session_quote(PGconn *session, const char *identifier)
{
    return PQgetvalue(session_query(session, "SELECT pg_catalog.quote_ident($1)", identifier), 0,
                      0);
}

static bool convert(void *context, Span bytes, Buffer *utf8, Problem *problem)
{
    const Conversion *conversion = context;
    const char *values[] = {bytes.data, conversion->encoding};
    const int lengths[] = {(int) bytes.length, 0}, are_binary[] = {true, false};
    PGresult *result =
        PQexecParams(conversion->session, "SELECT pg_catalog.convert($1, $2, 'UTF8')", 2, NULL,
                     values, lengths, are_binary, true);
    bool is_refused = has_sqlstate(result, "22");
    if (is_refused) {
        char *cause = session_error(conversion->session, result);
        complain(problem, 0, "%s\nName the file's encoding with --encoding.", cause);
        free(cause);
    } else {
        require_success(conversion->session, result);
        buffer_add(utf8, (Span){PQgetvalue(result, 0, 0), (size_t) PQgetlength(result, 0, 0)});
    }
    PQclear(result);
    return !is_refused;
}

Converter converter_open(const char *target, const char *encoding)
{
    if (!encoding)
        return (Converter){0};
    Conversion *conversion = allocate(1, sizeof *conversion);
    *conversion = (Conversion){session_open(target), encoding};
    return (Converter){convert, conversion};
}

void converter_close(Converter converter)
{
    Conversion *conversion = converter.context;
    if (conversion)
        PQfinish(conversion->session);
    free(conversion);
}
