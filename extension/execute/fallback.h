/* fallback.h: enforces damson.fallback. */
#ifndef DAMSON_FALLBACK_H
#define DAMSON_FALLBACK_H

#include "nodes/plannodes.h"

/* Warns or raises if PostgreSQL's executor would join, group, sort or window Damson's rows.
 * `refusal` is what the engine lacked, or NULL. */
void damson_check_fallback(const PlannedStmt *statement, const char *refusal);

#endif
