/* host_stage.h: runs PostgreSQL's own Agg, WindowAgg or FunctionScan over some of the engine's
 * rows, for functions that have no kernel. Backend thread only. */
#ifndef DAMSON_HOST_STAGE_H
#define DAMSON_HOST_STAGE_H

#include "exec/query.h"
#include "nodes/pg_list.h"

/* Serves a DM_HOST_STAGE. Leaves garbage in the current memory context. */
void damson_run_host_stage(List *stage, DmHostRequest *request);

#endif
