/* estimate.h: how many rows a table has, without reading them or asking a segment. */
#ifndef DAMSON_ESTIMATE_H
#define DAMSON_ESTIMATE_H

#include "utils/relcache.h"

/* Records a statement's net change to a shell, of one copy if the table is replicated. It is cheap
 * enough to call for each row. It counts the rows as inserted or deleted in the cumulative
 * statistics, so the caller counts only updates there. */
void damson_note_row_change(Relation table, int64 added_rows);

#endif
