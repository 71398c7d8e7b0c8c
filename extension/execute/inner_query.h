/* inner_query.h: a query that is a part of a running statement, with its snapshot and parameters.
 */
#ifndef DAMSON_INNER_QUERY_H
#define DAMSON_INNER_QUERY_H

#include "nodes/execnodes.h"
#include "tcop/dest.h"

/* Leaves `query` unchanged. */
PlannedStmt *damson_plan_inner_query(const Query *query, const EState *statement);

/* To its end. */
void damson_run_inner_plan(PlannedStmt *plan, const EState *statement, DestReceiver *receiver);

#endif
