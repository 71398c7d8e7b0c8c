/* source.h: a running node that is being copied. */
#ifndef CLI_BACKUP_SOURCE_H
#define CLI_BACKUP_SOURCE_H

#include <libpq-fe.h>

#include "process.h"

typedef struct {
    Node copy;
    PGconn *connection; /* its session has the slot that keeps the node's WAL */
    const char *slot;
    const PGresult *tablespaces;
    Program program;
    bool is_running;
} Source;

/* From now on the node keeps its WAL, until the connection ends. */
Source source_open(Node copy, PGconn *connection, const char *slot);

/* Each starts a program. The second goes on where the first has ended. */
void source_start_copy(Source *source);
void source_start_wal(Source *source, const char *end_lsn);

/* Returns whether the program is still running, and fails if it has failed. */
bool source_poll(Source *source);

/* Lets the node drop the WAL that has arrived. */
void source_release_wal(const Source *source);

/* Ends the connection, and makes the copy independent of where its folder lies. */
void source_close(Source *source);

#endif
