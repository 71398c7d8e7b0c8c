/* shell_rows.h: fetching, changing and locking a shell's rows, by their shell TIDs.
 *
 * The arguments and results are those of the access method's callbacks. */
#ifndef DAMSON_SHELL_ROWS_H
#define DAMSON_SHELL_ROWS_H

#include "access/tableam.h"

#include "table/shell_call.h"

void damson_store_shell_row(DamsonCall *call, int64 row_id, DamsonImage image,
                            TupleTableSlot *slot);

bool damson_shell_tid_is_valid(Relation table, ItemPointer tid);
bool damson_shell_fetch(Relation table, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot);
void damson_shell_follow(Relation table, ItemPointer tid, Snapshot snapshot);

/* For ON CONFLICT at REPEATABLE READ. The executor would go on to ask for the row's xmin, which
 * means nothing on the coordinator, so this raises its error for it. */
void damson_shell_check_conflict_visible(Relation table, ItemPointer tid, Snapshot snapshot);

void damson_shell_insert(Relation table, TupleTableSlot *slot, CommandId command);

/* Leaves the row out if it conflicts in one of the `arbiters`. Every index is then in doubt, which
 * makes the executor start over. If it saw no reason to, it confirms. */
void damson_shell_try_insert(Relation table, TupleTableSlot *slot, CommandId command,
                             const List *arbiters);
void damson_shell_confirm_insert(Relation table, TupleTableSlot *slot);

/* Of the row that was just stored: whether its key may be a duplicate, in some or this index. */
bool damson_has_doubts(void);
bool damson_is_in_doubt(const ItemPointerData *tid, Oid index);

/* Raises the violation if the row is still there, and still a duplicate. */
void damson_shell_recheck(Relation table, ItemPointer tid, Oid index);

TM_Result damson_shell_update(Relation table, ItemPointer tid, TupleTableSlot *slot,
                              CommandId command, Snapshot snapshot, TM_FailureData *failure,
                              LockTupleMode *mode);
TM_Result damson_shell_delete(Relation table, ItemPointer tid, CommandId command, Snapshot snapshot,
                              TM_FailureData *failure, bool moves_away);
TM_Result damson_shell_lock(Relation table, ItemPointer tid, Snapshot snapshot,
                            TupleTableSlot *slot, CommandId command, LockTupleMode mode,
                            LockWaitPolicy wait, uint8 flags, TM_FailureData *failure);

#endif
