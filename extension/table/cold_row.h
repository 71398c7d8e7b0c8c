/* cold_row.h: one cold row, by its TID: what has happened to it, who sees it, and its values. */
#ifndef DAMSON_COLD_ROW_H
#define DAMSON_COLD_ROW_H

#include "executor/tuptable.h"

#include "table/directory.h"
#include "table/marks.h"

typedef struct {
    uint64 number;
    DamsonEntry entry;
    DamsonMark ending; /* a move, if the row has no mark and its stripe was replaced */
} DamsonColdRow;

/* False if no transaction can or could yet see its stripe. `locks` is as for damson_ending_mark. */
bool damson_find_cold_row(Relation table, const ItemPointerData *tid, DamsonColdRow *row,
                          List **locks);

/* For any kind of snapshot that the executor uses. A dirty one is told whom to wait for. */
bool damson_cold_row_is_visible(Relation table, const DamsonColdRow *row, Snapshot snapshot);

/* Stores a copy, with its system columns. False if the row has died, and its file has gone. */
bool damson_read_cold_row(Relation table, const DamsonColdRow *row, TupleTableSlot *slot);

/* All three. Unless it is NULL, `all_dead` is set if nobody can see the row any more. */
bool damson_fetch_cold_row(Relation table, const ItemPointerData *tid, Snapshot snapshot,
                           TupleTableSlot *slot, bool *all_dead);

bool damson_cold_row_is_dead(Relation table, const ItemPointerData *tid);

#endif
