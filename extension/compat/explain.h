/* explain.h: ExplainState, and the functions that print into it. */
#ifndef DAMSON_COMPAT_EXPLAIN_H
#define DAMSON_COMPAT_EXPLAIN_H

#include "commands/explain.h"

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

#endif
