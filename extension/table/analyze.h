/* analyze.h: feeds PostgreSQL's own ANALYZE with rows sampled on all segments.
 *
 * ANALYZE visits blocks, and weighs a parent's children by how many they have. So while it runs, a
 * Damson table claims blocks in proportion to its rows, and yields the whole sample from the first
 * that is visited. */
#ifndef DAMSON_ANALYZE_H
#define DAMSON_ANALYZE_H

#include "access/tableam.h"

#include "compat/maintenance.h"

/* Says whether a VACUUM or ANALYZE statement is running, and returns what was said before. */
bool damson_set_analyzing(bool analyzing);

BlockNumber damson_claimed_blocks(Relation table);

/* The access method's callbacks. */
uint64 damson_relation_size(Relation table, ForkNumber fork);
TableScanDesc damson_analyze_begin(Relation table, uint32 flags);
bool damson_analyze_next_block(TableScanDesc scan, DAMSON_NEXT_BLOCK_PARAMETERS);
bool damson_analyze_next_tuple(TableScanDesc scan, TransactionId oldest_xmin, double *live_rows,
                               double *dead_rows, TupleTableSlot *slot);
void damson_analyze_end(TableScanDesc scan);

#endif
