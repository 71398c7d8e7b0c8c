/* dependent_join.h: unnests any join whose right input uses the columns of its left.
 *
 * The left rows are numbered and stored. The right input is rewritten to run once, for all of them:
 * it reads them wherever it needs their columns, and keeps their numbers apart when it groups,
 * ranks or limits. The two sides are then joined on the number. */
#ifndef DM_DEPENDENT_JOIN_H
#define DM_DEPENDENT_JOIN_H

#include "plan/plan.h"

/* Whether any expression in the tree uses one of the columns. */
bool dm_tree_uses_any(DmNode *node, DmColumnList columns);

/* Whether a part of the tree that uses none of the columns might raise an error. */
bool dm_can_fail_without(DmNode *node, DmColumnList columns);

/* Leaves no dependent join in the plan. */
void dm_unnest_dependent_joins(DmPlan *plan);

#endif
