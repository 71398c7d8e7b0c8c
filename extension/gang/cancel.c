/* cancel.c: PQcancel blocks for as long as a server hangs, so each call gets a thread of its own,
 * which the backend can abandon. The thread calls only libpq. */
#include "postgres.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "utils/timestamp.h"

#include "catalog/node.h"
#include "gang/cancel.h"

#define PATIENCE_MS 1500
#define ROUND_MS 50

/* Shared by the backend and the thread; the last of the two frees it. */
typedef struct {
    PGcancel *key;
    atomic_int users;
} Cancel;

static void release(Cancel *cancel)
{
    if (atomic_fetch_sub(&cancel->users, 1) == 1) {
        PQfreeCancel(cancel->key);
        free(cancel);
    }
}

static void *deliver(void *argument)
{
    Cancel *cancel = argument;
    char error[256];
    PQcancel(cancel->key, error, sizeof error);
    release(cancel);
    return NULL;
}

/* NULL if it could not be started. */
static Cancel *start_cancel(PGconn *pg)
{
    Cancel *cancel = malloc(sizeof *cancel);
    if (cancel == NULL)
        return NULL;
    cancel->key = PQgetCancel(pg);
    atomic_init(&cancel->users, 2);

    sigset_t all, previous;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    if (pthread_create(&thread, NULL, deliver, cancel) == 0)
        pthread_detach(thread);
    else
        atomic_store(&cancel->users, 1);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return cancel;
}

/* Returns whether the connection is done. A segment ignores a cancel that comes while it is still
 * reading the request, so each round sends another. */
static bool advance(DamsonConnection *connection, Cancel **cancel, bool spare_vital)
{
    if (*cancel && atomic_load(&(*cancel)->users) > 1)
        return false;
    if (*cancel)
        release(*cancel);
    *cancel = NULL;
    if (!damson_connection_is_busy(connection))
        return true;
    if (!spare_vital || connection->pending_vital == 0)
        *cancel = start_cancel(connection->pg);
    return false;
}

void damson_connections_cancel(DamsonConnection **connections, int count, bool spare_vital)
{
    TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), PATIENCE_MS);
    Cancel *cancels[DAMSON_MAX_SEGMENTS] = {0};
    if (damson_connections_wait_quietly(connections, count, 0))
        return;

    while (GetCurrentTimestamp() < deadline) {
        bool done = true;
        for (int i = 0; i < count; i++)
            done &= advance(connections[i], &cancels[i], spare_vital);
        if (done)
            return;
        if (damson_connections_wait_quietly(connections, count, ROUND_MS))
            pg_usleep(500); /* only threads are left */
    }
    for (int i = 0; i < count; i++) {
        if (cancels[i] || damson_connection_is_busy(connections[i]))
            damson_connection_close(connections[i], "It did not answer a request to cancel.");
        if (cancels[i])
            release(cancels[i]);
    }
}
