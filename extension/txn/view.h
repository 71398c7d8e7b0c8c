/* view.h: the coordinator's half of a distributed snapshot. */
#ifndef DAMSON_VIEW_H
#define DAMSON_VIEW_H

#include "gang/isolation.h"
#include "txn/messages.h"

/* The prepared statement that takes a DamsonView and a DamsonEnlistment. */
#define DAMSON_ENLIST_STATEMENT "enlist"

/* Of this moment, palloc'd, with the horizon. It hides nothing, and has no fence. */
DamsonView *damson_latest_view(void);

/* A statement that greets a segment, gives it the view, and returns whether its map has entries. */
char *damson_catch_up_command(const DamsonView *view);

/* Sends that statement, so that a VACUUM that follows it can remove all that is dead by now. */
void damson_share_horizon(DamsonConnection *connection);

/* For DamsonIsolation. */
void damson_greet_segment(DamsonConnection *connection);
void damson_describe_snapshot(int segment, Snapshot snapshot, StringInfo out);
void damson_await_delegated(const char *news, size_t bytes);

#endif
