/* standby.h: what a primary knows of its synchronous standbys. PostgreSQL's own wait for them can
 * be cancelled or switched off, and does not say so to its caller. */
#ifndef DAMSON_STANDBY_H
#define DAMSON_STANDBY_H

#include "access/xlogdefs.h"

bool damson_needs_standby(void);

/* Whether they have flushed the WAL up to here, or none is needed. Never raises. */
bool damson_standby_has(XLogRecPtr end);

/* Flushes the WAL up to here, and waits at most `timeout_ms` (-1 for ever) until they have it too.
 * Returns whether they do. Serves interrupts. */
bool damson_await_standby(XLogRecPtr end, long timeout_ms);

#endif
