/* feed.h: runs a query in PostgreSQL's executor, and hands its rows to the engine.
 *
 * The query runs to its end before the engine starts, since it may itself need the segments.
 *
 * Ownership: a feed lives in the memory context that it began in. Its temporary file belongs to the
 *            resource owner of that time, so only an abort may leave it without an end.
 * Threads:   backend thread only. */
#ifndef DAMSON_FEED_H
#define DAMSON_FEED_H

#include "nodes/execnodes.h"

#include "exec/query.h"

typedef struct DamsonFeed DamsonFeed;

/* Takes its snapshot and parameters from `statement`. */
DamsonFeed *damson_feed_begin(const Query *query, const EState *statement);

/* Serves a DM_HOST_READ. Leaves garbage in the current memory context. */
void damson_feed_read(DamsonFeed *feed, DmHostRequest *request);

void damson_feed_end(DamsonFeed *feed);

/* The value of an expression that has subqueries, and no columns. */
Datum damson_evaluate_by_query(Expr *expr, const EState *statement, bool *is_null);

#endif
