/* fetch.h: the plan node that fetches one row of a table, which the outer row of a join names. */
#ifndef DAMSON_FETCH_H
#define DAMSON_FETCH_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* Makes it the table's only path. `address` has expressions for the row's table and its ctid. */
void damson_set_fetch_path(PlannerInfo *root, RelOptInfo *relation, List *address);

bool damson_is_fetch(const Plan *plan);

/* At server start. */
void damson_register_fetch(void);

#endif
