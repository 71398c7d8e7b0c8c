/* modify.h: brings rows to the node that must write them.
 *
 * A logical modify node comes with its table's spread. The `keys` of an insert or a Split Update
 * are the new rows' distribution key. */
#ifndef DM_OPTIMIZER_MODIFY_H
#define DM_OPTIMIZER_MODIFY_H

#include "optimizer/distribution.h"

DmPath dm_place_modify(DmPlacer *placer, DmPath input, DmNode *modify);

#endif
