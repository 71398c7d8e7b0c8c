/* replication.h: keeps a node from acting on what its synchronous standby may never get.
 * Invariants 18 to 22. Without such a standby nothing here waits for more than the disk. */
#ifndef DAMSON_REPLICATION_H
#define DAMSON_REPLICATION_H

#include "access/xlogdefs.h"

/* These have commits wait for the standby, whatever synchronous_commit says. */
void damson_replicate_transaction(void);
void damson_replicate_session(void);

/* For a segment whose commit or prepare has just waited for the standby. If that wait was cancelled
 * it waits again. If the session is ending, the coordinator gets no answer. Never raises. */
void damson_insist_on_standby(XLogRecPtr end);

/* For a segment. Raises an error unless its standby is still following it. */
void damson_require_following_standby(void);

#endif
