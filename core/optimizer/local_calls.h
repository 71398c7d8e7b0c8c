/* local_calls.h: plans with host calls that only the coordinator may make.
 *
 * Such a call may run a statement of its own, which needs the segments. So no row leaves the
 * coordinator in these plans, and it stores all that it gathers before it makes the first call. */
#ifndef DM_LOCAL_CALLS_H
#define DM_LOCAL_CALLS_H

#include "plan/plan.h"

/* Before placing: makes each node with a local call take its rows on the coordinator. */
DmNode *dm_gather_for_local_calls(DmPlan *plan, DmNode *node);

/* Last of all: turns each Gather into a shared subplan. Returns false if the plan still needs a
 * segment for a local call, or after one. */
bool dm_store_gathered_rows(DmPlan *plan);

#endif
