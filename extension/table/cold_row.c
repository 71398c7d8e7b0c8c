#include "postgres.h"

#include "access/htup_details.h"
#include "access/subtrans.h"
#include "storage/predicate.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "table/cold_row.h"
#include "table/stripe_cache.h"

static bool find_stripe(Relation table, const ItemPointerData *tid, DamsonColdRow *row)
{
    *row = (DamsonColdRow){.number = damson_cold_number(tid), .ending.stamp.fate = DAMSON_NOBODY};
    return damson_is_valid_cold(tid) && damson_directory_find(table, row->number, &row->entry);
}

bool damson_find_cold_row(Relation table, const ItemPointerData *tid, DamsonColdRow *row,
                          List **locks)
{
    if (!find_stripe(table, tid, row))
        return false;
    row->ending = damson_ending_mark(table, row->number, locks);
    if (row->ending.stamp.fate == DAMSON_NOBODY && row->entry.deleter.fate != DAMSON_NOBODY)
        row->ending = (DamsonMark){
            .kind = DAMSON_MARK_MOVE, .mode = LockTupleExclusive, .stamp = row->entry.deleter};
    return true;
}

static bool is_seen(DamsonStamp stamp, Snapshot snapshot)
{
    if (stamp.fate == DAMSON_OURS)
        return stamp.command < snapshot->curcid;
    return stamp.fate == DAMSON_COMMITTED && !XidInMVCCSnapshot(stamp.xid, snapshot);
}

static void note_unseen_write(Relation table, DamsonStamp stamp, Snapshot snapshot)
{
    if ((stamp.fate == DAMSON_RUNNING || stamp.fate == DAMSON_COMMITTED) &&
        CheckForSerializableConflictOutNeeded(table, snapshot))
        CheckForSerializableConflictOut(table, SubTransGetTopmostTransaction(stamp.xid), snapshot);
}

static bool is_in_snapshot(Relation table, const DamsonColdRow *row, Snapshot snapshot)
{
    if (!is_seen(row->entry.inserter, snapshot)) {
        note_unseen_write(table, row->entry.inserter, snapshot);
        return false;
    }
    if (is_seen(row->ending.stamp, snapshot) || is_seen(row->entry.deleter, snapshot))
        return false;
    ItemPointerData tid = damson_cold_tid(row->number);
    note_unseen_write(table, row->ending.stamp, snapshot);
    PredicateLockTID(table, &tid, snapshot, row->entry.inserter.xid);
    return true;
}

static bool is_dirty_visible(const DamsonColdRow *row, Snapshot snapshot)
{
    snapshot->xmin = snapshot->xmax = InvalidTransactionId;
    snapshot->speculativeToken = 0;
    if (row->entry.inserter.fate == DAMSON_RUNNING)
        snapshot->xmin = row->entry.inserter.xid;
    else if (row->ending.stamp.fate == DAMSON_RUNNING)
        snapshot->xmax = row->ending.stamp.xid;
    return !damson_is_done(row->ending.stamp);
}

bool damson_cold_row_is_visible(Relation table, const DamsonColdRow *row, Snapshot snapshot)
{
    switch (snapshot->snapshot_type) {
    case SNAPSHOT_MVCC:
        return is_in_snapshot(table, row, snapshot);
    case SNAPSHOT_SELF:
        return damson_is_done(row->entry.inserter) && !damson_is_done(row->ending.stamp);
    case SNAPSHOT_ANY:
        return true;
    case SNAPSHOT_DIRTY:
        return is_dirty_visible(row, snapshot);
    case SNAPSHOT_NON_VACUUMABLE:
        return !damson_is_seen_by_all(row->ending.stamp);
    default:
        elog(ERROR, "cannot read a stripe with a snapshot of type %d", snapshot->snapshot_type);
    }
}

/* Foreign keys and ON CONFLICT look at xmin. */
static void set_system_columns(Relation table, const DamsonColdRow *row, TupleTableSlot *slot)
{
    slot->tts_tableOid = RelationGetRelid(table);
    slot->tts_tid = damson_cold_tid(row->number);
    if (!TTS_IS_BUFFERTUPLE(slot) && !TTS_IS_HEAPTUPLE(slot))
        return;
    HeapTuple tuple = ((HeapTupleTableSlot *) slot)->tuple;
    bool has_ended = row->ending.stamp.fate != DAMSON_NOBODY;
    tuple->t_tableOid = slot->tts_tableOid;
    tuple->t_self = tuple->t_data->t_ctid = slot->tts_tid;
    HeapTupleHeaderSetXmin(tuple->t_data, row->entry.inserter.xid);
    HeapTupleHeaderSetXmax(tuple->t_data, has_ended ? row->ending.stamp.xid : InvalidTransactionId);
    HeapTupleHeaderSetCmin(tuple->t_data, row->entry.inserter.command);
}

static bool is_dead(const DamsonColdRow *row)
{
    return damson_is_seen_by_all(row->ending.stamp);
}

/* A file goes when its writer aborts, or when no MVCC snapshot can see a stripe that was replaced.
 * Another kind of snapshot holds back neither. */
bool damson_read_cold_row(Relation table, const DamsonColdRow *row, TupleTableSlot *slot)
{
    const DamsonEntry *entry = &row->entry;
    uint32 position = (uint32) (row->number - entry->first_row);
    bool may_be_gone =
        entry->inserter.fate == DAMSON_RUNNING || entry->deleter.fate == DAMSON_COMMITTED;
    if (!damson_read_cached_row(table, entry, position, may_be_gone, slot))
        return false;
    ExecMaterializeSlot(slot);
    set_system_columns(table, row, slot);
    return true;
}

bool damson_fetch_cold_row(Relation table, const ItemPointerData *tid, Snapshot snapshot,
                           TupleTableSlot *slot, bool *all_dead)
{
    DamsonColdRow row;
    bool exists = snapshot->snapshot_type == SNAPSHOT_ANY
                      ? find_stripe(table, tid, &row)
                      : damson_find_cold_row(table, tid, &row, NULL);
    bool visible = exists && damson_cold_row_is_visible(table, &row, snapshot);
    if (all_dead)
        *all_dead = !visible && (!exists || is_dead(&row));
    if (!visible)
        return false;
    if (damson_read_cold_row(table, &row, slot))
        return true;
    if (IsMVCCSnapshot(snapshot))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE),
                errmsg("stripe file \"%s\" is missing", damson_entry_file(&row.entry).path));
    return false;
}

bool damson_cold_row_is_dead(Relation table, const ItemPointerData *tid)
{
    DamsonColdRow row;
    return !damson_find_cold_row(table, tid, &row, NULL) || is_dead(&row);
}
