/* join_order.h: chooses the order of a tree of joins, and its Motions with it. */
#ifndef DM_JOIN_ORDER_H
#define DM_JOIN_ORDER_H

#include "optimizer/distribution.h"

DmPath dm_place_joins(DmPlacer *placer, DmNode *join);

#endif
