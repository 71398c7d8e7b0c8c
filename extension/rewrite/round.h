/* round.h: brings the shadow closer to the table, within the current transaction.
 *
 * A round deletes the copies of all rows that the log says have ended, and then copies some rows.
 * The caller holds a lock on the table, and the one on the shadow that README.md asks for. */
#ifndef DAMSON_REWRITE_ROUND_H
#define DAMSON_REWRITE_ROUND_H

#include "rewrite/errand.h"
#include "rewrite/read.h"

/* Those that read the table, and so keep a log. */
Bitmapset *damson_logging_nodes(const DamsonShadowPlan *plan);

/* How many rows the logs name. */
int64 damson_backlog(const DamsonShadowPlan *plan, Snapshot snapshot);

/* Copies about `rows` rows on each node, from its bookmark on. Returns how many in all. */
int64 damson_backfill(const DamsonShadowPlan *plan, Snapshot snapshot, DamsonBookmark *bookmarks,
                      int64 rows);

/* Copies about `rows` of the rows that each node's log says were added. */
void damson_catch_up_shadow(const DamsonShadowPlan *plan, Snapshot snapshot, int64 rows);

/* Applies all that this transaction has logged, and nothing else. */
void damson_apply_own_changes(const DamsonShadowPlan *plan);

#endif
