/* boundary.h: where the core's errors and memory meet PostgreSQL's. Backend thread only. */
#ifndef DAMSON_BOUNDARY_H
#define DAMSON_BOUNDARY_H

#include "base/arena.h"
#include "base/error.h"

/* Also the handler for errors that the core raises on the backend thread. */
_Noreturn void damson_report(const DmError *error);

/* An arena that is released when `context` is reset or deleted. */
DmArena *damson_arena(MemoryContext context);

#endif
