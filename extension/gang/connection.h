/* connection.h: one non-blocking, pipelined connection to a segment.
 *
 * Commands are queued, then sent as a batch; the first that fails skips the rest of its batch.
 * Failure: only the functions that say so raise errors. The others are safe during commit and
 *          abort. They record a failure, and do nothing on a closed connection. */
#ifndef DAMSON_CONNECTION_H
#define DAMSON_CONNECTION_H

#include "libpq-fe.h"

typedef struct {
    int segment;
    uint32 serial; /* of the server: see damson_node_serial */
    PGconn *pg;    /* NULL when closed */
    int pending_batches;
    int pending_vital;
    bool has_unsent;
    bool forwards_notices;
    PGresult *result;  /* of the last command that succeeded */
    PGresult *failure; /* of the first that did not */
    char loss[256];    /* why it is closed */
} DamsonConnection;

/* A gang's connections have this application_name, followed by the session's process id. */
#define DAMSON_GANG_NAME "damson gang of "

/* Connects to the current database. Raises errors, and serves interrupts. */
void damson_connection_open(DamsonConnection *connection, int segment);
void damson_connection_close(DamsonConnection *connection, const char *reason);

/* The results of all commands are binary. */
void damson_connection_queue_prepare(DamsonConnection *connection, const char *name,
                                     const char *command);

/* Runs a prepared statement, with one or two binary parameters. */
void damson_connection_queue_call(DamsonConnection *connection, const char *name, int count,
                                  const char *const *values, const int *lengths);

/* For a command whose failure would leave the segment's transaction in an unknown state, and so
 * closes the connection. Only other vital commands may be pending. */
void damson_connection_queue_vital(DamsonConnection *connection, const char *command);

/* Has the segment answer the commands so far, without waiting for the end of the batch. */
void damson_connection_ask_for_answers(DamsonConnection *connection);
void damson_connection_send_batch(DamsonConnection *connection);

/* A batch of one command. */
void damson_connection_send(DamsonConnection *connection, const char *command);

/* Closes an idle connection if the segment has hung up. */
void damson_connection_check(DamsonConnection *connection);

static inline bool damson_connection_is_busy(const DamsonConnection *connection)
{
    return connection->pending_batches > 0;
}

static inline bool damson_connection_failed(const DamsonConnection *connection)
{
    return connection->pg == NULL || connection->failure != NULL;
}

/* Also true of one that is busy or closed. */
static inline bool damson_connection_in_transaction(const DamsonConnection *connection)
{
    return PQtransactionStatus(connection->pg) != PQTRANS_IDLE;
}

void damson_connection_forget_failure(DamsonConnection *connection);

/* Raises the failure, or the loss of the connection. */
_Noreturn void damson_connection_raise(const DamsonConnection *connection);

/* Sleeps until a busy connection or `descriptor` (-1 for none) is ready, the latch is set or the
 * timeout (-1 for none) ends, then pumps. Raises errors, and serves interrupts. */
void damson_connections_sleep(DamsonConnection **connections, int count, int descriptor,
                              long timeout_ms);

/* Sleeps until none is busy. Raises errors, though not the segments', and serves interrupts. */
void damson_connections_wait(DamsonConnection **connections, int count);

/* Returns whether all became idle in time. Drops their notices. */
bool damson_connections_wait_quietly(DamsonConnection **connections, int count, int timeout_ms);

#endif
