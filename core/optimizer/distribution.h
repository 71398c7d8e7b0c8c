/* distribution.h: where a subplan's rows are, and the Motions that put them elsewhere. */
#ifndef DM_DISTRIBUTION_H
#define DM_DISTRIBUTION_H

#include "optimizer/optimize.h"

typedef struct {
    DmSpread spread;
    /* The parts of the key that partitioned rows are hashed on; none if they lie at random. Each
     * part lists the expressions known to equal it, with no widening casts. Never edited. */
    DM_LIST(DmExprList) key;
} DmDistribution;

/* A physical subplan. */
typedef struct {
    DmNode *node;
    DmDistribution distribution;
} DmPath;

/* The values of a column that would overload a segment. */
typedef struct {
    DmColumn column;
    double largest_share;
    DM_LIST(uint64_t) hashes;
} DmHotValues;

typedef struct {
    DmPlan *plan;
    const DmOptimizerOptions *options;
    DM_LIST(DmPath) shared;
    DM_LIST(DmHotValues) hot_values; /* of the columns that have been asked about */
} DmPlacer;

DmDistribution dm_hashed_on(DmPlan *plan, DmExprList keys);

/* The same distribution, knowing also that `alias` equals `known`. */
DmDistribution dm_distribution_alias(DmPlan *plan, DmDistribution distribution, DmExpr *known,
                                     DmExpr *alias);

/* Whether rows that agree on `keys` are sure to be together. */
bool dm_distribution_groups(DmDistribution distribution, DmExprList keys);

/* `keys` are for DM_REDISTRIBUTE. */
DmPath dm_path_move(DmPlacer *placer, DmPath path, DmMotionKind motion, DmExprList keys);

/* Does nothing if the rows are on the coordinator already. */
DmPath dm_path_gather(DmPlacer *placer, DmPath path);

#endif
