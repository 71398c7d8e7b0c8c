/* local.h: the access method's callbacks for single rows, on the node that stores them. Each hands
 * a hot row to the heap, and a cold one to cold_row.h or cold_change.h. */
#ifndef DAMSON_LOCAL_H
#define DAMSON_LOCAL_H

#include "access/tableam.h"
#include "utils/rel.h"

#include "catalog/node.h"
#include "catalog/placement.h"
#include "compat/calls.h"

static inline bool damson_is_shell(Relation table)
{
    return damson_table_segment_count(table) > 0;
}

/* Raises for a shell, which must never be taken for an empty table. */
void damson_check_readable(Relation table);

/* Also raises on a segment, unless the coordinator is asking. */
void damson_check_writable(Relation table);

bool damson_local_fetch(Relation table, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot);
bool damson_local_satisfies(Relation table, TupleTableSlot *slot, Snapshot snapshot);

void damson_local_insert(Relation table, TupleTableSlot *slot, CommandId command, int options,
                         struct BulkInsertStateData *bulk);
void damson_local_insert_many(Relation table, TupleTableSlot **slots, int count, CommandId command,
                              int options, struct BulkInsertStateData *bulk);

void damson_local_speculate(Relation table, TupleTableSlot *slot, CommandId command, int options,
                            struct BulkInsertStateData *bulk, uint32 token);
TM_Result damson_local_delete(Relation table, ItemPointer tid, CommandId command, Snapshot snapshot,
                              Snapshot crosscheck, bool wait, TM_FailureData *failure, bool moves);
TM_Result damson_local_update(Relation table, ItemPointer tid, TupleTableSlot *slot,
                              CommandId command, Snapshot snapshot, Snapshot crosscheck, bool wait,
                              TM_FailureData *failure, LockTupleMode *mode,
                              TU_UpdateIndexes *needs_entries);
TM_Result damson_local_lock(Relation table, ItemPointer tid, Snapshot snapshot,
                            TupleTableSlot *slot, CommandId command, LockTupleMode mode,
                            LockWaitPolicy policy, uint8 flags, TM_FailureData *failure);

#endif
