/* run.h: one execution of a program on this node.
 *
 * Ownership: a run is a child of the memory context that it was made in. However that context ends,
 *            by an error or with the process, the run's threads are joined first.
 * Threads:   backend thread only. */
#ifndef DAMSON_RUN_H
#define DAMSON_RUN_H

#include "datatype/timestamp.h"
#include "lib/ilist.h"
#include "utils/snapshot.h"

#include "execute/host_call.h"
#include "execute/table_access.h"

typedef enum { DAMSON_UNMEASURED, DAMSON_COUNTED, DAMSON_TIMED } DamsonMeasuring;

typedef struct {
    MemoryContext memory;
    MemoryContextCallback on_reset;
    dlist_node live;
    DmArena arena;
    const DamsonProgram *program;
    DmPlan *plan;
    DmQuery *query; /* NULL before the start and after the end */
    Snapshot snapshot;
    DamsonHost *host;
    DamsonTableAccess *tables;
    DamsonFeed **feeds; /* by scan; set it before the start */
    DamsonWrite write;  /* of a plan that writes; set it before the start */
    bool uses_gang;
    StringInfoData *replies; /* by segment, once all have answered and the gang is free */
    bool is_in_host_call;
    bool has_finished;
    DamsonMeasuring measuring; /* set it before the start */
    /* Once a measured run has finished: for each plan node, this node's and then each segment's. */
    DmCounters *counters;
    uint64 peak_bytes;
    TimestampTz statement_start; /* on the coordinator; set it before the start, as the next */
    bool is_traced;
    DmBuffer spans; /* this node's, once a traced run has finished */
} DamsonRun;

/* Reads the plan, which the caller then binds. */
DamsonRun *damson_run_create(const DamsonProgram *program);

/* `mesh` needs only its token and addresses. */
void damson_run_start(DamsonRun *run, Snapshot snapshot, int32 segment, const DmMeshConfig *mesh);

/* Serves the engine until it has rows, which stay valid until the next call. Returns NULL once the
 * query has finished on every node. Raises its error, and is then of no further use. */
const DmResultBatch *damson_run_next(DamsonRun *run);

/* Ends the query in an orderly way, without the rest of its rows. */
void damson_run_stop(DamsonRun *run);

/* The same for a run whose statement has failed, and has lost its snapshot and its files. */
void damson_run_abandon(DamsonRun *run);

/* Call it once the query has ended, unless an abort does away with the run. */
void damson_run_end_feeds(DamsonRun *run);

#endif
