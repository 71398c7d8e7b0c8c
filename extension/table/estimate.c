#include "postgres.h"

#include "pgstat.h"
#include "utils/rel.h"

#include "table/estimate.h"

void damson_note_row_change(Relation table, int64 added_rows)
{
    if (added_rows > 0)
        pgstat_count_heap_insert(table, added_rows);
    for (int64 row = added_rows; row < 0; row++)
        pgstat_count_heap_delete(table);
}
