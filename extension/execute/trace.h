/* trace.h: damson.trace(), which runs a statement and returns what each worker did, in the JSON
 * format of Chrome's tracer. It writes no file, and so needs no privilege. */
#ifndef DAMSON_TRACE_H
#define DAMSON_TRACE_H

#include "execute/run.h"

bool damson_is_tracing(void);

/* Adds the DmSpans of a finished run on one node; -1 is the coordinator. They need no alignment. */
void damson_trace_spans(const DamsonRun *run, int segment, const char *spans, size_t bytes);

#endif
