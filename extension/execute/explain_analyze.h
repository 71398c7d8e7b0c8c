/* explain_analyze.h: prints what a run measured for one plan node. Without measurements, nothing.
 */
#ifndef DAMSON_EXPLAIN_ANALYZE_H
#define DAMSON_EXPLAIN_ANALYZE_H

#include "compat/explain.h"
#include "execute/run.h"
#include "plan/describe.h"

/* False if the statement reads rows that are hidden from the user. Filters, and the skipping of row
 * groups, come before policies and barriers, so their counts would tell what those rows hold. */
bool damson_may_see_counts(const List *range_table);

/* The part that belongs to the node's heading, and the rest. */
void damson_explain_actuals(const DamsonRun *run, const DmNode *node, ExplainState *state);
void damson_explain_measurements(const DamsonRun *run, DmDescriber *describer, const DmNode *node,
                                 ExplainState *state);

/* Of a broadcast or a standby Motion. */
bool damson_has_overflowed(const DamsonRun *run, const DmNode *node);

#endif
