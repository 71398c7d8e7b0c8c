/* pushdown.h: moves each condition as near to the scans as it can go, derives further ones, and
 * turns an outer join into an inner one where its extra rows would be dropped anyway. */
#ifndef DM_PUSHDOWN_H
#define DM_PUSHDOWN_H

#include "plan/plan.h"

/* Edits the logical tree, and returns its new top. */
DmNode *dm_push_down(DmPlan *plan, DmNode *node);

#endif
