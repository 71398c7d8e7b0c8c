/* distribute.h: starts a program on every node that it needs, and is what the segments run. */
#ifndef DAMSON_DISTRIBUTE_H
#define DAMSON_DISTRIBUTE_H

#include "nodes/execnodes.h"

#include "execute/run.h"

/* A run on the coordinator, with the values of its parameters. */
typedef struct {
    DamsonRun *run;
    DmVector *params;
    uint32 any_segment;
} DamsonLaunch;

/* Evaluates the parameters and binds the plan. Starts nothing. */
DamsonLaunch damson_launch_prepare(const DamsonProgram *program, PlanState *owner);

/* For EXPLAIN, which must call nothing: a parameter that would have to be computed is NULL. */
DamsonRun *damson_run_to_show(const DamsonProgram *program, PlanState *owner);

/* Afterwards the run may be using the gang, until it has finished. */
void damson_launch(const DamsonLaunch *launch, const EState *statement);

/* Adds the segments' counters and writes to those of a run that has just finished, and all nodes'
 * spans to the trace. */
void damson_collect_replies(DamsonRun *run);

/* The handler for DAMSON_REQUEST_QUERY. */
void damson_serve_query(const char *payload, size_t payload_bytes, StringInfo reply);

#endif
