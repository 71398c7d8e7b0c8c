/* dispatch.h: the segment's end of the gang. */
#ifndef DAMSON_DISPATCH_H
#define DAMSON_DISPATCH_H

#include "gang/commands.h"

/* Whether a coordinator's request is running in this backend. */
bool damson_in_dispatch(void);

/* Whether it is one that replays a statement. */
bool damson_in_replay(void);
/* Whether this is a segment, and the SQL that runs may be any user's: in a request, in upkeep, or
 * in a session that no superuser has opened. */
bool damson_segment_runs_user_code(void);
/* Whether this session is a coordinator's connection, which also sends the few commands that
 * cannot run inside a transaction. */
bool damson_is_gang_connection(void);

/* For the SQL functions that serve such a connection. Raises an error for any other caller. */
void damson_require_coordinator(void);

/* For handlers. The command id to write with: the same for every request of one of the
 * coordinator's commands. GetCurrentCommandId may be a later one. */
CommandId damson_request_command(void);

/* For handlers whose locks or snapshots must outlast the request. One that only reads may otherwise
 * be a transaction of its own. The next two functions imply it. */
void damson_keep_transaction_open(void);

/* For handlers that have locked a table in order to change or lock its rows: a writer's snapshot
 * must be no older than its lock. At READ COMMITTED, replaces the active snapshot unless that is
 * the pinned one. The new one sees the same distributed transactions, and all local ones. */
void damson_refresh_snapshot(void);

/* For handlers. Keeps the active snapshot for damson_gang_use_pinned_snapshot, until the next pin
 * or the end of the (sub)transaction. */
void damson_pin_snapshot(void);

void damson_define_dispatch_settings(void);

#endif
