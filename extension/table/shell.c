#include "postgres.h"

#include "access/skey.h"
#include "access/table.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat/calls.h"
#include "table/estimate.h"
#include "table/load.h"
#include "table/local.h"
#include "table/pending.h"
#include "table/segment_checks.h"
#include "table/shell.h"
#include "table/shell_index.h"
#include "table/shell_rows.h"

static const TableAmRoutine *local;
static bool statement_is_replayed;
static bool statement_has_emptied;

bool damson_set_replayed(bool is_replayed)
{
    bool before = statement_is_replayed;
    statement_is_replayed = is_replayed;
    return before;
}

bool damson_set_emptied(bool has_emptied)
{
    bool before = statement_has_emptied;
    statement_has_emptied = has_emptied;
    return before;
}

bool damson_has_emptied(void)
{
    return statement_has_emptied;
}

static bool is_local(Relation table)
{
    return !damson_is_shell(table);
}

static _Noreturn void refuse(Relation table, const char *what)
{
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("%s is not supported yet on distributed table \"%s\"", what,
                   RelationGetRelationName(table)));
}

static const TupleTableSlotOps *slot_callbacks(Relation table)
{
    return is_local(table) ? local->slot_callbacks(table) : &TTSOpsVirtual;
}

static bool is_local_scan(Relation table, uint32 flags)
{
    return is_local(table) || (flags & SO_TYPE_ANALYZE);
}

/* Queries read through the engine or an index. A scan that is allowed here yields nothing. */
static TableScanDesc scan_begin(Relation table, Snapshot snapshot, int key_count, ScanKey keys,
                                ParallelTableScanDesc parallel, uint32 flags)
{
    /* Only a subscription scans so. The stripes' rows cannot be judged by its snapshot. */
    if (snapshot && snapshot->snapshot_type == SNAPSHOT_DIRTY && (flags & SO_TYPE_SEQSCAN))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("a subscription cannot find a row of Damson table \"%s\" without a key",
                       RelationGetRelationName(table)),
                errhint("Give the table a primary key."));
    if (is_local_scan(table, flags))
        return local->scan_begin(table, snapshot, key_count, keys, parallel, flags);
    if (!(flags & SO_TYPE_TIDSCAN) && !(statement_is_replayed && (flags & SO_TYPE_SEQSCAN)))
        refuse(table, "this way of reading rows");
    if (flags & SO_TYPE_SEQSCAN)
        damson_require_segments_can_check(RelationGetRelid(table), InvalidOid);
    TableScanDesc scan = palloc(sizeof *scan);
    *scan = (TableScanDescData){.rs_rd = table, .rs_snapshot = snapshot, .rs_flags = flags};
    return scan;
}

static void scan_end(TableScanDesc scan)
{
    if (is_local_scan(scan->rs_rd, scan->rs_flags)) {
        local->scan_end(scan);
        return;
    }
    if (scan->rs_flags & SO_TEMP_SNAPSHOT)
        UnregisterSnapshot(scan->rs_snapshot);
    pfree(scan);
}

static void scan_rescan(TableScanDesc scan, ScanKey keys, bool set_parameters, bool allow_strategy,
                        bool allow_sync, bool allow_page_mode)
{
    if (is_local_scan(scan->rs_rd, scan->rs_flags))
        local->scan_rescan(scan, keys, set_parameters, allow_strategy, allow_sync, allow_page_mode);
}

static bool scan_getnextslot(TableScanDesc scan, ScanDirection direction, TupleTableSlot *slot)
{
    if (is_local_scan(scan->rs_rd, scan->rs_flags))
        return local->scan_getnextslot(scan, direction, slot);
    ExecClearTuple(slot);
    return false;
}

static IndexFetchTableData *index_fetch_begin(Relation table)
{
    return is_local(table) ? local->index_fetch_begin(table) : damson_shell_fetch_begin(table);
}

static void index_fetch_reset(IndexFetchTableData *fetch)
{
    if (is_local(fetch->rel))
        local->index_fetch_reset(fetch);
}

static void index_fetch_end(IndexFetchTableData *fetch)
{
    (is_local(fetch->rel) ? local->index_fetch_end : damson_shell_fetch_end)(fetch);
}

static bool index_fetch_tuple(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot,
                              TupleTableSlot *slot, bool *call_again, bool *all_dead)
{
    if (is_local(fetch->rel))
        return local->index_fetch_tuple(fetch, tid, snapshot, slot, call_again, all_dead);
    *call_again = false;
    return damson_shell_fetch_indexed(fetch, tid, snapshot, slot);
}

/* The result becomes the table's row count in the catalog. */
static double index_build_range_scan(Relation table, Relation index, struct IndexInfo *info,
                                     bool allow_sync, bool any_visible, bool progress,
                                     BlockNumber first_block, BlockNumber block_count,
                                     IndexBuildCallback callback, void *callback_state,
                                     TableScanDesc scan)
{
    if (is_local(table))
        return local->index_build_range_scan(table, index, info, allow_sync, any_visible, progress,
                                             first_block, block_count, callback, callback_state,
                                             scan);
    if (!statement_is_replayed)
        refuse(table, "this way of building or checking an index");
    if (scan)
        scan_end(scan);
    return table->rd_rel->reltuples;
}

static void index_validate_scan(Relation table, Relation index, struct IndexInfo *info,
                                Snapshot snapshot, struct ValidateIndexState *state)
{
    if (!is_local(table))
        refuse(table, "building an index concurrently");
    local->index_validate_scan(table, index, info, snapshot, state);
}

static bool tuple_fetch_row_version(Relation table, ItemPointer tid, Snapshot snapshot,
                                    TupleTableSlot *slot)
{
    return (is_local(table) ? local->tuple_fetch_row_version : damson_shell_fetch)(table, tid,
                                                                                   snapshot, slot);
}

static bool tuple_tid_valid(TableScanDesc scan, ItemPointer tid)
{
    return is_local(scan->rs_rd) ? local->tuple_tid_valid(scan, tid)
                                 : damson_shell_tid_is_valid(scan->rs_rd, tid);
}

static void tuple_get_latest_tid(TableScanDesc scan, ItemPointer tid)
{
    if (is_local(scan->rs_rd))
        local->tuple_get_latest_tid(scan, tid);
    else
        damson_shell_follow(scan->rs_rd, tid, scan->rs_snapshot);
}

static bool tuple_satisfies_snapshot(Relation table, TupleTableSlot *slot, Snapshot snapshot)
{
    if (is_local(table))
        return local->tuple_satisfies_snapshot(table, slot, snapshot);
    damson_shell_check_conflict_visible(table, &slot->tts_tid, snapshot);
    return true;
}

static void insert_rows(Relation table, TupleTableSlot **slots, int count, CommandId command,
                        bool in_bulk)
{
    if (damson_row_should_wait(table, command, in_bulk)) {
        damson_load_rows(table, slots, count, command);
        return;
    }
    for (int at = 0; at < count; at++)
        damson_shell_insert(table, slots[at], command);
    damson_take_over_indexes(table);
}

static void tuple_insert(Relation table, TupleTableSlot *slot, CommandId command, int options,
                         struct BulkInsertStateData *bulk)
{
    if (is_local(table))
        local->tuple_insert(table, slot, command, options, bulk);
    else
        insert_rows(table, &slot, 1, command, bulk != NULL);
}

static void multi_insert(Relation table, TupleTableSlot **slots, int count, CommandId command,
                         int options, struct BulkInsertStateData *bulk)
{
    if (is_local(table))
        local->multi_insert(table, slots, count, command, options, bulk);
    else
        insert_rows(table, slots, count, command, true);
}

/* The stand-in of a rewrite gets no row here, but takes the table's place. */
static void finish_bulk_insert(Relation table, int options)
{
    local->finish_bulk_insert(table, options);
    if (is_local(table) || !OidIsValid(table->rd_rel->relrewrite))
        return;
    Relation original = table_open(table->rd_rel->relrewrite, NoLock);
    damson_note_row_change(table, (int64) damson_row_estimate(original));
    table_close(original, NoLock);
}

static void tuple_insert_speculative(Relation table, TupleTableSlot *slot, CommandId command,
                                     int options, struct BulkInsertStateData *bulk, uint32 token)
{
    if (is_local(table)) {
        local->tuple_insert_speculative(table, slot, command, options, bulk, token);
        return;
    }
    damson_shell_try_insert(table, slot, command, damson_take_arbiters(table));
    damson_take_over_indexes(table);
}

static void tuple_complete_speculative(Relation table, TupleTableSlot *slot, uint32 token,
                                       bool succeeded)
{
    if (is_local(table))
        local->tuple_complete_speculative(table, slot, token, succeeded);
    else if (succeeded)
        damson_shell_confirm_insert(table, slot);
}

static TM_Result tuple_delete(Relation table, ItemPointer tid, CommandId command, Snapshot snapshot,
                              Snapshot crosscheck, bool wait, TM_FailureData *failure,
                              bool changing_partition)
{
    if (is_local(table))
        return local->tuple_delete(table, tid, command, snapshot, crosscheck, wait, failure,
                                   changing_partition);
    if (crosscheck || !wait)
        refuse(table, "this way of deleting a row");
    return damson_shell_delete(table, tid, command, snapshot, failure, changing_partition);
}

static TM_Result tuple_update(Relation table, ItemPointer tid, TupleTableSlot *slot,
                              CommandId command, Snapshot snapshot, Snapshot crosscheck, bool wait,
                              TM_FailureData *failure, LockTupleMode *mode,
                              TU_UpdateIndexes *update_indexes)
{
    if (is_local(table))
        return local->tuple_update(table, tid, slot, command, snapshot, crosscheck, wait, failure,
                                   mode, update_indexes);
    if (crosscheck || !wait)
        refuse(table, "this way of updating a row");
    TM_Result result = damson_shell_update(table, tid, slot, command, snapshot, failure, mode);
    *update_indexes = result == TM_Ok && damson_has_doubts() ? TU_All : TU_None;
    if (*update_indexes != TU_None)
        damson_take_over_indexes(table);
    return result;
}

static TM_Result tuple_lock(Relation table, ItemPointer tid, Snapshot snapshot,
                            TupleTableSlot *slot, CommandId command, LockTupleMode mode,
                            LockWaitPolicy wait, uint8 flags, TM_FailureData *failure)
{
    return (is_local(table) ? local->tuple_lock : damson_shell_lock)(
        table, tid, snapshot, slot, command, mode, wait, flags, failure);
}

const TableAmRoutine *damson_shell_routine(const TableAmRoutine *local_routine)
{
    static TableAmRoutine routine;
    if (local)
        return &routine;
    local = local_routine;
    routine = *local;
    routine.slot_callbacks = slot_callbacks;
    routine.scan_begin = scan_begin;
    routine.scan_end = scan_end;
    routine.scan_rescan = scan_rescan;
    routine.scan_getnextslot = scan_getnextslot;
    routine.index_fetch_begin = index_fetch_begin;
    routine.index_fetch_reset = index_fetch_reset;
    routine.index_fetch_end = index_fetch_end;
    routine.index_fetch_tuple = index_fetch_tuple;
    routine.index_build_range_scan = index_build_range_scan;
    routine.index_validate_scan = index_validate_scan;
    routine.tuple_fetch_row_version = tuple_fetch_row_version;
    routine.tuple_tid_valid = tuple_tid_valid;
    routine.tuple_get_latest_tid = tuple_get_latest_tid;
    routine.tuple_satisfies_snapshot = tuple_satisfies_snapshot;
    routine.tuple_insert = tuple_insert;
    routine.multi_insert = multi_insert;
    routine.finish_bulk_insert = finish_bulk_insert;
    routine.tuple_insert_speculative = tuple_insert_speculative;
    routine.tuple_complete_speculative = tuple_complete_speculative;
    routine.tuple_delete = tuple_delete;
    routine.tuple_update = tuple_update;
    routine.tuple_lock = tuple_lock;
    return &routine;
}
