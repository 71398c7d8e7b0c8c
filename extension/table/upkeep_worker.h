/* upkeep_worker.h: the background job, on every node that stores rows.
 *
 * It follows autovacuum's settings. A launcher, which is in no database, starts a worker for each
 * database in turn. The worker goes over the tables once, and exits. */
#ifndef DAMSON_UPKEEP_WORKER_H
#define DAMSON_UPKEEP_WORKER_H

/* At server start, once the node's role is known. */
void damson_register_upkeep_launcher(void);

PGDLLEXPORT void damson_upkeep_launcher_main(Datum unused);
PGDLLEXPORT void damson_upkeep_worker_main(Datum database);

#endif
