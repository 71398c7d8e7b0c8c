#include "postgres.h"

#include "access/amapi.h"
#include "access/genam.h"
#include "access/heapam.h"
#include "access/sysattr.h"
#include "catalog/index.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "catalog/acting.h"
#include "compat/btree.h"
#include "compat/calls.h"
#include "table/checked.h"
#include "table/index_build.h"
#include "table/indexer.h"
#include "table/marks.h"
#include "table/scan.h"
#include "table/stripe_rows.h"

typedef struct {
    Relation table;
    Relation index;
    IndexInfo *info;
    IndexBuildCallback callback;
    void *callback_state;

    EState *state;
    ExprState *predicate;
    TupleTableSlot *slot;
    double live_rows;

    BlockNumber roots_block;
    OffsetNumber roots[MaxHeapTuplesPerPage];
} Build;

static void begin_build(Build *build)
{
    build->state = CreateExecutorState();
    build->slot = table_slot_create(build->table, NULL);
    GetPerTupleExprContext(build->state)->ecxt_scantuple = build->slot;
    build->predicate = ExecPrepareQual(build->info->ii_Predicate, build->state);
    build->roots_block = InvalidBlockNumber;
}

static void end_build(Build *build)
{
    ExecDropSingleTupleTableSlot(build->slot);
    FreeExecutorState(build->state);
    build->info->ii_ExpressionsState = NIL; /* both were in that state */
    build->info->ii_PredicateState = NULL;
}

static Buffer buffer_of(const Build *build)
{
    return ((BufferHeapTupleTableSlot *) build->slot)->buffer;
}

static HeapTuple tuple_of(const Build *build)
{
    return ((HeapTupleTableSlot *) build->slot)->tuple;
}

/* An entry for a heap-only tuple names the start of its chain. The scan's pin keeps chains from
 * being pruned, but during a concurrent build they may grow. */
static ItemPointerData entry_tid(Build *build)
{
    ItemPointerData tid = build->slot->tts_tid;
    if (damson_is_cold(&tid) || !HeapTupleIsHeapOnly(tuple_of(build)))
        return tid;
    OffsetNumber *root = &build->roots[ItemPointerGetOffsetNumber(&tid) - 1];
    if (build->roots_block != ItemPointerGetBlockNumber(&tid) || *root == InvalidOffsetNumber) {
        LockBuffer(buffer_of(build), BUFFER_LOCK_SHARE);
        heap_get_root_tuples(BufferGetPage(buffer_of(build)), build->roots);
        LockBuffer(buffer_of(build), BUFFER_LOCK_UNLOCK);
        build->roots_block = ItemPointerGetBlockNumber(&tid);
    }
    if (*root == InvalidOffsetNumber)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("heap-only tuple at (%u,%u) in table \"%s\" has no parent",
                       build->roots_block, ItemPointerGetOffsetNumber(&tid),
                       RelationGetRelationName(build->table)));
    ItemPointerSetOffsetNumber(&tid, *root);
    return tid;
}

/* A row that is not alive is there for older snapshots, and takes no part in unique checks. */
static void add_entry(Build *build, bool is_alive)
{
    CHECK_FOR_INTERRUPTS();
    build->live_rows += is_alive;
    ResetPerTupleExprContext(build->state);
    if (!ExecQual(build->predicate, GetPerTupleExprContext(build->state)))
        return;
    Datum values[INDEX_MAX_KEYS];
    bool nulls[INDEX_MAX_KEYS];
    FormIndexDatum(build->info, build->slot, build->state, values, nulls);
    ItemPointerData tid = entry_tid(build);
    build->callback(build->index, &tid, values, nulls, is_alive, build->callback_state);
}

/* The build's lock keeps out other writers, so what is in progress is ours. A chain has one entry,
 * with its last version's values, and snapshots that see an earlier one must not use the index. */
static void add_hot_rows(Build *build, TableScanDesc scan)
{
    TransactionId horizon = GetOldestNonRemovableTransactionId(build->table);
    while (damson_scan_next_hot(scan, build->slot)) {
        LockBuffer(buffer_of(build), BUFFER_LOCK_SHARE);
        HTSV_Result state = HeapTupleSatisfiesVacuum(tuple_of(build), horizon, buffer_of(build));
        bool chain_goes_on = HeapTupleIsHotUpdated(tuple_of(build));
        LockBuffer(buffer_of(build), BUFFER_LOCK_UNLOCK);
        if (state == HEAPTUPLE_DEAD)
            continue;
        bool is_alive = state == HEAPTUPLE_LIVE || state == HEAPTUPLE_INSERT_IN_PROGRESS;
        if (chain_goes_on && !is_alive)
            build->info->ii_BrokenHotChain = true;
        else
            add_entry(build, is_alive);
    }
}

static Bitmapset *unused_columns(const Build *build)
{
    const IndexInfo *info = build->info;
    Bitmapset *used = NULL;
    pull_varattnos((Node *) info->ii_Expressions, 1, &used);
    pull_varattnos((Node *) info->ii_Predicate, 1, &used);
    for (int at = 0; at < info->ii_NumIndexAttrs; at++)
        if (info->ii_IndexAttrNumbers[at] != InvalidAttrNumber)
            used = bms_add_member(used, info->ii_IndexAttrNumbers[at] -
                                            FirstLowInvalidHeapAttributeNumber);
    return damson_unused_columns(build->table, used);
}

static void add_stripe(Build *build, const DamsonEntry *entry, const DamsonVisibleStripe *needed)
{
    bool is_replaced = damson_is_done(entry->deleter);
    DamsonStripeRows *rows =
        damson_stripe_rows_begin(build->table, needed, unused_columns(build), is_replaced);
    if (rows == NULL)
        return;
    const DamsonVisibleStripe *alive =
        damson_stripes_less_marked(build->table, entry, 1, NULL, damson_is_done);
    while (damson_stripe_rows_next(rows, build->slot)) {
        uint64 row = damson_cold_number(&build->slot->tts_tid) - entry->first_row;
        add_entry(build, !is_replaced && !damson_bit_is_set(alive->deleted, row));
    }
    damson_stripe_rows_end(rows);
}

static void add_cold_rows(Build *build, TableScanDesc scan)
{
    uint32 count;
    const DamsonEntry *entries = damson_directory_list(build->table, NULL, &count);
    const DamsonVisibleStripe *stripes =
        damson_stripes_less_marked(build->table, entries, count, NULL, damson_is_seen_by_all);
    for (uint32 at = 0; at < count; at++)
        if (damson_is_done(entries[at].inserter) && damson_scan_claim(scan, &stripes[at]))
            add_stripe(build, &entries[at], &stripes[at]);
}

static void add_visible_rows(Build *build, TableScanDesc scan)
{
    while (damson_scan_next_hot(scan, build->slot))
        add_entry(build, true);
    uint32 count;
    const DamsonVisibleStripe *stripes =
        damson_visible_rows(build->table, scan->rs_snapshot, &count);
    for (uint32 at = 0; at < count; at++) {
        if (!damson_scan_claim(scan, &stripes[at]))
            continue;
        DamsonStripeRows *rows =
            damson_stripe_rows_begin(build->table, &stripes[at], unused_columns(build), false);
        while (damson_stripe_rows_next(rows, build->slot))
            add_entry(build, true);
        damson_stripe_rows_end(rows);
    }
}

double damson_index_build_scan(Relation table, Relation index, IndexInfo *info, bool allow_sync,
                               bool any_visible, bool progress, BlockNumber first_block,
                               BlockNumber block_count, IndexBuildCallback callback,
                               void *callback_state, TableScanDesc scan)
{
    if (index->rd_indam->amgettuple == NULL) /* a bitmap cannot hold cold TIDs */
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("index method \"%s\" is not supported for Damson tables",
                       get_am_name(index->rd_rel->relam)),
                errhint("Use a B-tree."));
    if (scan == NULL && damson_rows_are_checked(RelationGetRelid(table)))
        return -1; /* which leaves the table's row count alone */
    Snapshot own_snapshot =
        scan == NULL && info->ii_Concurrent ? RegisterSnapshot(GetTransactionSnapshot()) : NULL;
    if (scan == NULL)
        scan = damson_scan_begin(table, own_snapshot ? own_snapshot : SnapshotAny, 0, NULL, NULL,
                                 SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE);

    Build build = {.table = table,
                   .index = index,
                   .info = info,
                   .callback = callback,
                   .callback_state = callback_state};
    begin_build(&build);
    if (IsMVCCSnapshot(scan->rs_snapshot)) {
        add_visible_rows(&build, scan);
    } else {
        add_hot_rows(&build, scan);
        add_cold_rows(&build, scan);
    }
    end_build(&build);
    damson_scan_end(scan);
    UnregisterSnapshot(own_snapshot);
    return build.live_rows;
}

/* The index's TIDs come sorted. The table's come by block, but a chain's start may be anywhere. */
typedef struct {
    Build *build;
    ValidateIndexState *state;
    ItemPointerData next; /* of the index */
    bool has_next;
    BlockNumber block;
    uint64 indexed[DAMSON_BLOCK_WORDS];
} Validation;

static void advance(Validation *validation)
{
    Datum value;
    bool is_null;
    validation->has_next =
        tuplesort_getdatum(validation->state->tuplesort, true, false, &value, &is_null, NULL);
    if (validation->has_next)
        itemptr_decode(&validation->next, DatumGetInt64(value));
}

static bool is_indexed(Validation *validation, ItemPointer tid)
{
    BlockNumber block = ItemPointerGetBlockNumber(tid);
    if (block != validation->block)
        memset(validation->indexed, 0, sizeof validation->indexed);
    validation->block = block;
    for (; validation->has_next && ItemPointerGetBlockNumber(&validation->next) <= block;
         advance(validation))
        if (ItemPointerGetBlockNumber(&validation->next) == block)
            damson_set_bit(validation->indexed, ItemPointerGetOffsetNumber(&validation->next) - 1);
    return damson_bit_is_set(validation->indexed, ItemPointerGetOffsetNumber(tid) - 1);
}

static void insert_entry(Relation index, ItemPointer tid, Datum *values, bool *nulls, bool is_alive,
                         void *argument)
{
    Validation *validation = argument;
    IndexInfo *info = validation->build->info;
    index_insert(index, values, nulls, tid, validation->build->table,
                 info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, info);
    validation->state->tups_inserted++;
}

void damson_index_validate_scan(Relation table, Relation index, IndexInfo *info, Snapshot snapshot,
                                ValidateIndexState *state)
{
    Build build = {.table = table, .index = index, .info = info, .callback = insert_entry};
    Validation validation = {.build = &build, .state = state};
    build.callback_state = &validation;
    damson_side_lock_for_index(table);
    TableScanDesc scan = damson_scan_begin(table, snapshot, 0, NULL, NULL,
                                           SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE);
    begin_build(&build);
    advance(&validation);
    while (damson_scan_next(scan, ForwardScanDirection, build.slot)) {
        ItemPointerData tid = entry_tid(&build);
        state->htups++;
        if (!is_indexed(&validation, &tid))
            add_entry(&build, true);
    }
    end_build(&build);
    damson_scan_end(scan);
}

typedef struct {
    Build build;
    const char *shown_name;
} CatchUp;

static bool can_conflict(const IndexInfo *info, const bool *nulls)
{
    return info->ii_Unique &&
           (info->ii_NullsNotDistinct || !memchr(nulls, true, info->ii_NumIndexKeyAttrs));
}

static _Noreturn void report_duplicate(const CatchUp *pass, Datum *values, bool *nulls)
{
    const char *key = BuildIndexValueDescription(pass->build.index, values, nulls);
    ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
            errmsg("could not create unique index \"%s\"", pass->shown_name),
            key ? errdetail("Key %s is duplicated.", key) : errdetail("Duplicate keys exist."),
            errtableconstraint(pass->build.table, pass->shown_name));
}

static void insert_checked(const CatchUp *pass, ItemPointer tid, Datum *values, bool *nulls,
                           IndexUniqueCheck check)
{
    const Build *build = &pass->build;
    MemoryContext memory = CurrentMemoryContext;
    PG_TRY();
    {
        index_insert(build->index, values, nulls, tid, build->table, check, false, build->info);
    }
    PG_CATCH();
    {
        if (geterrcode() != ERRCODE_UNIQUE_VIOLATION)
            PG_RE_THROW();
        MemoryContextSwitchTo(memory);
        FlushErrorState();
        report_duplicate(pass, values, nulls);
    }
    PG_END_TRY();
}

/* Upkeep indexes the rows that it moves without checking their keys, so those are checked here. */
static void insert_if_missing(Relation index, ItemPointer tid, Datum *values, bool *nulls,
                              bool is_alive, void *argument)
{
    const CatchUp *pass = argument;
    const Build *build = &pass->build;
    MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(build->state));
    if (!damson_btree_has_entry(index, values, nulls, tid))
        insert_checked(pass, tid, values, nulls,
                       build->info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO);
    else if (damson_is_cold(tid) && can_conflict(build->info, nulls))
        insert_checked(pass, tid, values, nulls, UNIQUE_CHECK_EXISTING);
    MemoryContextSwitchTo(caller);
}

static void catch_up_row(void *build)
{
    add_entry(build, true);
}

/* Index expressions and comparisons are the owner's code, which must not run as anybody else. */
uint64 damson_index_catch_up(Relation table, Oid index_id, const char *shown_name, DamsonWalk *walk,
                             uint64 batch_rows)
{
    DamsonActing acting = damson_act_as_owner(table);
    Relation index = index_open(index_id, RowExclusiveLock);
    CatchUp pass = {.build = {.table = table,
                              .index = index,
                              .info = BuildIndexInfo(index),
                              .callback = insert_if_missing,
                              .callback_state = &pass},
                    .shown_name = shown_name};
    damson_side_lock_for_index(table);
    begin_build(&pass.build);
    DamsonVisitor visitor = {pass.build.slot, unused_columns(&pass.build), catch_up_row,
                             &pass.build};
    uint64 rows = damson_walk_batch(table, walk, batch_rows, &visitor);
    end_build(&pass.build);
    index_close(index, NoLock);

    damson_stop_acting(acting);
    return rows;
}
