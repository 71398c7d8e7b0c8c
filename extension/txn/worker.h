/* worker.h: what this room's background workers have in common. */
#ifndef DAMSON_TXN_WORKER_H
#define DAMSON_TXN_WORKER_H

#include "postmaster/bgworker.h"

BackgroundWorker damson_describe_worker(const char *name, const char *function);

/* Call while the library loads. It runs whenever the server is a primary. */
void damson_register_permanent_worker(const char *name, const char *function);

/* A worker's first call. `database` is NULL for none. */
void damson_start_working(const char *database);

/* Sleeps until the latch is set or the timeout (-1 for none) ends, and serves interrupts. */
void damson_worker_rest(long timeout_ms);

PGDLLEXPORT void damson_monitor_main(Datum unused);
PGDLLEXPORT void damson_resolver_main(Datum unused);
PGDLLEXPORT void damson_keeper_main(Datum unused);

/* Also for the monitor of a server that has become a segment since it started. */
_Noreturn void damson_act_as_keeper(void);

#endif
