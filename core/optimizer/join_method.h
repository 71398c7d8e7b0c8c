/* join_method.h: the ways to join two inputs: which move, which is built on, and how. */
#ifndef DM_JOIN_METHOD_H
#define DM_JOIN_METHOD_H

#include "optimizer/distribution.h"

/* A logical join, with its equalities sorted out. Index 0 is the left input. */
typedef struct {
    DmJoinKind kind;
    bool null_aware;
    DmExprList keys[2];
    DmExprList residual;
    double rows;
} DmJoinSpec;

typedef struct {
    DmDistribution distribution;
    double rows;
    double row_bytes;
    DmExpr *order; /* the column that its rows are stored in the order of, or NULL */
} DmJoinInput;

typedef struct {
    bool moves;
    DmMotionKind motion;
    DmExprList keys;
} DmMove;

typedef struct {
    DmMove moves[2];
    bool builds_left;
    int32_t merged_key;          /* which of the keys it merges on, or -1 if it hashes */
    DmDistribution distribution; /* of the result */
    DmExpr *order;               /* the same */
    double cost;                 /* of the Motions and the join, without the inputs' own */
} DmJoinMethod;

#define DM_MAX_JOIN_METHODS 6

DmExpr *dm_stored_order(DmPlan *plan, const DmNode *node);

/* Adds `left = right` as a key, casting both to one type if need be. */
void dm_join_add_key(DmPlan *plan, DmJoinSpec *spec, DmExpr *left, DmExpr *right);

/* Lists the methods worth comparing: at least one, and just one if no input needs to move. */
uint32_t dm_join_methods(DmPlacer *placer, const DmJoinSpec *spec, const DmJoinInput inputs[2],
                         DmJoinMethod methods[DM_MAX_JOIN_METHODS]);

DmPath dm_join_build(DmPlacer *placer, const DmJoinSpec *spec, const DmJoinMethod *method,
                     const DmPath inputs[2]);

#endif
