/* estimate.h: how many rows a table has, without reading them or asking a segment.
 *
 * The coordinator keeps tallies in the directory, whose sum is the count. A session holds its
 * changes back until they amount to a hundredth of the table, so a small statement writes no tally.
 * What a session takes with it when it ends is made good by the next ANALYZE. */
#ifndef DAMSON_ESTIMATE_H
#define DAMSON_ESTIMATE_H

#include "access/xact.h"
#include "utils/relcache.h"

/* The table's rows in the whole cluster (one copy of a replicated table), also if it was never
 * analyzed. On a segment, those of its share. */
double damson_row_estimate(Relation table);

/* Records a net change, of one copy if the table is replicated. It is cheap enough to call for each
 * row, and does nothing on a segment. */
void damson_tally_rows(Relation table, int64 added_rows);

/* The same, and also counts the rows as inserted or deleted in the cumulative statistics,
 * so the caller counts only updates there. */
void damson_note_row_change(Relation table, int64 added_rows);

/* Says that the active snapshot sees this many rows. */
void damson_correct_estimate(Relation table, uint64 rows);

/* For a table that is emptied in place. */
void damson_forget_row_changes(Relation table);

void damson_estimates_end_transaction(XactEvent event);
void damson_estimates_end_savepoint(SubXactEvent event, SubTransactionId savepoint,
                                    SubTransactionId parent);

#endif
