/* worker.h: what Damson's background workers have in common. */
#ifndef DAMSON_WORKER_H
#define DAMSON_WORKER_H

#include "postmaster/bgworker.h"

BackgroundWorker damson_describe_worker(const char *name, const char *function);

/* Call while the library loads. It runs whenever the server is a primary. */
void damson_register_permanent_worker(const char *name, const char *function);

/* One of these is a worker's first call. `database` is NULL or invalid for none. `flags` are
 * PostgreSQL's. By name, a worker also enters a database that allows no connections. */
void damson_start_working(const char *database);
void damson_start_working_by_oid(Oid database, uint32 flags);

/* Serves interrupts, and a reload of the settings. */
void damson_worker_serve_signals(void);

/* Sleeps until the latch is set or the timeout (-1 for none) ends, and then does the same. */
void damson_worker_rest(long timeout_ms);

#endif
