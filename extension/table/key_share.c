#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/htup_details.h"
#include "access/multixact.h"
#include "access/xact.h"
#include "storage/bufmgr.h"

#include "table/key_share.h"
#include "table/marks.h"

/* The transactions in a tuple's xmax. */
typedef struct {
    MultiXactMember *members;
    int count;
} Holders;

static HeapTupleHeader tuple_at(Page page, OffsetNumber offset)
{
    if (offset > PageGetMaxOffsetNumber(page) || !ItemIdIsNormal(PageGetItemId(page, offset)))
        return NULL;
    return (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset));
}

static MultiXactStatus lone_status(HeapTupleHeader tuple)
{
    bool takes_key = tuple->t_infomask2 & HEAP_KEYS_UPDATED;
    if (!HEAP_XMAX_IS_LOCKED_ONLY(tuple->t_infomask))
        return takes_key ? MultiXactStatusUpdate : MultiXactStatusNoKeyUpdate;
    if (HEAP_XMAX_IS_KEYSHR_LOCKED(tuple->t_infomask))
        return MultiXactStatusForKeyShare;
    if (HEAP_XMAX_IS_SHR_LOCKED(tuple->t_infomask))
        return MultiXactStatusForShare;
    return takes_key ? MultiXactStatusForUpdate : MultiXactStatusForNoKeyUpdate;
}

/* The result has room for one more. */
static Holders holders_of(HeapTupleHeader tuple)
{
    MultiXactMember lone = {HeapTupleHeaderGetRawXmax(tuple), lone_status(tuple)};
    Holders found = {&lone, 1};
    if ((tuple->t_infomask & HEAP_XMAX_INVALID) || !TransactionIdIsValid(lone.xid))
        found.count = 0;
    else if (tuple->t_infomask & HEAP_XMAX_IS_MULTI)
        found.count = GetMultiXactIdMembers(lone.xid, &found.members, false,
                                            HEAP_XMAX_IS_LOCKED_ONLY(tuple->t_infomask));
    Holders holders = {.count = Max(found.count, 0)};
    holders.members = palloc((holders.count + 1) * sizeof lone);
    for (int at = 0; at < holders.count; at++)
        holders.members[at] = found.members[at];
    return holders;
}

/* No holder takes the key, and a lone one only shares it. The page is not all-visible, since the
 * version's writer is too recent for that. */
static void set_holders(Relation table, Buffer buffer, ItemPointer tid, Holders holders)
{
    MultiXactStatus strongest = MultiXactStatusForKeyShare;
    for (int at = 0; at < holders.count; at++)
        strongest = Max(strongest, holders.members[at].status);
    uint16 bits = strongest == MultiXactStatusForKeyShare ? HEAP_XMAX_KEYSHR_LOCK
                  : strongest == MultiXactStatusForShare  ? HEAP_XMAX_SHR_LOCK
                                                          : HEAP_XMAX_EXCL_LOCK;
    TransactionId xmax = holders.members[0].xid;
    if (holders.count > 1) {
        MultiXactIdSetOldestMember();
        xmax = MultiXactIdCreateFromMembers(holders.count, holders.members);
        bits |= HEAP_XMAX_IS_MULTI;
    }

    GenericXLogState *record = GenericXLogStart(table);
    HeapTupleHeader tuple =
        tuple_at(GenericXLogRegisterBuffer(record, buffer, 0), ItemPointerGetOffsetNumber(tid));
    if (!ISUPDATE_from_mxstatus(strongest)) {
        bits |= HEAP_XMAX_LOCK_ONLY;
        HeapTupleHeaderClearHotUpdated(tuple);
        tuple->t_ctid = *tid;
    }
    tuple->t_infomask = (tuple->t_infomask & ~HEAP_XMAX_BITS) | bits;
    tuple->t_infomask2 &= ~HEAP_KEYS_UPDATED;
    HeapTupleHeaderSetXmax(tuple, xmax);
    GenericXLogFinish(record);
}

static Buffer lock_page(Relation table, ItemPointer tid)
{
    Buffer buffer = ReadBuffer(table, ItemPointerGetBlockNumber(tid));
    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    return buffer;
}

void damson_inherit_key_shares(Relation table, ItemPointer tid, List *locks)
{
    Holders holders = {.members = palloc(list_length(locks) * sizeof(MultiXactMember))};
    ListCell *cell;
    foreach (cell, locks) {
        const DamsonMark *lock = lfirst(cell);
        if (lock->stamp.fate == DAMSON_RUNNING)
            holders.members[holders.count++] =
                (MultiXactMember){lock->stamp.xid, MultiXactStatusForKeyShare};
    }
    if (holders.count > 0) {
        Buffer buffer = lock_page(table, tid);
        set_holders(table, buffer, tid, holders);
        UnlockReleaseBuffer(buffer);
    }
}

/* Sets `updater` to whoever has ended this version, if anybody has. */
static TM_Result share_key(Relation table, Buffer buffer, ItemPointer tid, HeapTupleHeader tuple,
                           TransactionId *updater, TransactionId *blocker)
{
    Holders holders = holders_of(tuple);
    Holders kept = {.members = holders.members};
    bool is_held = false;
    for (int at = 0; at < holders.count; at++) {
        MultiXactMember member = holders.members[at];
        DamsonFate fate = damson_fate(member.xid);
        bool is_update = ISUPDATE_from_mxstatus(member.status);
        if (fate == DAMSON_NOBODY || (fate == DAMSON_COMMITTED && !is_update))
            continue;
        if (fate != DAMSON_OURS &&
            (member.status == MultiXactStatusForUpdate || member.status == MultiXactStatusUpdate)) {
            *blocker = member.xid;
            if (fate == DAMSON_RUNNING)
                return TM_BeingModified;
            return ItemPointerEquals(tid, &tuple->t_ctid) ? TM_Deleted : TM_Updated;
        }
        is_held |= fate == DAMSON_OURS;
        if (is_update)
            *updater = member.xid;
        kept.members[kept.count++] = member;
    }
    if (!is_held) {
        kept.members[kept.count++] =
            (MultiXactMember){GetCurrentTransactionId(), MultiXactStatusForKeyShare};
        set_holders(table, buffer, tid, kept);
    }
    return TM_Ok;
}

/* A version whose writer has aborted may have been pruned, and its place taken. */
TM_Result damson_share_key_from(Relation table, ItemPointerData tid, TransactionId updater,
                                TransactionId *blocker)
{
    TM_Result result = TM_Ok;
    while (result == TM_Ok && TransactionIdIsValid(updater)) {
        Buffer buffer = lock_page(table, &tid);
        HeapTupleHeader tuple = tuple_at(BufferGetPage(buffer), ItemPointerGetOffsetNumber(&tid));
        bool follows = tuple && HeapTupleHeaderGetXmin(tuple) == updater &&
                       damson_fate(updater) != DAMSON_NOBODY;
        updater = InvalidTransactionId;
        if (follows) {
            result = share_key(table, buffer, &tid, tuple, &updater, blocker);
            if (ItemPointerIndicatesMovedPartitions(&tuple->t_ctid) ||
                ItemPointerEquals(&tid, &tuple->t_ctid))
                updater = InvalidTransactionId;
            tid = tuple->t_ctid;
        }
        UnlockReleaseBuffer(buffer);
    }
    return result;
}
