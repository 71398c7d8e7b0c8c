#include "postgres.h"

#include "access/heapam.h"
#include "access/multixact.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "utils/datum.h"
#include "utils/rel.h"

#include "compat/calls.h"
#include "table/cold_change.h"
#include "table/cold_row.h"
#include "table/key_share.h"

/* A request for a row. Whoever is granted it holds the lock on the row's block. */
typedef struct {
    Relation table;
    ItemPointer tid;
    CommandId command;
    LockTupleMode mode;
    LockWaitPolicy policy;
    XLTW_Oper purpose;
    bool locks_successors;
    TupleTableSlot *new_version; /* of an update, until its mode is known */

    bool exists;
    DamsonColdRow row;
    List *locks;
    TransactionId blocker;
    bool is_queued;
} Claim;

/* Waiters for a row queue on a lock of their own, so that a stream of sharers cannot starve them.
 */
static const LOCKMODE queue_modes[] = {[LockTupleKeyShare] = AccessShareLock,
                                       [LockTupleShare] = RowShareLock,
                                       [LockTupleNoKeyExclusive] = ExclusiveLock,
                                       [LockTupleExclusive] = AccessExclusiveLock};

static bool modes_conflict(LockTupleMode a, LockTupleMode b)
{
    return DoLockModesConflict(queue_modes[a], queue_modes[b]);
}

static bool already_holds(const Claim *claim, LockTupleMode mode)
{
    ListCell *cell;
    foreach (cell, claim->locks) {
        const DamsonMark *lock = lfirst(cell);
        if (lock->stamp.fate == DAMSON_OURS && lock->mode >= mode)
            return true;
    }
    return false;
}

static bool changes_key(const Claim *claim)
{
    Bitmapset *keys = RelationGetIndexAttrBitmap(claim->table, INDEX_ATTR_BITMAP_KEY);
    if (keys == NULL)
        return false;
    TupleDesc row_type = RelationGetDescr(claim->table);
    TupleTableSlot *old = MakeSingleTupleTableSlot(row_type, &TTSOpsVirtual);
    bool differs = !damson_read_cold_row(claim->table, &claim->row, old);
    for (int member = -1; !differs && (member = bms_next_member(keys, member)) >= 0;) {
        int at = member + FirstLowInvalidHeapAttributeNumber - 1;
        Form_pg_attribute column = TupleDescAttr(row_type, at);
        bool is_null;
        Datum value = slot_getattr(claim->new_version, at + 1, &is_null);
        differs = is_null != old->tts_isnull[at] ||
                  (!is_null &&
                   !datum_image_eq(value, old->tts_values[at], column->attbyval, column->attlen));
    }
    ExecDropSingleTupleTableSlot(old);
    bms_free(keys);
    return differs;
}

static TM_Result judge_ending(Claim *claim)
{
    const DamsonMark *ending = &claim->row.ending;
    if (ending->stamp.fate == DAMSON_NOBODY)
        return TM_Ok;
    if (ending->stamp.fate == DAMSON_OURS)
        return ending->stamp.command >= claim->command ? TM_SelfModified : TM_Invisible;
    if (!modes_conflict(claim->mode, ending->mode))
        return claim->locks_successors ? damson_share_key_from(claim->table, ending->successor,
                                                               ending->stamp.xid, &claim->blocker)
                                       : TM_Ok;
    claim->blocker = ending->stamp.xid;
    if (ending->stamp.fate == DAMSON_RUNNING)
        return TM_BeingModified;
    return ending->kind == DAMSON_MARK_DELETE ? TM_Deleted : TM_Updated;
}

static TM_Result judge(Claim *claim)
{
    list_free_deep(claim->locks);
    claim->locks = NIL;
    claim->exists = damson_find_cold_row(claim->table, claim->tid, &claim->row, &claim->locks);
    DamsonStamp inserter = claim->row.entry.inserter;
    if (!claim->exists || !damson_is_done(inserter) ||
        (inserter.fate == DAMSON_OURS && inserter.command >= claim->command))
        return TM_Invisible;
    if (claim->new_version) {
        claim->mode = changes_key(claim) ? LockTupleExclusive : LockTupleNoKeyExclusive;
        claim->new_version = NULL;
    }

    ListCell *cell;
    foreach (cell, claim->locks) {
        const DamsonMark *lock = lfirst(cell);
        if (lock->stamp.fate == DAMSON_RUNNING && modes_conflict(claim->mode, lock->mode) &&
            !damson_is_done(claim->row.ending.stamp)) {
            claim->blocker = lock->stamp.xid;
            return TM_BeingModified;
        }
    }
    return judge_ending(claim);
}

/* One who already holds a lock on the row stays out of the queue, which may be waiting for it. */
static bool wait_for_blocker(Claim *claim)
{
    if (claim->policy != LockWaitBlock)
        return ConditionalXactLockTableWait(claim->blocker, false);
    if (!claim->is_queued && !already_holds(claim, LockTupleKeyShare)) {
        LockTuple(claim->table, claim->tid, queue_modes[claim->mode]);
        claim->is_queued = true;
    }
    XactLockTableWait(claim->blocker, claim->table, claim->tid, claim->purpose);
    return true;
}

static void describe_failure(const Claim *claim, TM_Result result, TM_FailureData *failure)
{
    const DamsonMark *ending = &claim->row.ending;
    bool has_ended = claim->exists && ending->stamp.fate != DAMSON_NOBODY;
    failure->ctid = *claim->tid;
    if (has_ended && ending->kind == DAMSON_MARK_UPDATE)
        failure->ctid = ending->successor;
    else if (has_ended && ending->kind == DAMSON_MARK_MOVE)
        ItemPointerSetMovedPartitions(&failure->ctid);
    failure->xmax = has_ended ? ending->stamp.xid : claim->blocker;
    failure->cmax = result == TM_SelfModified ? ending->stamp.command : InvalidCommandId;
}

static TM_Result claim_row(Claim *claim, Snapshot crosscheck, TM_FailureData *failure)
{
    TM_Result result;
    uint64 number = damson_cold_number(claim->tid);
    (void) GetCurrentTransactionId();
    do {
        damson_lock_cold_block(claim->table, number);
        result = judge(claim);
        if (result == TM_Ok && crosscheck != InvalidSnapshot &&
            !damson_cold_row_is_visible(claim->table, &claim->row, crosscheck))
            result = TM_Updated;
        if (result != TM_Ok)
            damson_unlock_cold_block(claim->table, number);
    } while (result == TM_BeingModified && wait_for_blocker(claim));
    if (claim->is_queued)
        UnlockTuple(claim->table, claim->tid, queue_modes[claim->mode]);
    if (result != TM_Ok)
        describe_failure(claim, result, failure);
    return result;
}

static TM_Result claim_to_change(Claim *claim, Snapshot crosscheck, TM_FailureData *failure)
{
    TM_Result result = claim_row(claim, crosscheck, failure);
    if (result == TM_Invisible)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("attempted to %s invisible tuple",
                       claim->purpose == XLTW_Delete ? "delete" : "update"));
    return result;
}

static void mark_and_release(Claim *claim, DamsonMark mark)
{
    mark.mode = claim->mode;
    mark.stamp.command = claim->command;
    if (mark.kind != DAMSON_MARK_LOCK || !already_holds(claim, claim->mode))
        damson_add_mark(claim->table, claim->row.number, &mark);
    damson_unlock_cold_block(claim->table, claim->row.number);
    list_free_deep(claim->locks);
    if (mark.kind != DAMSON_MARK_LOCK)
        CheckForSerializableConflictIn(claim->table, claim->tid,
                                       ItemPointerGetBlockNumber(claim->tid));
}

TM_Result damson_delete_cold(Relation table, ItemPointer tid, CommandId command,
                             Snapshot crosscheck, bool wait, TM_FailureData *failure, bool moves)
{
    Claim claim = {.table = table,
                   .tid = tid,
                   .command = command,
                   .mode = LockTupleExclusive,
                   .policy = wait ? LockWaitBlock : LockWaitSkip,
                   .purpose = XLTW_Delete};
    TM_Result result = claim_to_change(&claim, crosscheck, failure);
    if (result != TM_Ok)
        return result;
    mark_and_release(&claim, (DamsonMark){.kind = moves ? DAMSON_MARK_MOVE : DAMSON_MARK_DELETE});
    pgstat_count_heap_delete(table);
    return TM_Ok;
}

TM_Result damson_update_cold(Relation table, ItemPointer tid, TupleTableSlot *slot,
                             CommandId command, Snapshot crosscheck, bool wait,
                             TM_FailureData *failure, LockTupleMode *mode)
{
    ItemPointerData old_tid = *tid; /* which may be the slot's own */
    Claim claim = {.table = table,
                   .tid = &old_tid,
                   .command = command,
                   .policy = wait ? LockWaitBlock : LockWaitSkip,
                   .purpose = XLTW_Update,
                   .new_version = slot};
    TM_Result result = claim_to_change(&claim, crosscheck, failure);
    *mode = claim.mode;
    if (result != TM_Ok)
        return result;
    GetHeapamTableAmRoutine()->tuple_insert(table, slot, command, 0, NULL);
    if (claim.locks)
        damson_inherit_key_shares(table, &slot->tts_tid, claim.locks);
    mark_and_release(&claim, (DamsonMark){.kind = DAMSON_MARK_UPDATE, .successor = slot->tts_tid});
    pgstat_count_heap_insert(table, -1);
    pgstat_count_heap_update(table, false, false);
    return TM_Ok;
}

TM_Result damson_lock_cold(Relation table, ItemPointer tid, TupleTableSlot *slot, CommandId command,
                           LockTupleMode mode, LockWaitPolicy policy, bool locks_successors,
                           TM_FailureData *failure)
{
    ItemPointerData row_tid = *tid;
    Claim claim = {.table = table,
                   .tid = &row_tid,
                   .command = command,
                   .mode = mode,
                   .policy = policy,
                   .purpose = XLTW_Lock,
                   .locks_successors = locks_successors};
    MultiXactIdSetOldestMember(); /* an updater may make us a member of one */
    TM_Result result = claim_row(&claim, InvalidSnapshot, failure);
    if (result == TM_Ok)
        mark_and_release(&claim, (DamsonMark){.kind = DAMSON_MARK_LOCK});
    if (result == TM_BeingModified && policy == LockWaitError)
        ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
                errmsg("could not obtain lock on row in relation \"%s\"",
                       RelationGetRelationName(table)));
    if (claim.exists)
        damson_read_cold_row(table, &claim.row, slot);
    return result == TM_BeingModified ? TM_WouldBlock : result;
}
