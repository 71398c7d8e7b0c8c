/* access_method.c: the table access method "damson".
 *
 * These are the callbacks of a node that stores the rows. For a shell, shell.h replaces those that
 * would touch rows. */
#include "postgres.h"

#include <math.h>

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/storage.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "utils/rel.h"

#include "compat/calls.h"
#include "table/analyze.h"
#include "table/capture.h"
#include "table/checked.h"
#include "table/estimate.h"
#include "table/index_build.h"
#include "table/index_fetch.h"
#include "table/load.h"
#include "table/local.h"
#include "table/scan.h"
#include "table/shell.h"
#include "table/vacuum.h"

PG_FUNCTION_INFO_V1(damson_table_handler);

static _Noreturn void refuse(Relation table, const char *what)
{
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("%s is not supported yet on Damson table \"%s\"", what,
                   RelationGetRelationName(table)));
}

static const TupleTableSlotOps *slot_callbacks(Relation table)
{
    return &TTSOpsBufferHeapTuple;
}

static TableScanDesc scan_begin(Relation table, Snapshot snapshot, int key_count, ScanKey keys,
                                ParallelTableScanDesc parallel, uint32 flags)
{
    if (flags & SO_TYPE_ANALYZE)
        return damson_analyze_begin(table, flags);
    return damson_scan_begin(table, snapshot, key_count, keys, parallel, flags);
}

static void scan_end(TableScanDesc scan)
{
    if (scan->rs_flags & SO_TYPE_ANALYZE)
        damson_analyze_end(scan);
    else
        damson_scan_end(scan);
}

static bool scan_sample_next_block(TableScanDesc scan, struct SampleScanState *state)
{
    refuse(scan->rs_rd, "TABLESAMPLE");
}

static bool scan_sample_next_tuple(TableScanDesc scan, struct SampleScanState *state,
                                   TupleTableSlot *slot)
{
    refuse(scan->rs_rd, "TABLESAMPLE");
}

static void index_fetch_reset(IndexFetchTableData *fetch)
{
    GetHeapamTableAmRoutine()->index_fetch_reset(fetch);
}

static void index_fetch_end(IndexFetchTableData *fetch)
{
    GetHeapamTableAmRoutine()->index_fetch_end(fetch);
}

/* COPY calls this for all but 32 partitions after every 1,000 rows. Their loads go on to the end of
 * the statement, or they would be too small for stripes, and each be a round trip. */
static void finish_bulk_insert(Relation table, int options)
{
    damson_refuse_checked_rewrite(table);
    if (!table->rd_rel->relispartition)
        damson_finish_loads_of(RelationGetRelid(table));
}

static void tuple_complete_speculative(Relation table, TupleTableSlot *slot, uint32 token,
                                       bool succeeded)
{
    GetHeapamTableAmRoutine()->tuple_complete_speculative(table, slot, token, succeeded);
    damson_tally_rows(table, succeeded);
    if (succeeded)
        damson_capture_row(table, DAMSON_ROW_ADDED, &slot->tts_tid, GetCurrentCommandId(true));
}

static void drop_rows(Relation table, bool keep_counter)
{
    damson_finish_loads_of(RelationGetRelid(table));
    damson_directory_clear(table, keep_counter);
    damson_set_emptied(true);
}

/* `table` still has its old filenode, unless it is being created. */
static void relation_set_new_filelocator(Relation table, const RelFileLocator *node,
                                         char persistence, TransactionId *frozen_xid,
                                         MultiXactId *oldest_multi)
{
    if (persistence == RELPERSISTENCE_UNLOGGED)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("a Damson table cannot be unlogged"),
                errhint("Use a temporary table, or a heap table."));
    if (IsBinaryUpgrade)
        refuse(table, "pg_upgrade");
    if (!RelFileLocatorEquals(table->rd_locator, *node))
        drop_rows(table, false);
    damson_directory_add_counter(damson_storage_at(node));
    GetHeapamTableAmRoutine()->relation_set_new_filelocator(table, node, persistence, frozen_xid,
                                                            oldest_multi);
}

static void relation_nontransactional_truncate(Relation table)
{
    drop_rows(table, true);
    damson_forget_row_changes(table);
    RelationTruncate(table, 0);
}

static void relation_copy_data(Relation table, const RelFileLocator *node)
{
    refuse(table, "SET TABLESPACE");
}

static void relation_copy_for_cluster(Relation table, Relation copy, Relation index, bool use_sort,
                                      TransactionId oldest_xmin, TransactionId *xid_cutoff,
                                      MultiXactId *multi_cutoff, double *rows,
                                      double *vacuumed_rows, double *recently_dead_rows)
{
    refuse(table, "VACUUM FULL");
}

/* For hot rows. Stripes hold values of any size. */
static bool relation_needs_toast_table(Relation table)
{
    return !damson_is_shell(table) && GetHeapamTableAmRoutine()->relation_needs_toast_table(table);
}

static Oid relation_toast_am(Relation table)
{
    return HEAP_TABLE_AM_OID;
}

static void relation_estimate_size(Relation table, int32 *column_widths, BlockNumber *pages,
                                   double *rows, double *all_visible_share)
{
    *rows = damson_row_estimate(table);
    double bytes = *rows * get_rel_data_width(table, column_widths);
    *pages = (BlockNumber) fmin(ceil(bytes / BLCKSZ), MaxBlockNumber);
    *all_visible_share = 0;
}

/* Bitmap scans would lose cold rows. They and TID range scans have no callbacks, so the planner
 * never picks them. */
static const TableAmRoutine routine = {
    .type = T_TableAmRoutine,
    .slot_callbacks = slot_callbacks,

    .scan_begin = scan_begin,
    .scan_end = scan_end,
    .scan_rescan = damson_scan_restart,
    .scan_getnextslot = damson_scan_next,
    .scan_sample_next_block = scan_sample_next_block,
    .scan_sample_next_tuple = scan_sample_next_tuple,
    .scan_analyze_next_block = damson_analyze_next_block,
    .scan_analyze_next_tuple = damson_analyze_next_tuple,
    .parallelscan_estimate = damson_parallel_scan_size,
    .parallelscan_initialize = damson_parallel_scan_prepare,
    .parallelscan_reinitialize = damson_parallel_scan_restart,

    .index_fetch_begin = damson_index_fetch_begin,
    .index_fetch_reset = index_fetch_reset,
    .index_fetch_end = index_fetch_end,
    .index_fetch_tuple = damson_index_fetch,
    .index_delete_tuples = damson_find_deletable_entries,
    .index_build_range_scan = damson_index_build_scan,
    .index_validate_scan = damson_index_validate_scan,

    .tuple_fetch_row_version = damson_local_fetch,
    .tuple_tid_valid = damson_scan_tid_is_valid,
    .tuple_get_latest_tid = damson_scan_latest_tid,
    .tuple_satisfies_snapshot = damson_local_satisfies,
    .tuple_insert = damson_local_insert,
    .multi_insert = damson_local_insert_many,
    .finish_bulk_insert = finish_bulk_insert,
    .tuple_insert_speculative = damson_local_speculate,
    .tuple_complete_speculative = tuple_complete_speculative,
    .tuple_delete = damson_local_delete,
    .tuple_update = damson_local_update,
    .tuple_lock = damson_local_lock,

    .relation_set_new_filelocator = relation_set_new_filelocator,
    .relation_nontransactional_truncate = relation_nontransactional_truncate,
    .relation_copy_data = relation_copy_data,
    .relation_copy_for_cluster = relation_copy_for_cluster,
    .relation_vacuum = damson_vacuum_table,
    .relation_size = damson_relation_size,
    .relation_needs_toast_table = relation_needs_toast_table,
    .relation_toast_am = relation_toast_am,
    .relation_estimate_size = relation_estimate_size,
};

Datum damson_table_handler(PG_FUNCTION_ARGS)
{
    PG_RETURN_POINTER(damson_node_segment_id() < 0 ? damson_shell_routine(&routine) : &routine);
}
