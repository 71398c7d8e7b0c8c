#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "table/heap_fork.h"
#include "table/marks.h"
#include "table/move.h"
#include "table/store.h"
#include "table/stripe_rows.h"

#define LOCK_TRIES 5
#define LOCK_PAUSE_MS 4
#define LOCK_QUEUE_TIME "100ms"

/* A step can stop gathering rows at any time, but must then still sort and index those it has. */
#define STEP_ROWS ((uint64) 15 * DM_GROUP_ROWS)
#define COSTLY_STEP_ROWS ((uint64) 4 * DM_GROUP_ROWS)
#define CONTESTED_STEP_ROWS DM_GROUP_ROWS
#define STEP_MS 1000
#define CONTESTED_STEP_MS 200

typedef struct {
    Relation table;
    CommandId command;
    TransactionId horizon;
    DamsonStore *store;
    uint64 rows;
    uint64 row_limit;
    TimestampTz start;
} Step;

static bool queue_for_lock(Relation table)
{
    MemoryContext memory = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    volatile bool locked = true;
    BeginInternalSubTransaction(NULL);
    PG_TRY();
    {
        int level = NewGUCNestLevel();
        set_config_option("lock_timeout", LOCK_QUEUE_TIME, PGC_USERSET, PGC_S_SESSION,
                          GUC_ACTION_SAVE, true, ERROR, false);
        LockRelation(table, ExclusiveLock);
        CHECK_FOR_INTERRUPTS(); /* the time may have run out just as the lock came */
        AtEOXact_GUC(false, level);
        ReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(memory);
        ErrorData *error = CopyErrorData();
        FlushErrorState();
        RollbackAndReleaseCurrentSubTransaction();
        if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE &&
            error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED)
            ReThrowError(error);
        locked = false;
    }
    PG_END_TRY();
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
    return locked;
}

bool damson_lock_for_move(Relation table)
{
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (ConditionalLockRelation(table, ExclusiveLock))
            return true;
        pg_usleep(LOCK_PAUSE_MS * 1000L);
        CHECK_FOR_INTERRUPTS();
    }
    return queue_for_lock(table);
}

static bool is_full(const Step *step)
{
    if (step->rows == 0)
        return false;
    long elapsed_ms = TimestampDifferenceMilliseconds(step->start, GetCurrentTimestamp());
    if (step->rows >= step->row_limit || elapsed_ms >= STEP_MS)
        return true;
    return (step->rows >= CONTESTED_STEP_ROWS || elapsed_ms >= CONTESTED_STEP_MS) &&
           LockHasWaitersRelation(step->table, ExclusiveLock);
}

static void store_row(Step *step, TupleTableSlot *slot)
{
    damson_store_row(step->store, slot);
    step->rows++;
}

static void seal_row(void *state, TupleTableSlot *slot)
{
    Step *step = state;
    TM_FailureData failure;
    if (heap_delete(step->table, &slot->tts_tid, step->command, InvalidSnapshot, true, &failure,
                    true) != TM_Ok)
        elog(ERROR, "a row of table \"%s\" changed while it was being sealed",
             RelationGetRelationName(step->table));
    store_row(step, slot);
}

static void seal(Step *step, DamsonMoves *moves)
{
    DamsonHotReader reader = {
        .table = step->table, .horizon = step->horizon, .visit = seal_row, .state = step};
    BlockNumber blocks = damson_heap_fork_blocks(step->table);
    moves->end_block = Min(moves->end_block, blocks);
    while (moves->next_block < moves->end_block && !is_full(step))
        damson_read_hot_block(&reader, moves->next_block++);
}

/* Marks the rows that are not deleted, from `first` up to `end` in one block, and counts them. */
static uint32 mark_block(const Step *step, const DamsonVisibleStripe *stripe, uint64 first,
                         uint64 end)
{
    uint64 rows[DAMSON_BLOCK_WORDS] = {0};
    uint32 count = 0;
    for (uint64 number = first; number < end; number++) {
        if (!damson_bit_is_set(stripe->deleted, number - stripe->first_row)) {
            damson_set_bit(rows, number % DAMSON_COLD_ROWS_PER_BLOCK);
            count++;
        }
    }
    DamsonMark mark = {
        .kind = DAMSON_MARK_MOVE, .mode = LockTupleExclusive, .stamp.command = step->command};
    if (count > 0)
        damson_add_batch_mark(step->table, first, rows, &mark);
    return count;
}

/* Returns whether it got to the end. A later step finds the rows so far marked, and skips them. */
static bool move_stripe_rows(Step *step, const DamsonVisibleStripe *stripe)
{
    TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(step->table), &TTSOpsVirtual);
    DamsonStripeRows *reader = damson_stripe_rows_begin(step->table, stripe, NULL, false);
    uint64 first = stripe->first_row;
    uint64 stripe_end = first + stripe->file.rows;
    while (first < stripe_end && !is_full(step)) {
        uint64 end = Min(first + DAMSON_COLD_ROWS_PER_BLOCK, stripe_end);
        for (uint32 left = mark_block(step, stripe, first, end); left > 0; left--) {
            if (!damson_stripe_rows_next(reader, slot))
                elog(ERROR, "stripe \"%s\" has fewer rows than its entry", stripe->file.path);
            store_row(step, slot);
        }
        first = end;
    }
    damson_stripe_rows_end(reader);
    ExecDropSingleTupleTableSlot(slot);
    return first == stripe_end;
}

/* Returns whether it is done with the stripe. One that must stay is left with every row marked. */
static bool compact(Step *step, const DamsonEntry *entry)
{
    if (!damson_stripe_remains(step->table, entry))
        return true;
    DamsonWear wear = damson_stripe_wear(step->table, entry, step->horizon);
    if (wear.rows.deleted_count < entry->rows && !move_stripe_rows(step, &wear.rows))
        return false;
    pfree(unconstify(uint64 *, wear.rows.deleted));
    if (wear.unsettled_count == 0) {
        CommandCounterIncrement();
        damson_directory_remove_stripe(step->table, entry->first_row);
    }
    return true;
}

/* Nothing has changed for the user, but each row has left a dead version or index entry. */
static void count_as_dead(Relation table, uint64 rows)
{
    if (table->pgstat_info && table->pgstat_info->trans)
        table->pgstat_info->trans->tuples_deleted = 0;
    pgstat_update_heap_dead_tuples(table, -(int) rows);
}

uint64 damson_move_step(Relation table, DamsonMoves *moves)
{
    const DamsonPlacement *placement = damson_placement(table);
    bool is_costly = placement->order_count > 0 || RelationGetIndexList(table) != NIL;
    Step step = {.table = table,
                 .command = GetCurrentCommandId(true),
                 .horizon = GetOldestNonRemovableTransactionId(table),
                 .row_limit = is_costly ? COSTLY_STEP_ROWS : STEP_ROWS,
                 .start = GetCurrentTimestamp()};
    step.store = damson_store_begin(table, placement, step.command);
    damson_store_moved_rows(step.store);

    while (moves->stripe_count > 0 && !is_full(&step) && compact(&step, moves->stripes)) {
        moves->stripes++;
        moves->stripe_count--;
    }
    if (moves->stripe_count == 0)
        seal(&step, moves);
    if (damson_store_finish(step.store) != step.rows)
        elog(ERROR, "not every moved row of table \"%s\" was stored",
             RelationGetRelationName(table));

    /* What serializable transactions have read is now elsewhere. */
    TransferPredicateLocksToHeapRelation(table);
    count_as_dead(table, step.rows);
    return step.rows;
}
