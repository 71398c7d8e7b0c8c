#include "postgres.h"

#include "access/heapam.h"
#include "port/atomics.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "table/checked.h"
#include "table/cold_row.h"
#include "table/local.h"
#include "table/scan.h"
#include "table/stripe_rows.h"

typedef struct {
    TableScanDescData base;
    TableScanDesc heap;
    uint64 rows_left;
    MemoryContext context; /* for what follows */

    DamsonVisibleStripe *stripes; /* NULL while the hot rows last */
    uint32 stripe_count;
    uint32 next_stripe;
    DamsonStripeRows *rows;
} TableScan;

typedef struct {
    ParallelBlockTableScanDescData heap;
    pg_atomic_uint64 next_row; /* the stripes that start below it are claimed */
} SharedScan;

TableScanDesc damson_scan_begin(Relation table, Snapshot snapshot, int key_count, ScanKey keys,
                                ParallelTableScanDesc parallel, uint32 flags)
{
    damson_check_readable(table);
    if (key_count > 0 || (flags & SO_TYPE_SAMPLESCAN))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("this kind of scan is not supported yet on Damson table \"%s\"",
                       RelationGetRelationName(table)));
    TableScan *scan = palloc(sizeof *scan);
    *scan = (TableScan){
        .base = {.rs_rd = table,
                 .rs_snapshot = snapshot,
                 .rs_flags = flags,
                 .rs_parallel = parallel},
        .heap = heap_beginscan(table, snapshot, 0, NULL, parallel, flags),
        .rows_left = damson_rows_are_checked(RelationGetRelid(table)) ? 1 : PG_UINT64_MAX,
        .context =
            AllocSetContextCreate(CurrentMemoryContext, "Damson scan", ALLOCSET_SMALL_SIZES)};
    return &scan->base;
}

bool damson_scan_next_hot(TableScanDesc scan, TupleTableSlot *slot)
{
    return heap_getnextslot(((TableScan *) scan)->heap, ForwardScanDirection, slot);
}

/* Workers' lists differ only in stripes that nobody can see. */
bool damson_scan_claim(TableScanDesc scan, const DamsonVisibleStripe *stripe)
{
    SharedScan *shared = (SharedScan *) scan->rs_parallel;
    if (shared == NULL)
        return true;
    uint64 next_row = pg_atomic_read_u64(&shared->next_row);
    while (next_row <= stripe->first_row)
        if (pg_atomic_compare_exchange_u64(&shared->next_row, &next_row, stripe->first_row + 1))
            return true;
    return false;
}

static bool never(DamsonStamp stamp)
{
    return false;
}

static void list_stripes(TableScan *scan)
{
    Relation table = scan->base.rs_rd;
    if (scan->base.rs_snapshot->snapshot_type != SNAPSHOT_ANY) {
        scan->stripes = damson_visible_rows(table, scan->base.rs_snapshot, &scan->stripe_count);
        return;
    }
    const DamsonEntry *entries = damson_directory_list(table, NULL, &scan->stripe_count);
    scan->stripes = damson_stripes_less_marked(table, entries, scan->stripe_count, NULL, never);
}

static void close_stripe(TableScan *scan)
{
    if (scan->rows)
        damson_stripe_rows_end(scan->rows);
    scan->rows = NULL;
}

static bool open_next_stripe(TableScan *scan)
{
    MemoryContext caller = MemoryContextSwitchTo(scan->context);
    close_stripe(scan);
    if (scan->stripes == NULL)
        list_stripes(scan);
    while (scan->rows == NULL && scan->next_stripe < scan->stripe_count) {
        const DamsonVisibleStripe *stripe = &scan->stripes[scan->next_stripe++];
        if (damson_scan_claim(&scan->base, stripe))
            scan->rows = damson_stripe_rows_begin(scan->base.rs_rd, stripe, NULL,
                                                  !IsMVCCSnapshot(scan->base.rs_snapshot));
    }
    MemoryContextSwitchTo(caller);
    return scan->rows != NULL;
}

bool damson_scan_next(TableScanDesc base, ScanDirection direction, TupleTableSlot *slot)
{
    TableScan *scan = (TableScan *) base;
    if (!ScanDirectionIsForward(direction))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("Damson table \"%s\" cannot be scanned backward",
                       RelationGetRelationName(base->rs_rd)));
    if (scan->rows_left == 0) {
        ExecClearTuple(slot);
        return false;
    }
    scan->rows_left--;
    if (scan->stripes == NULL && damson_scan_next_hot(base, slot))
        return true;
    do {
        if (scan->rows && damson_stripe_rows_next(scan->rows, slot))
            return true;
    } while (open_next_stripe(scan));
    return false;
}

void damson_scan_restart(TableScanDesc base, ScanKey keys, bool set_parameters, bool allow_strategy,
                         bool allow_sync, bool allow_page_mode)
{
    TableScan *scan = (TableScan *) base;
    heap_rescan(scan->heap, keys, set_parameters, allow_strategy, allow_sync, allow_page_mode);
    close_stripe(scan);
    MemoryContextReset(scan->context);
    scan->stripes = NULL;
    scan->next_stripe = 0;
}

void damson_scan_end(TableScanDesc base)
{
    TableScan *scan = (TableScan *) base;
    close_stripe(scan);
    heap_endscan(scan->heap);
    MemoryContextDelete(scan->context);
    pfree(scan);
}

bool damson_scan_tid_is_valid(TableScanDesc scan, ItemPointer tid)
{
    return damson_is_cold(tid)
               ? damson_is_valid_cold(tid)
               : GetHeapamTableAmRoutine()->tuple_tid_valid(((TableScan *) scan)->heap, tid);
}

/* A hot version may have been pruned, and its place taken. */
static bool was_written_by(TableScanDesc scan, ItemPointer tid, TransactionId writer)
{
    HeapTupleData tuple = {.t_self = *tid};
    Buffer buffer;
    if (!damson_scan_tid_is_valid(scan, tid) ||
        !heap_fetch(scan->rs_rd, SnapshotAny, &tuple, &buffer, false))
        return false;
    bool matches = HeapTupleHeaderGetRawXmin(tuple.t_data) == writer;
    ReleaseBuffer(buffer);
    return matches;
}

static void follow_updates(TableScanDesc scan, ItemPointer tid)
{
    Relation table = scan->rs_rd;
    ItemPointerData next = *tid;
    while (damson_is_cold(&next)) {
        DamsonColdRow row;
        if (!damson_find_cold_row(table, &next, &row, NULL))
            return;
        if (damson_cold_row_is_visible(table, &row, scan->rs_snapshot))
            *tid = next;
        if (row.ending.stamp.fate == DAMSON_NOBODY || row.ending.kind != DAMSON_MARK_UPDATE)
            return;
        next = row.ending.successor;
        if (!damson_is_cold(&next) && !was_written_by(scan, &next, row.ending.stamp.xid))
            return;
    }
    heap_get_latest_tid(((TableScan *) scan)->heap, &next);
    TupleTableSlot *slot = table_slot_create(table, NULL);
    if (damson_local_fetch(table, &next, scan->rs_snapshot, slot))
        *tid = next;
    ExecDropSingleTupleTableSlot(slot);
}

static bool is_seen_or_ended_by_us(TableScanDesc scan, ItemPointer tid)
{
    TupleTableSlot *slot = table_slot_create(scan->rs_rd, NULL);
    bool is_null;
    bool found = damson_local_fetch(scan->rs_rd, tid, scan->rs_snapshot, slot) ||
                 (damson_local_fetch(scan->rs_rd, tid, SnapshotAny, slot) &&
                  TransactionIdIsCurrentTransactionId(DatumGetTransactionId(
                      slot_getsysattr(slot, MaxTransactionIdAttributeNumber, &is_null))));
    ExecDropSingleTupleTableSlot(slot);
    return found;
}

/* A cursor without row locks does not keep its rows from being sealed, and a row that has moved
 * must not pass for deleted. */
void damson_scan_latest_tid(TableScanDesc scan, ItemPointer tid)
{
    follow_updates(scan, tid);
    if (!CheckRelationLockedByMe(scan->rs_rd, RowShareLock, false) &&
        !is_seen_or_ended_by_us(scan, tid))
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("the cursor's row was deleted or moved concurrently"),
                errhint("Declare the cursor FOR UPDATE."));
}

Size damson_parallel_scan_size(Relation table)
{
    return sizeof(SharedScan);
}

Size damson_parallel_scan_prepare(Relation table, ParallelTableScanDesc parallel)
{
    table_block_parallelscan_initialize(table, parallel);
    pg_atomic_init_u64(&((SharedScan *) parallel)->next_row, 0);
    return sizeof(SharedScan);
}

void damson_parallel_scan_restart(Relation table, ParallelTableScanDesc parallel)
{
    table_block_parallelscan_reinitialize(table, parallel);
    pg_atomic_write_u64(&((SharedScan *) parallel)->next_row, 0);
}
