/* wire.h: a physical plan as bytes, for the plan cache and for the segments. */
#ifndef DM_PLAN_WIRE_H
#define DM_PLAN_WIRE_H

#include "base/bytes.h"
#include "plan/plan.h"

void dm_plan_write(DmBuffer *buffer, const DmPlan *plan);

/* The plan borrows texts from the input. Raises DM_DATA_CORRUPTED if that is not a plan. */
DmPlan *dm_plan_read(DmReader *reader, DmArena *arena);

#endif
