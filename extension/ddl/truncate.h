/* truncate.h: a segment's part in TRUNCATE. */
#ifndef DAMSON_DDL_TRUNCATE_H
#define DAMSON_DDL_TRUNCATE_H

#include "nodes/parsenodes.h"

/* Empties the Damson tables among those named and their partitions. The statement itself would also
 * reach the servers of foreign partitions, and miss the tables that refer to heap partitions. The
 * coordinator has checked the privileges. */
void damson_truncate_on_segment(const TruncateStmt *tree);

#endif
