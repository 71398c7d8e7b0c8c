/* isolation.h: what the gang asks of the transaction manager, which gives it these functions. */
#ifndef DAMSON_ISOLATION_H
#define DAMSON_ISOLATION_H

#include "lib/stringinfo.h"
#include "utils/snapshot.h"

#include "gang/connection.h"

typedef struct {
    /* On the coordinator. `greet` comes before any other use of a new connection. */
    void (*greet)(DamsonConnection *connection);
    void (*describe)(int segment, Snapshot snapshot, StringInfo view);
    void (*follow)(const char *news, size_t bytes);

    /* On a segment, for each request. `admit` gets what `describe` wrote, and `report` writes what
     * `follow` will get. A `fresh` snapshot sees every local transaction that has committed. The
     * caller copies it. */
    void (*admit)(const char *view, size_t bytes);
    Snapshot (*snapshot)(bool fresh);
    void (*report)(bool writes, StringInfo news);
} DamsonIsolation;

extern DamsonIsolation damson_isolation;

#endif
