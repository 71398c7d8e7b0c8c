#include "postgres.h"

#include "access/heapam.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"

#include "compat/calls.h"
#include "gang/dispatch.h"
#include "table/capture.h"
#include "table/cold_change.h"
#include "table/cold_row.h"
#include "table/estimate.h"
#include "table/load.h"
#include "table/local.h"
#include "table/pending.h"

void damson_check_readable(Relation table)
{
    if (damson_is_shell(table))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("this way of reaching rows is not supported yet on distributed table \"%s\"",
                       RelationGetRelationName(table)));
}

void damson_check_writable(Relation table)
{
    damson_check_readable(table);
    if (damson_node_segment_id() >= 0 && !RelationUsesLocalBuffers(table) && !damson_in_dispatch())
        ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
                errmsg("cannot write to table \"%s\" on a segment", RelationGetRelationName(table)),
                errhint("Connect to the coordinator."));
}

static void before_new_version(Relation table)
{
    damson_check_writable(table);
    damson_side_lock_for_index(table);
}

/* A recheck fetches a joined row into its scan's own slot, and a custom scan's is virtual. */
static bool fetch_hot_copy(Relation table, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot)
{
    TupleTableSlot *pinned = table_slot_create(table, NULL);
    bool found = GetHeapamTableAmRoutine()->tuple_fetch_row_version(table, tid, snapshot, pinned);
    if (found) {
        ExecCopySlot(slot, pinned);
        slot->tts_tid = *tid;
        slot->tts_tableOid = RelationGetRelid(table);
    }
    ExecDropSingleTupleTableSlot(pinned);
    return found;
}

bool damson_local_fetch(Relation table, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot)
{
    damson_check_readable(table);
    if (damson_is_cold(tid))
        return damson_fetch_cold_row(table, tid, snapshot, slot, NULL);
    if (!TTS_IS_BUFFERTUPLE(slot))
        return fetch_hot_copy(table, tid, snapshot, slot);
    return GetHeapamTableAmRoutine()->tuple_fetch_row_version(table, tid, snapshot, slot);
}

bool damson_local_satisfies(Relation table, TupleTableSlot *slot, Snapshot snapshot)
{
    DamsonColdRow row;
    damson_check_readable(table);
    if (!damson_is_cold(&slot->tts_tid))
        return GetHeapamTableAmRoutine()->tuple_satisfies_snapshot(table, slot, snapshot);
    return damson_find_cold_row(table, &slot->tts_tid, &row, NULL) &&
           damson_cold_row_is_visible(table, &row, snapshot);
}

static bool goes_to_load(Relation table, CommandId command, bool in_bulk)
{
    before_new_version(table);
    return damson_row_should_wait(table, command, in_bulk);
}

void damson_local_insert(Relation table, TupleTableSlot *slot, CommandId command, int options,
                         struct BulkInsertStateData *bulk)
{
    if (goes_to_load(table, command, bulk != NULL)) {
        damson_load_rows(table, &slot, 1, command);
        return;
    }
    GetHeapamTableAmRoutine()->tuple_insert(table, slot, command, options, bulk);
    damson_tally_rows(table, 1);
    damson_capture_row(table, DAMSON_ROW_ADDED, &slot->tts_tid, command);
}

void damson_local_insert_many(Relation table, TupleTableSlot **slots, int count, CommandId command,
                              int options, struct BulkInsertStateData *bulk)
{
    if (goes_to_load(table, command, true)) {
        damson_load_rows(table, slots, count, command);
        return;
    }
    GetHeapamTableAmRoutine()->multi_insert(table, slots, count, command, options, bulk);
    damson_tally_rows(table, count);
    for (int at = 0; at < count; at++)
        damson_capture_row(table, DAMSON_ROW_ADDED, &slots[at]->tts_tid, command);
}

void damson_local_speculate(Relation table, TupleTableSlot *slot, CommandId command, int options,
                            struct BulkInsertStateData *bulk, uint32 token)
{
    before_new_version(table);
    GetHeapamTableAmRoutine()->tuple_insert_speculative(table, slot, command, options, bulk, token);
}

TM_Result damson_local_delete(Relation table, ItemPointer tid, CommandId command, Snapshot snapshot,
                              Snapshot crosscheck, bool wait, TM_FailureData *failure, bool moves)
{
    damson_check_writable(table);
    TM_Result result =
        damson_is_cold(tid)
            ? damson_delete_cold(table, tid, command, crosscheck, wait, failure, moves)
            : GetHeapamTableAmRoutine()->tuple_delete(table, tid, command, snapshot, crosscheck,
                                                      wait, failure, moves);
    if (result != TM_Ok)
        return result;
    damson_tally_rows(table, -1);
    damson_capture_row(table, DAMSON_ROW_ENDED, tid, command);
    return TM_Ok;
}

TM_Result damson_local_update(Relation table, ItemPointer tid, TupleTableSlot *slot,
                              CommandId command, Snapshot snapshot, Snapshot crosscheck, bool wait,
                              TM_FailureData *failure, LockTupleMode *mode,
                              TU_UpdateIndexes *needs_entries)
{
    ItemPointerData old_tid = *tid; /* which may be the slot's own */
    TM_Result result;
    before_new_version(table);
    if (damson_is_cold(tid)) {
        result = damson_update_cold(table, tid, slot, command, crosscheck, wait, failure, mode);
        *needs_entries = result == TM_Ok ? TU_All : TU_None;
    } else {
        result = GetHeapamTableAmRoutine()->tuple_update(
            table, tid, slot, command, snapshot, crosscheck, wait, failure, mode, needs_entries);
    }
    if (result == TM_Ok) {
        damson_capture_row(table, DAMSON_ROW_ENDED, &old_tid, command);
        damson_capture_row(table, DAMSON_ROW_ADDED, &slot->tts_tid, command);
    }
    return result;
}

static void refuse_moved_row(ItemPointer successor)
{
    if (ItemPointerIndicatesMovedPartitions(successor))
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("tuple to be locked was already moved to another partition due to "
                       "concurrent update"));
}

/* Another's update has led to a version that we have ended since. As the heap does, this reports
 * what became of the row in the end: the command that made its last version, or its deletion. */
static TM_Result follow_own_changes(Relation table, ItemPointerData tid, TM_FailureData *failure)
{
    for (DamsonColdRow row; damson_is_cold(&tid); tid = row.ending.successor) {
        if (!damson_find_cold_row(table, &tid, &row, NULL) ||
            row.ending.stamp.fate == DAMSON_NOBODY)
            return TM_SelfModified;
        if (row.ending.kind != DAMSON_MARK_UPDATE)
            return TM_Deleted;
        failure->cmax = row.ending.stamp.command;
    }
    for (;;) {
        Buffer buffer;
        HeapTupleData version = {.t_self = tid};
        bool is_last = heap_fetch(table, SnapshotSelf, &version, &buffer, true);
        if (version.t_data == NULL)
            return TM_Deleted;
        if (is_last)
            failure->cmax = HeapTupleHeaderGetCmin(version.t_data);
        tid = version.t_data->t_ctid;
        ReleaseBuffer(buffer);
        if (is_last)
            return TM_SelfModified;
        refuse_moved_row(&tid);
        if (ItemPointerEquals(&tid, &version.t_self))
            return TM_Deleted;
    }
}

/* A chain of versions is cold and then hot: no hot row has a cold successor. Our snapshot keeps the
 * successors of what it sees from being pruned. */
TM_Result damson_local_lock(Relation table, ItemPointer tid, Snapshot snapshot,
                            TupleTableSlot *slot, CommandId command, LockTupleMode mode,
                            LockWaitPolicy policy, uint8 flags, TM_FailureData *failure)
{
    bool traversed = false;
    damson_check_writable(table);
    for (; damson_is_cold(tid); *tid = failure->ctid, traversed = true) {
        CHECK_FOR_INTERRUPTS();
        TM_Result result =
            damson_lock_cold(table, tid, slot, command, mode, policy,
                             flags & TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS, failure);
        failure->traversed = traversed;
        if (result == TM_SelfModified && traversed)
            return follow_own_changes(table, *tid, failure);
        if (result != TM_Updated || !(flags & TUPLE_LOCK_FLAG_FIND_LAST_VERSION))
            return result;
        refuse_moved_row(&failure->ctid);
    }
    TM_Result result = GetHeapamTableAmRoutine()->tuple_lock(table, tid, snapshot, slot, command,
                                                             mode, policy, flags, failure);
    failure->traversed |= traversed;
    return result == TM_SelfModified && traversed ? follow_own_changes(table, *tid, failure)
                                                  : result;
}
