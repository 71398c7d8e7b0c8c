/* placer.h: decides where each node of a logical tree runs. */
#ifndef DM_PLACER_H
#define DM_PLACER_H

#include "optimizer/distribution.h"

/* Reuses the logical nodes. Conditions must have been pushed down. */
DmPath dm_place(DmPlacer *placer, DmNode *node);

/* Puts `node`, which has one input and moves no row, on top of `input`. */
DmPath dm_path_extend(DmPath input, DmNode *node);

/* The same for a map, whose new columns may be further names for the distribution key. */
DmPath dm_place_map(DmPlacer *placer, DmPath input, DmNode *map);

#endif
