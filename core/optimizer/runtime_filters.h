/* runtime_filters.h: lets scans drop the rows that a join above them would.
 *
 * A join's build side is complete before anything on its probe side starts, so its keys can filter
 * any scan there whose rows reach the join with that column unchanged. Beyond a Motion that takes
 * the keys of all segments. */
#ifndef DM_RUNTIME_FILTERS_H
#define DM_RUNTIME_FILTERS_H

#include "plan/plan.h"

/* The nodes must be numbered. */
void dm_add_runtime_filters(DmPlan *plan, DmNode *node);

#endif
