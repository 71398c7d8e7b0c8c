#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "compat/calls.h"
#include "table/bulk_change.h"
#include "table/capture.h"
#include "table/estimate.h"
#include "table/indexer.h"
#include "table/local.h"
#include "table/marks.h"
#include "table/store.h"

/* Whoever looks up one row reads all batch marks of its block, so this bounds their number. */
#define BATCH_MARK_MIN_ROWS 8

struct DamsonBulkChange {
    MemoryContext context;
    MemoryContext scratch; /* for one batch */
    Relation table;
    CommandId command;
    Snapshot snapshot;
    DamsonIndexer *indexer;

    uint64 cold_updates;
    DamsonStore *new_versions; /* NULL while they are few enough for the heap */
    DamsonStore *new_rows;
};

/* One call's arguments. */
typedef struct {
    DamsonMarkKind kind;
    const ItemPointerData *tids;
    TupleTableSlot **rows;
    DamsonOutcome *outcomes;
} Batch;

typedef struct {
    uint64 number;
    uint32 at; /* in the batch */
} Target;

/* What the marks of one block say. */
typedef struct {
    CommandId command;
    uint64 changed[DAMSON_BLOCK_WORDS];
    uint64 contested[DAMSON_BLOCK_WORDS];
} BlockState;

DamsonBulkChange *damson_bulk_begin(Relation table, CommandId command, Snapshot snapshot)
{
    damson_check_writable(table);
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "Damson bulk change", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    DamsonBulkChange *change = palloc(sizeof *change);
    *change = (DamsonBulkChange){
        .context = context,
        .scratch = AllocSetContextCreate(context, "Damson batch", ALLOCSET_DEFAULT_SIZES),
        .table = table,
        .command = command,
        .snapshot = snapshot,
        .indexer = damson_indexer_begin(table)};
    MemoryContextSwitchTo(caller);
    return change;
}

static TM_Result try_row(DamsonBulkChange *change, const Batch *batch, uint32 at, bool wait,
                         TM_FailureData *failure)
{
    ItemPointerData tid = batch->tids[at];
    if (batch->kind != DAMSON_MARK_UPDATE)
        return damson_local_delete(change->table, &tid, change->command, change->snapshot,
                                   InvalidSnapshot, wait, failure, batch->kind == DAMSON_MARK_MOVE);
    LockTupleMode mode;
    TU_UpdateIndexes needs_entries;
    TM_Result result =
        damson_local_update(change->table, &tid, batch->rows[at], change->command, change->snapshot,
                            InvalidSnapshot, wait, failure, &mode, &needs_entries);
    if (result == TM_Ok && needs_entries != TU_None)
        damson_index_row(change->indexer, batch->rows[at]);
    return result;
}

/* A heap that may not wait gives up even on a row that only we have locked. */
static bool can_lock(DamsonBulkChange *change, ItemPointerData tid)
{
    TM_FailureData failure;
    TupleTableSlot *slot = table_slot_create(change->table, NULL);
    TM_Result result =
        damson_local_lock(change->table, &tid, change->snapshot, slot, change->command,
                          LockTupleExclusive, LockWaitSkip, 0, &failure);
    ExecDropSingleTupleTableSlot(slot);
    return result == TM_Ok;
}

static void change_row(DamsonBulkChange *change, const Batch *batch, uint32 at)
{
    TM_FailureData failure;
    TM_Result result = try_row(change, batch, at, false, &failure);
    if (result == TM_BeingModified && can_lock(change, batch->tids[at]))
        result = try_row(change, batch, at, true, &failure);
    if (result == TM_Ok)
        batch->outcomes[at] = DAMSON_CHANGED;
    else if (result == TM_SelfModified && failure.cmax == change->command)
        batch->outcomes[at] = DAMSON_ALREADY_CHANGED;
    else
        batch->outcomes[at] = DAMSON_CONTESTED;
}

static void note_mark(void *argument, const DamsonMark *mark, uint64 start, const uint64 *rows)
{
    BlockState *block = argument;
    bool is_ours = mark->stamp.fate == DAMSON_OURS;
    if (is_ours && mark->kind == DAMSON_MARK_LOCK)
        return;
    uint64 *bits =
        is_ours && mark->stamp.command == block->command ? block->changed : block->contested;
    for (int word = 0; word < DAMSON_BLOCK_WORDS; word++)
        bits[word] |= rows[word];
}

static bool stripe_was_replaced(DamsonBulkChange *change, uint64 number)
{
    DamsonEntry stripe;
    if (!damson_directory_find(change->table, number, &stripe))
        elog(ERROR, "attempted to change invisible tuple");
    return stripe.deleter.fate != DAMSON_NOBODY;
}

static void read_marks(Relation table, const Target *targets, uint32 count, BlockState *block)
{
    uint64 numbers[BATCH_MARK_MIN_ROWS];
    if (count >= BATCH_MARK_MIN_ROWS) {
        damson_visit_marks(table, targets->number, targets->number, NULL, note_mark, block);
        return;
    }
    for (uint32 at = 0; at < count; at++)
        numbers[at] = targets[at].number;
    damson_visit_marks_of(table, numbers, count, note_mark, block);
}

static void add_single_marks(Relation table, const Batch *batch, const Target *targets,
                             uint32 count, DamsonMark mark)
{
    for (const Target *target = targets; target < targets + count; target++) {
        if (batch->outcomes[target->at] != DAMSON_CHANGED)
            continue;
        damson_add_mark(table, target->number, &mark);
        if (mark.kind == DAMSON_MARK_UPDATE)
            mark.successor = damson_cold_tid(damson_cold_number(&mark.successor) + 1);
    }
}

static void mark_block(DamsonBulkChange *change, const Batch *batch, const Target *targets,
                       uint32 count, DamsonMark mark)
{
    uint64 claimed[DAMSON_BLOCK_WORDS] = {0};
    uint32 claimed_count = 0;
    BlockState block = {.command = change->command};
    if (stripe_was_replaced(change, targets->number))
        memset(block.contested, 0xFF, sizeof block.contested);

    damson_lock_cold_block(change->table, targets->number);
    read_marks(change->table, targets, count, &block);
    for (const Target *target = targets; target < targets + count; target++) {
        uint64 offset = target->number % DAMSON_COLD_ROWS_PER_BLOCK;
        DamsonOutcome *outcome = &batch->outcomes[target->at];
        if (damson_bit_is_set(block.changed, offset) || damson_bit_is_set(claimed, offset)) {
            *outcome = DAMSON_ALREADY_CHANGED;
        } else if (damson_bit_is_set(block.contested, offset)) {
            *outcome = DAMSON_CONTESTED;
        } else {
            *outcome = DAMSON_CHANGED;
            damson_set_bit(claimed, offset);
            claimed_count++;
        }
    }
    if (claimed_count >= BATCH_MARK_MIN_ROWS)
        damson_add_batch_mark(change->table, targets->number, claimed, &mark);
    else
        add_single_marks(change->table, batch, targets, count, mark);
    damson_unlock_cold_block(change->table, targets->number);
    damson_capture_ended_block(change->table, targets->number, claimed, change->command);
}

/* The marks take the key, changed or not: FOR KEY SHARE cannot be carried over to a cold row. */
static void change_block(DamsonBulkChange *change, const Batch *batch, const Target *targets,
                         uint32 count)
{
    bool is_update = batch->kind == DAMSON_MARK_UPDATE;
    DamsonMark mark = {
        .kind = batch->kind, .mode = LockTupleExclusive, .stamp.command = change->command};
    if (is_update)
        mark.successor = damson_cold_tid(damson_store_promise(change->new_versions, count));
    mark_block(change, batch, targets, count, mark);

    for (const Target *target = targets; target < targets + count; target++) {
        if (batch->outcomes[target->at] != DAMSON_CHANGED)
            continue;
        ItemPointerData tid = batch->tids[target->at];
        if (IsolationIsSerializable())
            CheckForSerializableConflictIn(change->table, &tid, ItemPointerGetBlockNumber(&tid));
        if (is_update) {
            damson_store_row(change->new_versions, batch->rows[target->at]);
            pgstat_count_heap_update(change->table, false, false);
        } else {
            damson_note_row_change(change->table, -1);
        }
    }
}

/* Of two for one row, the earlier wins. */
static int compare_targets(const void *a, const void *b)
{
    const Target *x = a;
    const Target *y = b;
    if (x->number != y->number)
        return x->number < y->number ? -1 : 1;
    return (int) x->at - (int) y->at;
}

static void change_by_block(DamsonBulkChange *change, const Batch *batch, Target *targets,
                            uint32 count)
{
    qsort(targets, count, sizeof *targets, compare_targets);
    for (uint32 first = 0, end = 0; first < count; first = end) {
        uint64 block_end = damson_block_boundary(targets[first].number + 1);
        while (end < count && targets[end].number < block_end)
            end++;
        change_block(change, batch, targets + first, end - first);
    }
}

static DamsonStore *begin_store(DamsonBulkChange *change, const DamsonPlacement *placement)
{
    MemoryContext caller = MemoryContextSwitchTo(change->context);
    DamsonStore *store = damson_store_begin(change->table, placement, change->command);
    MemoryContextSwitchTo(caller);
    return store;
}

static bool updates_are_many(DamsonBulkChange *change, uint32 count)
{
    change->cold_updates += count;
    if (change->new_versions == NULL && change->cold_updates >= DAMSON_STRIPE_MIN_ROWS) {
        change->new_versions = begin_store(change, NULL);
        damson_store_keep_cold(change->new_versions);
    }
    return change->new_versions != NULL;
}

static void change_batch(DamsonBulkChange *change, Batch batch, uint32 count)
{
    CHECK_FOR_INTERRUPTS();
    (void) GetCurrentTransactionId();
    MemoryContext caller = MemoryContextSwitchTo(change->scratch);
    Target *cold = palloc(count * sizeof *cold);
    uint32 cold_count = 0;
    for (uint32 at = 0; at < count; at++) {
        if (damson_is_cold(&batch.tids[at]))
            cold[cold_count++] = (Target){damson_cold_number(&batch.tids[at]), at};
        else
            change_row(change, &batch, at);
    }
    if (batch.kind != DAMSON_MARK_UPDATE || updates_are_many(change, cold_count)) {
        change_by_block(change, &batch, cold, cold_count);
    } else {
        for (uint32 at = 0; at < cold_count; at++)
            change_row(change, &batch, cold[at].at);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextReset(change->scratch);
}

void damson_bulk_delete(DamsonBulkChange *change, const ItemPointerData *tids, uint32 count,
                        bool move_away, DamsonOutcome *outcomes)
{
    DamsonMarkKind kind = move_away ? DAMSON_MARK_MOVE : DAMSON_MARK_DELETE;
    change_batch(change, (Batch){kind, tids, NULL, outcomes}, count);
}

void damson_bulk_update(DamsonBulkChange *change, const ItemPointerData *tids,
                        TupleTableSlot **rows, uint32 count, DamsonOutcome *outcomes)
{
    change_batch(change, (Batch){DAMSON_MARK_UPDATE, tids, rows, outcomes}, count);
}

void damson_bulk_insert(DamsonBulkChange *change, TupleTableSlot **rows, uint32 count)
{
    if (change->new_rows == NULL)
        change->new_rows = begin_store(change, damson_placement(change->table));
    for (uint32 at = 0; at < count; at++)
        damson_store_row(change->new_rows, rows[at]);
    damson_tally_rows(change->table, count);
}

void damson_bulk_finish(DamsonBulkChange *change)
{
    MemoryContext caller = MemoryContextSwitchTo(change->scratch);
    if (change->new_versions)
        damson_store_finish(change->new_versions);
    if (change->new_rows)
        damson_store_finish(change->new_rows);
    damson_indexer_end(change->indexer);
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(change->context);
}
