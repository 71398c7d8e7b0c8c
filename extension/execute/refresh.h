/* refresh.h: fills a distributed materialized view, whose query only the coordinator can run.
 *
 * PostgreSQL's statement runs WITH NO DATA on every node, and an INSERT follows. REFRESH
 * CONCURRENTLY is PostgreSQL's own: it deletes and inserts the rows that differ. */
#ifndef DAMSON_REFRESH_H
#define DAMSON_REFRESH_H

#include "executor/execdesc.h"

/* A copy of a REFRESH WITH NO DATA, or NULL if the statement is not of that kind. */
PlannedStmt *damson_refresh_without_rows(const PlannedStmt *statement);

/* The view is empty and locked. Returns how many rows it gets. */
uint64 damson_fill_view(Oid view, const char *text);
void damson_fill_refreshed_view(const PlannedStmt *statement, const char *text);

/* Raises for a materialized view that has no data. */
void damson_check_populated(Oid table);

/* PostgreSQL freezes the rows of a REFRESH, so that older snapshots see them. Stripes cannot be
 * frozen, and this keeps such a snapshot from finding the view empty. */
void damson_check_views_are_seen(const QueryDesc *query);

#endif
