/* grouping.h: places an aggregate: whole where its groups already are, else around a Motion. */
#ifndef DM_GROUPING_H
#define DM_GROUPING_H

#include "optimizer/distribution.h"

DmPath dm_place_aggregate(DmPlacer *placer, DmPath input, DmNode *aggregate);

#endif
