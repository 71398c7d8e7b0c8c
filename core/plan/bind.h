/* bind.h: the last step before a plan runs. Every node of the cluster takes it alike. */
#ifndef DM_BIND_H
#define DM_BIND_H

#include "plan/plan.h"

/* Turns parameters into constants (each of `params` has one row), and gives every node the crew
 * of its slice. A slice that looks rows up by their distribution key runs on their segment alone.
 * One that reads only replicated rows runs on `any_segment`.
 *
 * Edits expressions in place, so the plan must come fresh from dm_plan_read. */
void dm_plan_bind(DmPlan *plan, const DmVector *params, uint32_t param_count, uint32_t any_segment);

/* `segment` is -1 for the coordinator. */
static inline bool dm_crew_includes(DmCrew crew, int32_t segment)
{
    if (segment < 0)
        return crew.segment_count == 0;
    return (uint32_t) segment - crew.first_segment < crew.segment_count;
}

/* Whether the segment sends, receives or writes rows in a bound plan. */
bool dm_plan_involves(const DmPlan *plan, int32_t segment);

#endif
