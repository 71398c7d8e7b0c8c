/* adapt.h: lets joins change course while they run.
 *
 * A join that redistributes its inputs may leave the rows of a hot key where they are
 * (exec/hot_keys.h, exec/hot_build_keys.h). Its result then lies at random, so it does that only if
 * nothing above relies on where its rows are. Where statistics show a hot key, join_method.c sees
 * to it that nothing does.
 *
 * A broadcast build side may outgrow its limit, and deal out the rest by hash (exec/motion_send.c).
 * A standby Motion then redistributes the probe side too. If anything above relies on where the
 * rows were, a second one takes each result back to the segment that its probe row came from. */
#ifndef DM_ADAPT_H
#define DM_ADAPT_H

#include "optimizer/distribution.h"

/* What statistics know about redistributing `rows` rows by `keys`. */
DmHotValues dm_hot_values(DmPlacer *placer, DmExprList keys, double rows);

/* The last step: the nodes must be numbered, and have their outputs. */
void dm_make_joins_adaptive(DmPlacer *placer);

#endif
