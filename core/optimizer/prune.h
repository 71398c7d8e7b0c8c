/* prune.h: sets each node's outputs, and drops the definitions that nothing uses. */
#ifndef DM_PRUNE_H
#define DM_PRUNE_H

#include "plan/plan.h"

void dm_prune(DmPlan *plan);

#endif
