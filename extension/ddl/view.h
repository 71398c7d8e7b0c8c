/* view.h: what the segments do for a materialized view. execute/refresh.h brings its rows. */
#ifndef DAMSON_DDL_VIEW_H
#define DAMSON_DDL_VIEW_H

#include "nodes/plannodes.h"

/* Whether it is a REFRESH of a Damson view, concurrently or not as given. Takes no lock. */
bool damson_refreshes_view(const Node *tree, bool concurrently);

/* Before REFRESH CONCURRENTLY, which finds rows in one query and deletes them by TID in another:
 * locks the view on every node, so that no row moves in between. */
void damson_lock_view(const PlannedStmt *planned, const char *source);
void damson_lock_view_on_segment(const RefreshMatViewStmt *tree);

/* Only the coordinator knows whether a view has data, so a segment always lets it be read. */
void damson_open_view_on_segment(Oid relid);

#endif
