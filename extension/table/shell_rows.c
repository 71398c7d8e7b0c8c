#include "postgres.h"

#include "common/pg_prng.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat/calls.h"
#include "table/copies.h"
#include "table/estimate.h"
#include "table/shell_keys.h"
#include "table/shell_rows.h"
#include "table/tid.h"

/* What the segment said of the last row that was stored. The executor asks before the next. */
static struct {
    ItemPointerData tid;
    CommandId command;
    bool was_left_out;
    List *doubts; /* indexes; in TopMemoryContext */
} last;

typedef struct {
    Oid relid;
    ItemPointerData origin; /* the first version on its segment that the cursor led to */
    ItemPointerData newest;
    TransactionId mover; /* its savepoint may be rolled back */
} Move;

/* No chain of versions leads from one segment to another, so the moves that WHERE CURRENT OF makes
 * are kept, in their transaction's memory. */
static struct {
    LocalTransactionId transaction;
    Move current;
    List *moves;
} cursors;

static int segment_of(const ItemPointerData *tid)
{
    return (int) dm_row_segment(damson_shell_row_id(tid));
}

static bool is_replicated(const DamsonCall *call)
{
    return call->placement->distribution == DAMSON_REPLICATED;
}

static void ask_about(DamsonCall *call, const ItemPointerData *tid, DamsonAsk ask)
{
    ask.row_id = damson_shell_row_id(tid);
    damson_call_ask(call, ask);
}

void damson_store_shell_row(DamsonCall *call, int64 row_id, DamsonImage image, TupleTableSlot *slot)
{
    damson_image_to_slot(&call->columns, image, slot, call->arena);
    slot->tts_tid = damson_shell_tid(row_id);
    slot->tts_tableOid = RelationGetRelid(call->table);
}

bool damson_shell_tid_is_valid(Relation table, ItemPointer tid)
{
    return ItemPointerIsValid(tid) &&
           ItemPointerGetOffsetNumber(tid) <= 1 << DAMSON_SHELL_OFFSET_BITS &&
           segment_of(tid) < damson_placement(table)->segment_count;
}

bool damson_shell_fetch(Relation table, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot)
{
    bool sees_any = snapshot->snapshot_type == SNAPSHOT_ANY;
    if (!sees_any && !IsMVCCSnapshot(snapshot))
        elog(ERROR, "cannot fetch a distributed row under this kind of snapshot");
    DamsonCall call = damson_call_begin(table);
    int64 row_id = damson_shell_row_id(tid);
    DamsonImage image = sees_any ? damson_recall_row(table, row_id) : (DamsonImage){0};
    if (image.bytes == 0) {
        DmReader results;
        damson_call_ask(&call, (DamsonAsk){.operation = DAMSON_FETCH,
                                           .sight = sees_any ? DAMSON_SEE_ANY : DAMSON_SEE_SNAPSHOT,
                                           .count = 1});
        dm_put_u64(&call.request, row_id);
        damson_call(&call, segment_of(tid), snapshot, InvalidCommandId, &results);
        image = damson_get_image(&results);
        if (image.bytes > 0)
            damson_remember_row(table, row_id, image);
    }
    if (image.bytes > 0)
        damson_store_shell_row(&call, row_id, image, slot);
    damson_call_end(&call);
    return image.bytes > 0;
}

static DamsonAnswer ask_under(Relation table, ItemPointer tid, DamsonOperation operation,
                              Snapshot snapshot)
{
    DamsonCall call = damson_call_begin(table);
    ask_about(&call, tid, (DamsonAsk){.operation = operation});
    DamsonAnswer answer = damson_call(&call, segment_of(tid), snapshot, InvalidCommandId, NULL);
    damson_call_end(&call);
    return answer;
}

static const Move *find_move(Relation table, ItemPointer origin)
{
    for (int at = list_length(cursors.moves) - 1; at >= 0; at--) {
        Move *move = list_nth(cursors.moves, at);
        if (move->relid == RelationGetRelid(table) && ItemPointerEquals(&move->origin, origin) &&
            TransactionIdIsCurrentTransactionId(move->mover))
            return move;
    }
    return NULL;
}

void damson_shell_follow(Relation table, ItemPointer tid, Snapshot snapshot)
{
    /* Without that lock the segments were free to move the row, and to reuse its TID. */
    if (!CheckRelationLockedByMe(table, RowShareLock, false))
        ereport(
            ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("WHERE CURRENT OF on distributed table \"%s\" needs a cursor that locks rows",
                   RelationGetRelationName(table)),
            errhint("Declare the cursor FOR UPDATE."));
    if (cursors.transaction != damson_own_transaction())
        cursors.moves = NIL;
    cursors.transaction = damson_own_transaction();
    DamsonAnswer answer = ask_under(table, tid, DAMSON_FOLLOW, snapshot);
    for (const Move *move; answer.result != TM_Ok && (move = find_move(table, tid));) {
        *tid = move->newest;
        answer = ask_under(table, tid, DAMSON_FOLLOW, snapshot);
    }
    cursors.current = (Move){.relid = RelationGetRelid(table),
                             .origin = *tid,
                             .newest = damson_shell_tid(answer.row_id)};
    *tid = cursors.current.newest;
}

static void note_move(Relation table, ItemPointer from, ItemPointerData to)
{
    if (cursors.transaction != damson_own_transaction() ||
        cursors.current.relid != RelationGetRelid(table) ||
        !ItemPointerEquals(&cursors.current.newest, from))
        return;
    MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
    Move *move = palloc(sizeof *move);
    *move = (Move){cursors.current.relid, cursors.current.origin, to, GetCurrentTransactionId()};
    cursors.moves = lappend(cursors.moves, move);
    MemoryContextSwitchTo(caller);
}

void damson_shell_check_conflict_visible(Relation table, ItemPointer tid, Snapshot snapshot)
{
    if (!IsMVCCSnapshot(snapshot))
        elog(ERROR, "cannot check a distributed row under this kind of snapshot");
    if (ask_under(table, tid, DAMSON_CHECK_SEEN, snapshot).result != TM_Ok)
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("could not serialize access due to concurrent update"));
}

static void note_stored(DamsonCall *call, const DamsonAnswer *answer, DmReader *results,
                        DamsonImage image, TupleTableSlot *slot)
{
    slot->tts_tid = damson_shell_tid(answer->row_id);
    slot->tts_tableOid = RelationGetRelid(call->table);
    list_free(last.doubts);
    last.doubts = NIL;
    last.tid = slot->tts_tid;
    last.was_left_out = answer->result != TM_Ok;
    for (uint32 at = 0; at < answer->count; at++) {
        Oid index = damson_get_index(results, call->table);
        MemoryContextSwitchTo(TopMemoryContext);
        last.doubts = lappend_oid(last.doubts, index);
        MemoryContextSwitchTo(call->memory);
    }
    if (!last.was_left_out)
        damson_remember_row(call->table, answer->row_id, image);
}

bool damson_has_doubts(void)
{
    return last.doubts != NIL;
}

/* To doubt costs no more than a recheck, so any other row is in doubt. */
bool damson_is_in_doubt(const ItemPointerData *tid, Oid index)
{
    return !ItemPointerEquals(unconstify(ItemPointerData *, tid), &last.tid) || last.was_left_out ||
           list_member_oid(last.doubts, index);
}

void damson_shell_recheck(Relation table, ItemPointer tid, Oid index)
{
    DamsonCall call = damson_call_begin(table);
    ask_about(&call, tid, (DamsonAsk){.operation = DAMSON_RECHECK});
    damson_put_index(&call.request, index);
    damson_call(&call, segment_of(tid), NULL, InvalidCommandId, NULL);
    damson_call_end(&call);
}

static void send_to_other_copies(DamsonCall *call, int done, Snapshot snapshot, CommandId command)
{
    for (int segment = 0; segment < call->placement->segment_count; segment++)
        if (segment != done)
            damson_call_send(call, segment, snapshot, command);
}

static int home_of(DamsonCall *call, TupleTableSlot *slot)
{
    if (call->placement->distribution == DAMSON_HASHED)
        return damson_segment_of_row(call, slot);
    if (is_replicated(call))
        return damson_own_copy(call->placement);
    return (int) pg_prng_uint64_range(&pg_global_prng_state, 0, call->placement->segment_count - 1);
}

static void insert_at(DamsonCall *call, int segment, TupleTableSlot *slot, CommandId command,
                      const List *arbiters)
{
    DamsonImage image = damson_image_of(&call->columns, slot, call->arena);
    DmReader results;
    ListCell *cell;
    damson_call_ask(call, (DamsonAsk){.operation = DAMSON_INSERT, .count = list_length(arbiters)});
    damson_put_image(&call->request, image);
    foreach (cell, arbiters)
        damson_put_index(&call->request, lfirst_oid(cell));
    if (is_replicated(call))
        send_to_other_copies(call, segment, NULL, command);
    DamsonAnswer answer = damson_call(call, segment, NULL, command, &results);
    note_stored(call, &answer, &results, image, slot);
    last.command = command;
}

/* The writer of a replicated table has had its turn since it looked for conflicts. */
void damson_shell_try_insert(Relation table, TupleTableSlot *slot, CommandId command,
                             const List *arbiters)
{
    damson_queue_to_write(table);
    DamsonCall call = damson_call_begin(table);
    insert_at(&call, home_of(&call, slot), slot, command, is_replicated(&call) ? NIL : arbiters);
    damson_call_end(&call);
    if (!last.was_left_out)
        damson_note_row_change(table, 1);
}

void damson_shell_insert(Relation table, TupleTableSlot *slot, CommandId command)
{
    damson_shell_try_insert(table, slot, command, NIL);
}

void damson_shell_confirm_insert(Relation table, TupleTableSlot *slot)
{
    if (last.was_left_out)
        damson_shell_insert(table, slot, last.command);
}

/* The executor asks only whether xmax is its own. */
static TM_Result outcome(const DamsonAnswer *answer, TM_FailureData *failure)
{
    *failure = (TM_FailureData){.ctid = damson_shell_tid(answer->row_id),
                                .cmax = answer->command,
                                .traversed = answer->traversed};
    if (answer->result == TM_SelfModified)
        failure->xmax = GetCurrentTransactionId();
    return (TM_Result) answer->result;
}

/* Repeats a change in the other copies. They must see what the writers before us have left. */
static void change_twins(DamsonCall *call, int done, DamsonImage old_row, DamsonImage new_row,
                         CommandId command, Snapshot snapshot, bool moves_away)
{
    if (!is_replicated(call) || call->placement->segment_count == 1)
        return;
    damson_call_ask(
        call, (DamsonAsk){.operation = new_row.bytes ? DAMSON_UPDATE_TWIN : DAMSON_DELETE_TWIN,
                          .moves_away = moves_away});
    damson_put_image(&call->request, old_row);
    if (new_row.bytes)
        damson_put_image(&call->request, new_row);
    PushCopiedSnapshot(IsolationUsesXactSnapshot() ? snapshot : GetLatestSnapshot());
    GetActiveSnapshot()->curcid = command;
    send_to_other_copies(call, done, GetActiveSnapshot(), command);
    damson_call_answer(call, done == 0 ? 1 : 0, NULL);
    PopActiveSnapshot();
}

static TM_Result delete_row(DamsonCall *call, ItemPointer tid, CommandId command, Snapshot snapshot,
                            TM_FailureData *failure, bool moves_away)
{
    DmReader results;
    ask_about(call, tid,
              (DamsonAsk){.operation = DAMSON_DELETE,
                          .moves_away = moves_away,
                          .wants_old_row = is_replicated(call)});
    DamsonAnswer answer = damson_call(call, segment_of(tid), snapshot, command, &results);
    if (answer.result == TM_Ok)
        change_twins(call, segment_of(tid), damson_get_image(&results), (DamsonImage){0}, command,
                     snapshot, moves_away);
    return outcome(&answer, failure);
}

TM_Result damson_shell_delete(Relation table, ItemPointer tid, CommandId command, Snapshot snapshot,
                              TM_FailureData *failure, bool moves_away)
{
    damson_queue_to_write(table);
    DamsonCall call = damson_call_begin(table);
    TM_Result result = delete_row(&call, tid, command, snapshot, failure, moves_away);
    damson_call_end(&call);
    if (result == TM_Ok)
        damson_note_row_change(table, -1);
    return result;
}

static TM_Result update_in_place(DamsonCall *call, ItemPointer tid, TupleTableSlot *slot,
                                 CommandId command, Snapshot snapshot, TM_FailureData *failure,
                                 LockTupleMode *mode)
{
    DamsonImage image = damson_image_of(&call->columns, slot, call->arena);
    int segment = segment_of(tid);
    DmReader results;
    ask_about(call, tid,
              (DamsonAsk){.operation = DAMSON_UPDATE, .wants_old_row = is_replicated(call)});
    damson_put_image(&call->request, image);
    DamsonAnswer answer = damson_call(call, segment, snapshot, command, &results);
    *mode = (LockTupleMode) answer.lock_mode;
    if (answer.result == TM_Ok) {
        change_twins(call, segment, damson_get_image(&results), image, command, snapshot, false);
        note_stored(call, &answer, &results, image, slot);
    }
    return outcome(&answer, failure);
}

TM_Result damson_shell_update(Relation table, ItemPointer tid, TupleTableSlot *slot,
                              CommandId command, Snapshot snapshot, TM_FailureData *failure,
                              LockTupleMode *mode)
{
    damson_queue_to_write(table);
    DamsonCall call = damson_call_begin(table);
    int home =
        call.placement->distribution == DAMSON_HASHED ? home_of(&call, slot) : segment_of(tid);
    TM_Result result;
    if (home == segment_of(tid)) {
        result = update_in_place(&call, tid, slot, command, snapshot, failure, mode);
    } else {
        *mode = LockTupleExclusive;
        result = delete_row(&call, tid, command, snapshot, failure, true);
        if (result == TM_Ok) {
            insert_at(&call, home, slot, command, NIL);
            note_move(table, tid, slot->tts_tid);
        }
    }
    damson_call_end(&call);
    if (result == TM_Ok)
        pgstat_count_heap_update(table, false, false);
    return result;
}

TM_Result damson_shell_lock(Relation table, ItemPointer tid, Snapshot snapshot,
                            TupleTableSlot *slot, CommandId command, LockTupleMode mode,
                            LockWaitPolicy wait, uint8 flags, TM_FailureData *failure)
{
    if (!damson_queue_to_lock(table, mode, wait))
        return TM_WouldBlock;
    DamsonCall call = damson_call_begin(table);
    DmReader results;
    ask_about(
        &call, tid,
        (DamsonAsk){
            .operation = DAMSON_LOCK, .lock_mode = mode, .wait_policy = wait, .lock_flags = flags});
    DamsonAnswer answer = damson_call(&call, segment_of(tid), snapshot, command, &results);
    if (answer.result == TM_Ok) {
        DamsonImage image = damson_get_image(&results);
        damson_store_shell_row(&call, answer.row_id, image, slot);
        damson_remember_row(table, answer.row_id, image);
        *tid = slot->tts_tid;
    }
    damson_call_end(&call);
    return outcome(&answer, failure);
}
