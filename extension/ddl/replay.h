/* replay.h: runs a coordinator's statement on every segment, in the same transaction. */
#ifndef DAMSON_REPLAY_H
#define DAMSON_REPLAY_H

#include "lib/stringinfo.h"
#include "nodes/plannodes.h"

/* The statement's own part of a source that may hold several. */
char *damson_statement_text(const PlannedStmt *planned, const char *source);

/* `skipped` holds positions in the statement's list of objects. `defaults` are those of
 * damson_fix_defaults, and `bounds` those of damson_evaluated_bounds. */
void damson_replay(const char *sql, const Bitmapset *skipped, const List *defaults,
                   const char *bounds);

/* After a statement's replay: see detach.h. */
void damson_replay_detached_checks(Node *tree);

/* Edits a raw statement for a segment. Returns whether anything is left to run. */
bool damson_adapt_to_segment(Node *tree);

/* The segment's handler. */
void damson_run_replayed(const char *payload, size_t payload_bytes, StringInfo reply);
/* Whether it is the statement that the handler is running, rather than a function's. */
bool damson_is_replayed(const PlannedStmt *planned);

#endif
