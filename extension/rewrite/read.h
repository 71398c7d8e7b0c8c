/* read.h: reads chosen rows of the table that is being copied, on a node that stores them. */
#ifndef DAMSON_REWRITE_READ_H
#define DAMSON_REWRITE_READ_H

#include "executor/tuptable.h"

#include "rewrite/row_set.h"

/* How far one node's backfill has come, in places: row ids without their segment. It starts as
 * zeros. Rows that are added past the ends come from the log. A stored format. */
typedef struct {
    int64 next;
    int64 hot_end;
    int64 cold_end;
} DamsonBookmark;

static inline bool damson_is_at_end(const DamsonBookmark *bookmark)
{
    return bookmark->cold_end > 0 && bookmark->next >= bookmark->cold_end;
}

/* The ids of about `rows` rows from the bookmark on, which it moves past them. */
DamsonRowSet damson_next_stretch(Relation table, Snapshot snapshot, DamsonBookmark *bookmark,
                                 int64 rows);

/* Returns whether it wants more. The slot lasts until then. */
typedef bool (*DamsonRowVisitor)(void *state, TupleTableSlot *row, int64 id);

/* Visits, in order, those of the rows that `snapshot` sees, and takes them out of the set. Its
 * count is 0 once they are all done. */
void damson_read_rows(Relation table, Snapshot snapshot, DamsonRowSet *rows, DamsonRowVisitor visit,
                      void *state);

#endif
