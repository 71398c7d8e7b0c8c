/* decorrelate.h: frees a subquery from the columns of the query around it, so that it can be
 * joined. Works on logical plans. */
#ifndef DM_DECORRELATE_H
#define DM_DECORRELATE_H

#include "plan/plan.h"

/* Takes out the conditions that use outer columns, and appends them to `lifted`, where they can
 * be the join's. An aggregate on the way is grouped by the values that they compare. Returns a
 * copy of the subquery, or NULL if some use of an outer column cannot be lifted.
 *
 * If the top node is an aggregate without keys, an outer row that then has no match stands for the
 * aggregate's row over no input. The caller says that it will see to that with `outer_join`. */
DmNode *dm_decorrelate(DmPlan *plan, const DmNode *subquery, bool outer_join, DmExprList *lifted);

/* Whether any expression in the tree might raise an error. */
bool dm_tree_can_fail(DmNode *node);

#endif
