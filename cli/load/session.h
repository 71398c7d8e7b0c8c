/* session.h: a load's statements, and the conversion of encodings by the server. */
#ifndef LOAD_SESSION_H
#define LOAD_SESSION_H

#include <libpq-fe.h>

#include "load/reader/text.h"

PGconn *session_open(const char *target);

/* The statement has one parameter, or none if that is NULL. The first fails the load on an error;
 * the second returns NULL if the server refuses the value. */
PGresult *session_query(PGconn *session, const char *statement, const char *parameter);
PGresult *session_try_value(PGconn *session, const char *statement, const char *parameter);

void session_run(PGconn *session, const char *statement);
void session_commit(PGconn *session);

/* The server's message and detail on one line, or else libpq's. The caller may free it. */
char *session_error(PGconn *session, const PGresult *result);

bool has_sqlstate(const PGresult *result, const char *prefix);

const char *session_quote(PGconn *session, const char *identifier);

/* It has a connection of its own, since the load's is busy with COPY. */
Converter converter_open(const char *target, const char *encoding);
void converter_close(Converter converter);

#endif
