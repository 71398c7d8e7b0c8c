/* estimate.h: how many rows pass a condition, and how many distinct values there are. */
#ifndef DM_ESTIMATE_H
#define DM_ESTIMATE_H

#include "optimizer/optimize.h"

/* The share of rows that pass all the conditions. Those on a single stored column are evaluated,
 * together, over its sample, so that any expression is estimated as well as a simple range. */
double dm_selectivity(DmPlan *plan, const DmOptimizerOptions *options, DmExprList conditions);

/* Before any filter; 0 if unknown. */
double dm_distinct_values(const DmPlan *plan, const DmExpr *expr);

double dm_group_count(const DmPlan *plan, DmExprList keys, double rows);

#endif
