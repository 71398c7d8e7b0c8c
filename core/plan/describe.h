/* describe.h: parts of a plan as text, for EXPLAIN. A computed column shows as its definition.
 * Results live in the plan's arena. */
#ifndef DM_DESCRIBE_H
#define DM_DESCRIBE_H

#include "plan/plan.h"

typedef struct DmDescriber DmDescriber;
typedef DM_LIST(const char *) DmTexts;

DmDescriber *dm_describer_create(DmPlan *plan);

const char *dm_describe_conditions(DmDescriber *describer, DmExprList conditions);
DmTexts dm_describe_exprs(DmDescriber *describer, DmExprList exprs);
DmTexts dm_describe_columns(DmDescriber *describer, DmColumnList columns);
DmTexts dm_describe_order(DmDescriber *describer, DmOrder order);
DmTexts dm_describe_runtime_filters(DmDescriber *describer, const DmNode *scan);
DmTexts dm_describe_host_calls(DmDescriber *describer, const DmNode *node);

/* A join's keys as conditions. */
DmExprList dm_key_equalities(DmPlan *plan, const DmNode *join);

#endif
