/* planner.h: gives the engine as much of a statement as it can run.
 *
 * A query or subquery that translates is replaced by a stand-in that selects from the engine.
 * PostgreSQL plans what remains, and any Damson table still in it is read by an engine scan. So no
 * plan reads a table through its access method. */
#ifndef DAMSON_PLANNER_H
#define DAMSON_PLANNER_H

#include "optimizer/planner.h"

PlannedStmt *damson_plan_statement(planner_hook_type plan, Query *query, const char *text,
                                   int options, ParamListInfo params);

/* For set_rel_pathlist_hook. */
void damson_set_paths(PlannerInfo *root, RelOptInfo *relation, const RangeTblEntry *entry);

#endif
