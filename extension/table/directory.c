#include "postgres.h"

#include "access/heapam.h"
#include "access/heapam_xlog.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/format_version.h"
#include "compat/calls.h"
#include "table/directory.h"
#include "table/marks.h"
#include "table/removal.h"
#include "table/stripe_files.h"

#define ENTRY_VERSION 1
#define ENTRY_COLUMNS 7

/* Keys that are no row's number. A counter keeps the next number where a stripe has its size. */
#define COUNTER_KEY (-3)
#define TALLY_KEY (-2)
#define SHELL_TALLY_KEY (-1)

/* As a heap tuple holds the columns, none of which is ever NULL. */
typedef struct {
    DamsonStorage storage;
    int64 first_row;
    int64 stripe_id;
    int64 rows;
    int64 bytes;
    int32 version;
} Row;

typedef struct {
    uint64 first;
    uint64 end;
} Range;

/* A writer asks for one stripe several times, and its lock keeps others from replacing it. */
static struct {
    LocalTransactionId transaction;
    SubTransactionId savepoint;
    RelFileLocator node;
    DamsonEntry entry;
} last;

Oid damson_directory_relid(void)
{
    return damson_side_relid(DAMSON_DIRECTORY);
}

static const Row *checked(const void *stored)
{
    const Row *row = stored;
    if (row)
        damson_check_format("a stripe directory entry", row->version, ENTRY_VERSION);
    return row;
}

static void begin_scan(DamsonSideScan *scan, Relation table, int64 low, int64 high,
                       Snapshot snapshot, LOCKMODE lock)
{
    damson_side_begin(scan, DAMSON_DIRECTORY, damson_storage(table), snapshot, lock);
    damson_side_seek(scan, low, high);
}

static const Row *next_row(DamsonSideScan *scan)
{
    return checked(damson_side_next(scan));
}

static DamsonEntry entry_at(const DamsonSideScan *scan, const Row *row)
{
    return (DamsonEntry){.id = row->stripe_id,
                         .first_row = row->first_row,
                         .rows = (uint32) row->rows,
                         .bytes = row->bytes,
                         .inserter = damson_side_inserter(scan),
                         .deleter = damson_side_deleter(scan)};
}

DmStripeFile damson_entry_file(const DamsonEntry *entry)
{
    return (DmStripeFile){.path = damson_stripe_path(entry->id),
                          .id = entry->id,
                          .bytes = entry->bytes,
                          .rows = entry->rows};
}

DamsonEntry *damson_directory_list(Relation table, Snapshot snapshot, uint32 *count)
{
    uint32 capacity = 16;
    DamsonEntry *entries = palloc(capacity * sizeof *entries);
    *count = 0;
    DamsonSideScan scan;
    begin_scan(&scan, table, SHELL_TALLY_KEY, PG_INT64_MAX, snapshot, AccessShareLock);
    for (const Row *row; (row = next_row(&scan));) {
        if (row->first_row == SHELL_TALLY_KEY)
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("the rows of table \"%s\" are on the segments",
                           RelationGetRelationName(table)));
        if (*count == capacity) {
            capacity *= 2;
            entries = repalloc(entries, capacity * sizeof *entries);
        }
        entries[(*count)++] = entry_at(&scan, row);
    }
    damson_side_end(&scan);
    return entries;
}

static bool holds(const DamsonEntry *entry, uint64 number)
{
    return number >= entry->first_row && number < entry->first_row + entry->rows;
}

static bool look_up(Relation table, uint64 number, DamsonEntry *entry)
{
    DamsonSideScan scan;
    begin_scan(&scan, table, 0, (int64) number, NULL, AccessShareLock);
    const Row *row = checked(damson_side_previous(&scan));
    *entry = row ? entry_at(&scan, row) : (DamsonEntry){0};
    damson_side_end(&scan);
    return holds(entry, number) && entry->inserter.fate != DAMSON_NOBODY;
}

bool damson_directory_find(Relation table, uint64 number, DamsonEntry *entry)
{
    if (last.transaction == damson_own_transaction() &&
        last.savepoint == GetCurrentSubTransactionId() &&
        RelFileLocatorEquals(last.node, table->rd_locator) && holds(&last.entry, number)) {
        *entry = last.entry;
        return true;
    }
    if (!look_up(table, number, entry))
        return false;
    if (entry->inserter.fate == DAMSON_COMMITTED && entry->deleter.fate == DAMSON_NOBODY &&
        CheckRelationLockedByMe(table, RowShareLock, true)) {
        last.transaction = damson_own_transaction();
        last.savepoint = GetCurrentSubTransactionId();
        last.node = table->rd_locator;
        last.entry = *entry;
    }
    return true;
}

int damson_compare_stripe_ids(const void *a, const void *b)
{
    uint64 a_id = *(const uint64 *) a;
    uint64 b_id = *(const uint64 *) b;
    return (a_id > b_id) - (a_id < b_id);
}

DmStripeFile *damson_visible_stripes(Relation table, Snapshot snapshot, uint32 *count)
{
    const DamsonEntry *entries = damson_directory_list(table, snapshot, count);
    DmStripeFile *files = palloc(*count * sizeof *files);
    for (uint32 at = 0; at < *count; at++)
        files[at] = damson_entry_file(&entries[at]);
    return files;
}

bool damson_has_rows_here(Relation table)
{
    uint32 stripe_count = 0;
    Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
    damson_visible_stripes(table, snapshot, &stripe_count);
    UnregisterSnapshot(snapshot);
    return stripe_count > 0 || RelationGetNumberOfBlocks(table) > 0;
}

static void add_row(const Row *row, CommandId command)
{
    Datum values[ENTRY_COLUMNS] = {[2] = Int64GetDatum(row->first_row),
                                   Int64GetDatum(row->stripe_id),
                                   Int64GetDatum(row->rows),
                                   Int64GetDatum(row->bytes),
                                   Int32GetDatum(ENTRY_VERSION)};
    damson_side_insert(DAMSON_DIRECTORY, row->storage, values, command);
}

void damson_directory_add_stripe(DamsonStorage storage, CommandId command, const DamsonEntry *entry)
{
    add_row(&(Row){.storage = storage,
                   .first_row = (int64) entry->first_row,
                   .stripe_id = (int64) entry->id,
                   .rows = entry->rows,
                   .bytes = (int64) entry->bytes},
            command);
    damson_remove_on_abort(entry->id);
}

void damson_directory_add_tally(DamsonStorage storage, bool is_shell, int64 rows)
{
    add_row(&(Row){.storage = storage,
                   .first_row = is_shell ? SHELL_TALLY_KEY : TALLY_KEY,
                   .rows = rows},
            GetCurrentCommandId(true));
}

void damson_directory_add_counter(DamsonStorage storage)
{
    add_row(&(Row){.storage = storage, .first_row = COUNTER_KEY}, GetCurrentCommandId(true));
}

DamsonTallies damson_directory_tallies(DamsonStorage storage, Snapshot snapshot)
{
    DamsonTallies tallies = {0};
    DamsonSideScan scan;
    damson_side_begin(&scan, DAMSON_DIRECTORY, storage, snapshot, AccessShareLock);
    damson_side_seek(&scan, COUNTER_KEY, SHELL_TALLY_KEY);
    for (const Row *row; (row = next_row(&scan));) {
        tallies.table_exists = true;
        tallies.count += row->first_row != COUNTER_KEY;
        tallies.rows += row->rows;
    }
    damson_side_end(&scan);
    return tallies;
}

int64 damson_directory_take_tallies(DamsonStorage storage)
{
    int64 rows = 0;
    CommandCounterIncrement();
    DamsonSideScan scan;
    damson_side_begin(&scan, DAMSON_DIRECTORY, storage, SnapshotSelf, RowExclusiveLock);
    damson_side_seek(&scan, TALLY_KEY, SHELL_TALLY_KEY);
    for (const Row *row; (row = next_row(&scan));) {
        rows += row->rows;
        damson_side_delete(&scan);
    }
    damson_side_end(&scan);
    return rows;
}

static const Row *find_counter(DamsonSideScan *scan, Relation table, LOCKMODE lock)
{
    begin_scan(scan, table, COUNTER_KEY, COUNTER_KEY, SnapshotSelf, lock);
    const Row *counter = next_row(scan);
    if (counter == NULL)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("table \"%s\" is missing from the stripe directory",
                       RelationGetRelationName(table)));
    return counter;
}

bool damson_storage_is_newer(Relation table, Snapshot snapshot)
{
    DamsonSideScan scan;
    find_counter(&scan, table, AccessShareLock);
    DamsonStamp maker = damson_side_inserter(&scan);
    damson_side_end(&scan);
    return maker.fate == DAMSON_COMMITTED && XidInMVCCSnapshot(maker.xid, snapshot);
}

static void change_counter(Relation table, void (*change)(void *row, void *range), Range *range)
{
    DamsonSideScan scan;
    find_counter(&scan, table, RowExclusiveLock);
    damson_side_overwrite(&scan, change, range);
    damson_side_end(&scan);
}

/* The range comes in as one from 0. */
static void advance_counter(void *row, void *argument)
{
    Row *counter = row;
    Range *range = argument;
    range->first = counter->bytes;
    range->end += range->first;
    if (range->end <= DAMSON_COLD_ROW_LIMIT)
        counter->bytes = (int64) range->end;
}

static void turn_back_counter(void *row, void *argument)
{
    Row *counter = row;
    const Range *range = argument;
    if ((uint64) counter->bytes == range->end)
        counter->bytes = (int64) range->first;
}

/* Holders of numbers share a lock on this TID, which no row has. */
static ItemPointer numbers_lock(void)
{
    static ItemPointerData tid;
    ItemPointerSet(&tid, MaxBlockNumber, FirstOffsetNumber);
    return &tid;
}

uint64 damson_take_row_numbers(Relation table, uint64 count)
{
    Range range = {.end = damson_block_boundary(count)};
    LockTuple(table, numbers_lock(), ShareLock);
    change_counter(table, advance_counter, &range);
    if (range.end > DAMSON_COLD_ROW_LIMIT)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("table \"%s\" has run out of row numbers", RelationGetRelationName(table)),
                errhint("Copy its rows to a new table."));
    return range.first;
}

void damson_release_row_numbers(Relation table)
{
    UnlockTuple(table, numbers_lock(), ShareLock);
}

void damson_return_row_numbers(Relation table, uint64 first, uint64 end)
{
    Range range = {damson_block_boundary(first), damson_block_boundary(end)};
    if (range.first < range.end)
        change_counter(table, turn_back_counter, &range);
}

/* A lock of our own would not be in the way of our own request. */
uint64 damson_settled_rows(Relation table)
{
    LOCKTAG tag;
    SET_LOCKTAG_TUPLE(tag, table->rd_lockInfo.lockRelId.dbId, RelationGetRelid(table),
                      MaxBlockNumber, FirstOffsetNumber);
    if (LockHeldByMe(&tag, ShareLock, false) ||
        !ConditionalLockTuple(table, numbers_lock(), ExclusiveLock, false))
        return 0;
    DamsonSideScan scan;
    uint64 next = find_counter(&scan, table, AccessShareLock)->bytes;
    damson_side_end(&scan);
    UnlockTuple(table, numbers_lock(), ExclusiveLock);
    return next;
}

void damson_directory_remove_stripe(Relation table, uint64 first_row)
{
    DamsonSideScan scan;
    begin_scan(&scan, table, (int64) first_row, (int64) first_row, SnapshotSelf, RowExclusiveLock);
    const Row *row = next_row(&scan);
    if (row == NULL)
        elog(ERROR, "table \"%s\" has no stripe at row " UINT64_FORMAT,
             RelationGetRelationName(table), first_row);
    last.transaction = InvalidLocalTransactionId;
    damson_remove_marks(table, first_row, first_row + row->rows - 1);
    damson_side_delete(&scan);
    damson_side_end(&scan);
}

void damson_directory_clear(Relation table, bool keep_counter)
{
    CommandCounterIncrement(); /* ON COMMIT actions come without one after the last write */
    last.transaction = InvalidLocalTransactionId;
    DamsonSideScan scan;
    begin_scan(&scan, table, keep_counter ? TALLY_KEY : COUNTER_KEY, PG_INT64_MAX, SnapshotSelf,
               RowExclusiveLock);
    for (const Row *row; (row = next_row(&scan));) {
        if (row->first_row >= 0) {
            damson_remove_on_commit(row->stripe_id);
            damson_remove_marks(table, row->first_row, row->first_row + row->rows - 1);
        }
        damson_side_delete(&scan);
    }
    damson_side_end(&scan);
    damson_side_remove(DAMSON_CHANGES, damson_storage(table), PG_INT64_MIN, PG_INT64_MAX);
    damson_side_remove(DAMSON_ORIGINS, damson_storage(table), PG_INT64_MIN, PG_INT64_MAX);
}

static bool is_dead(TableScanDesc scan, HeapTuple tuple, TransactionId horizon,
                    TransactionId *newest_deleter)
{
    Buffer buffer = ((HeapScanDesc) scan)->rs_cbuf;
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    HTSV_Result state = HeapTupleSatisfiesVacuum(tuple, horizon, buffer);
    if (state == HEAPTUPLE_DEAD)
        HeapTupleHeaderAdvanceConflictHorizon(tuple->t_data, newest_deleter);
    LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
    return state == HEAPTUPLE_DEAD;
}

TransactionId damson_directory_mark_needed(const uint64 *ids, uint32 count, bool *needed)
{
    TransactionId newest_deleter = InvalidTransactionId;
    Relation directory = damson_side_open(DAMSON_DIRECTORY, AccessShareLock);
    TransactionId horizon = GetOldestNonRemovableTransactionId(directory);
    /* As in VACUUM, it only keeps pg_subtrans from being truncated under the tests. */
    Snapshot held = RegisterSnapshot(GetLatestSnapshot());
    TableScanDesc scan = table_beginscan(directory, SnapshotAny, 0, NULL);
    for (HeapTuple tuple; (tuple = heap_getnext(scan, ForwardScanDirection));) {
        const uint64 *found = bsearch(&checked(GETSTRUCT(tuple))->stripe_id, ids, count,
                                      sizeof *ids, damson_compare_stripe_ids);
        if (found && !is_dead(scan, tuple, horizon, &newest_deleter))
            needed[found - ids] = true;
    }
    table_endscan(scan);
    UnregisterSnapshot(held);
    table_close(directory, AccessShareLock);
    return newest_deleter;
}
