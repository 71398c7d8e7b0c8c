/* replay.h: runs a coordinator's statement on every segment, in the same transaction. */
#ifndef DAMSON_REPLAY_H
#define DAMSON_REPLAY_H

#include "lib/stringinfo.h"
#include "nodes/plannodes.h"

/* The statement's own part of a source that may hold several. */
char *damson_statement_text(const PlannedStmt *planned, const char *source);

/* Before a statement runs. Raises if its text would now be parsed as another statement. */
void damson_check_text_is_current(const PlannedStmt *planned, const char *source);

/* All but `sql` may be left out. */
typedef struct {
    const char *sql;
    bool only_if_missing;   /* it makes an index, or a CHECK that the rows are known to pass */
    bool reaches_rows;      /* it may evaluate expressions for the rows of a Damson table */
    const char *index_name; /* that CREATE INDEX has chosen */
    const List *defaults;   /* of damson_fix_defaults */
    const List *bounds;     /* of damson_evaluated_bounds */
    const List *function_settings; /* of damson_current_function_settings */
    const Bitmapset *skipped;      /* positions in its list of objects */
    const List *new_objects;       /* see chosen_names.h */
    bool has_targets;
    const List *targets; /* see targets.h */
} DamsonReplay;

void damson_replay(DamsonReplay replay);

/* The segment's handler. */
void damson_run_replayed(const char *payload, size_t payload_bytes, StringInfo reply);
/* Whether it is the statement that the handler is running, rather than a function's. */
bool damson_is_replayed(const PlannedStmt *planned);
/* For that statement, with the targets that it has dropped. */
void damson_check_dropped_targets(const List *dropped);

#endif
