/* grouping.h: places an aggregate: whole where its groups already are, else around a Motion. */
#ifndef DM_GROUPING_H
#define DM_GROUPING_H

#include "optimizer/distribution.h"

DmPath dm_place_aggregate(DmPlacer *placer, DmPath input, DmNode *aggregate);

/* Moves an aggregate's work to `first_step`, and leaves it to combine the parts. A count becomes a
 * sum, which is NULL if there are no parts. */
void dm_aggregate_in_two_steps(DmPlan *plan, DmDefinition *aggregate, DmNode *first_step);

#endif
