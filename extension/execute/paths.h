/* paths.h: makes a custom scan the only way to get a relation's rows. */
#ifndef DAMSON_PATHS_H
#define DAMSON_PATHS_H

#include "translate/translate.h"

/* For the stand-in of a translated query. */
void damson_set_engine_path(PlannerInfo *root, RelOptInfo *relation,
                            const DamsonTranslation *translation);

/* For a table that PostgreSQL's executor reads: a scan by the engine, and `lookups`. `refusal` says
 * why it does, and may be NULL. */
void damson_set_table_paths(PlannerInfo *root, RelOptInfo *relation, const RangeTblEntry *entry,
                            List *lookups, const char *refusal);

#endif
