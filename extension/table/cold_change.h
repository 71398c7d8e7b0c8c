/* cold_change.h: deletes, updates and locks one cold row, with the results that a heap would give.
 *
 * The arguments are those of the access method's callbacks. An update's new version is a hot row.
 */
#ifndef DAMSON_COLD_CHANGE_H
#define DAMSON_COLD_CHANGE_H

#include "access/tableam.h"

TM_Result damson_delete_cold(Relation table, ItemPointer tid, CommandId command,
                             Snapshot crosscheck, bool wait, TM_FailureData *failure, bool moves);
TM_Result damson_update_cold(Relation table, ItemPointer tid, TupleTableSlot *slot,
                             CommandId command, Snapshot crosscheck, bool wait,
                             TM_FailureData *failure, LockTupleMode *mode);

/* Locks this version only: the caller follows TM_Updated to the last one. With
 * `locks_successors`, FOR KEY SHARE also covers the versions that follow it with the same key. */
TM_Result damson_lock_cold(Relation table, ItemPointer tid, TupleTableSlot *slot, CommandId command,
                           LockTupleMode mode, LockWaitPolicy policy, bool locks_successors,
                           TM_FailureData *failure);

#endif
