/* skew.h: which of a join's rows may stay off the segment that their key hashes to. The kinds are
 * the physical ones. */
#ifndef DM_SKEW_H
#define DM_SKEW_H

#include "plan/plan.h"

/* They then meet copies of their matches. Only keys can tell the originals that they were met. */
static inline bool dm_probe_rows_can_stay(DmJoinKind kind, DmExprList residual)
{
    return !dm_join_marks_build_rows(kind) || residual.count == 0;
}

/* Their matches then go to every segment, so none may decide alone that a probe row comes out. */
static inline bool dm_build_rows_can_stay(DmJoinKind kind)
{
    return !dm_join_keeps_unmatched_left(kind) && kind != DM_JOIN_SEMI;
}

static inline bool dm_moves_between_segments(const DmNode *node)
{
    return node->kind == DM_NODE_MOTION && node->motion == DM_REDISTRIBUTE &&
           node->inputs.items[0]->spread == DM_PARTITIONED;
}

#endif
