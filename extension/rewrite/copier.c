#include "postgres.h"

#include "access/table.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/acting.h"
#include "rewrite/convert.h"
#include "rewrite/copier.h"
#include "rewrite/deal.h"
#include "rewrite/origins.h"

typedef struct {
    MemoryContext context; /* holds the round itself */
    MemoryContextCallback on_delete;
    DamsonRowSet to_copy;
    DamsonFiller *filler;
} Round;

static Round *open_round;

typedef struct {
    HTAB *stale;
    HTAB *to_copy;
    bool is_backfill;
    int64 rows_left;
} Gathering;

typedef struct {
    Relation table, shadow;
    DamsonConverter *converter; /* NULL if that is left to the coordinator */
    DamsonDealer *dealer;
    DamsonCopied copied;
} Copying;

static void forget_round(void *unused)
{
    open_round = NULL;
}

static Round *round_of(const DamsonErrand *errand)
{
    if (open_round)
        return open_round;
    Relation shadow = damson_open_shadow(errand->plan, RowExclusiveLock);
    MemoryContext context =
        AllocSetContextCreate(CurTransactionContext, "Damson round", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    Round *round = palloc(sizeof *round);
    *round = (Round){.context = context,
                     .on_delete.func = forget_round,
                     .filler = damson_filler(shadow, errand->command)};
    MemoryContextRegisterResetCallback(context, &round->on_delete);
    MemoryContextSwitchTo(caller);
    table_close(shadow, NoLock);
    return open_round = round;
}

static DamsonVerdict count_change(void *rows, const DamsonChange *change)
{
    *(uint64 *) rows += change->count;
    return DAMSON_KEEP_CHANGE;
}

void damson_count_changes(DamsonErrand *errand)
{
    uint64 rows = 0;
    Relation table = table_open(errand->table, AccessShareLock);
    damson_visit_changes(table, DAMSON_ROW_ENDED, errand->snapshot, count_change, &rows);
    damson_visit_changes(table, DAMSON_ROW_ADDED, errand->snapshot, count_change, &rows);
    table_close(table, NoLock);
    dm_put_u64(&errand->results, rows);
}

/* A hot row's TID may have gone to a new row, whose writer has copied it (invariant 4). */
static DamsonVerdict take_ended(void *state, const DamsonChange *change)
{
    const Gathering *gathering = state;
    damson_gather_change(gathering->stale, change);
    if (!gathering->is_backfill && !(change->first & DAMSON_COLD_ROW_LIMIT))
        damson_gather_change(gathering->to_copy, change);
    return DAMSON_TAKE_CHANGE;
}

static DamsonVerdict take_added(void *state, const DamsonChange *change)
{
    Gathering *gathering = state;
    if (gathering->rows_left <= 0)
        return DAMSON_STOP;
    gathering->rows_left -= change->count;
    damson_gather_change(gathering->stale, change);
    damson_gather_change(gathering->to_copy, change);
    return DAMSON_TAKE_CHANGE;
}

static void keep_to_copy(const DamsonErrand *errand, DamsonRowSet rows)
{
    Round *round = round_of(errand);
    size_t bytes = rows.count * sizeof(DamsonRowBlock);
    round->to_copy = (DamsonRowSet){
        .blocks = memcpy(MemoryContextAllocHuge(round->context, bytes), rows.blocks, bytes),
        .count = rows.count};
}

void damson_take_changes(DamsonErrand *errand)
{
    const DamsonTaking *taking = dm_get_bytes(&errand->operands, sizeof *taking);
    DamsonTaken taken = {.bookmark = taking->bookmark};
    Gathering gathering = {damson_gather_rows(), damson_gather_rows(), taking->backfill_rows > 0,
                           taking->added_rows};
    Relation table = table_open(errand->table, AccessShareLock);
    damson_visit_changes(table, DAMSON_ROW_ENDED, errand->snapshot, take_ended, &gathering);
    damson_visit_changes(table, DAMSON_ROW_ADDED, errand->snapshot, take_added, &gathering);
    DamsonRowSet to_copy =
        gathering.is_backfill
            ? damson_next_stretch(table, errand->snapshot, &taken.bookmark, taking->backfill_rows)
            : damson_gathered_rows(gathering.to_copy);
    table_close(table, NoLock);
    if (to_copy.count > 0)
        keep_to_copy(errand, to_copy);

    DamsonRowSet stale = damson_gathered_rows(gathering.stale);
    taken.has_rows_to_copy = to_copy.count > 0;
    dm_put_bytes(&errand->results, &taken, sizeof taken);
    dm_put_bytes(&errand->results, stale.blocks, stale.count * sizeof(DamsonRowBlock));
}

void damson_delete_stale_copies(DamsonErrand *errand)
{
    Relation shadow = damson_open_shadow(errand->plan, RowExclusiveLock);
    /* Opening the indexes folds the constants in their expressions. */
    DamsonActing acting = damson_act_as_owner(shadow);
    damson_delete_copies(shadow, (const DamsonRowBlock *) errand->operands.next,
                         errand->operands.left_bytes / sizeof(DamsonRowBlock), errand->command);
    damson_stop_acting(acting);
    table_close(shadow, NoLock);
}

static Copying begin_copying(const DamsonErrand *errand)
{
    const DamsonShadowPlan *plan = errand->plan;
    Copying copying = {.table = table_open(errand->table, AccessShareLock),
                       .shadow = damson_open_shadow(plan, RowExclusiveLock)};
    if (plan->converts_on_coordinator && damson_node_segment_id() >= 0) {
        copying.dealer = damson_dealer_to_coordinator(copying.table);
    } else {
        copying.converter = damson_converter(plan, copying.table, copying.shadow);
        copying.dealer =
            damson_dealer(plan, copying.table, copying.shadow, round_of(errand)->filler);
    }
    return copying;
}

static bool copy_row(void *state, TupleTableSlot *row, int64 id)
{
    Copying *copying = state;
    copying->copied.rows++;
    return damson_deal(copying->dealer,
                       copying->converter ? damson_convert(copying->converter, row) : row, id);
}

static void end_copying(Copying *copying, DmBuffer *results)
{
    dm_put_bytes(results, &copying->copied, sizeof copying->copied);
    damson_put_parcels(copying->dealer, results);
    if (copying->converter)
        damson_end_converting(copying->converter);
    table_close(copying->shadow, NoLock);
    table_close(copying->table, NoLock);
}

void damson_copy_rows(DamsonErrand *errand)
{
    Copying copying = begin_copying(errand);
    DamsonRowSet *rows = &round_of(errand)->to_copy;
    damson_read_rows(copying.table, errand->snapshot, rows, copy_row, &copying);
    copying.copied.has_more = rows->count > 0;
    end_copying(&copying, &errand->results);
}

void damson_convert_rows(DamsonErrand *errand)
{
    Copying copying = begin_copying(errand);
    damson_unpack(errand->operands, copying.table, copy_row, &copying);
    end_copying(&copying, &errand->results);
}

static bool store_copy(void *filler, TupleTableSlot *row, int64 origin)
{
    damson_fill(filler, row, origin);
    return true;
}

void damson_store_copies(DamsonErrand *errand)
{
    Relation shadow = damson_open_shadow(errand->plan, RowExclusiveLock);
    damson_unpack(errand->operands, shadow, store_copy, round_of(errand)->filler);
    table_close(shadow, NoLock);
}

void damson_finish_round(DamsonErrand *errand)
{
    Round *round = round_of(errand);
    damson_finish_filling(round->filler);
    MemoryContextDelete(round->context);
}
