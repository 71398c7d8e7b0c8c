/* explain.h: prints an engine plan below its custom scan, in PostgreSQL's style and formats. */
#ifndef DAMSON_EXPLAIN_H
#define DAMSON_EXPLAIN_H

#include "compat/explain.h"
#include "execute/run.h"

/* The plan must be bound. Shows actual rows if the run has finished. */
void damson_explain(const DamsonRun *run, ExplainState *state);

/* The node's kind and table, without details. */
const char *damson_node_label(const DamsonRun *run, const DmNode *node);

#endif
