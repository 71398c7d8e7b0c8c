/* access_method.c: the table access method "damson".
 *
 * Queries reach the rows through the custom scan alone. Every other way to read or change them ends
 * in an error here, so that nothing can take a shell, or the heap fork, for an empty table. */
#include "postgres.h"

#include <math.h>

#include "access/heapam.h"
#include "access/tableam.h"
#include "catalog/pg_am.h"
#include "catalog/storage.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "utils/rel.h"

#include "table/analyze.h"
#include "table/directory.h"
#include "table/load.h"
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
    return &TTSOpsVirtual;
}

static TableScanDesc scan_begin(Relation table, Snapshot snapshot, int key_count, ScanKey keys,
                                ParallelTableScanDesc parallel, uint32 flags)
{
    if (!(flags & SO_TYPE_ANALYZE))
        refuse(table, "this way of reading rows");
    return damson_analyze_begin(table, flags);
}

static void scan_rescan(TableScanDesc scan, ScanKey keys, bool set_parameters, bool allow_strategy,
                        bool allow_sync, bool allow_page_mode)
{
    refuse(scan->rs_rd, "this way of reading rows");
}

static bool scan_getnextslot(TableScanDesc scan, ScanDirection direction, TupleTableSlot *slot)
{
    refuse(scan->rs_rd, "this way of reading rows");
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

static IndexFetchTableData *index_fetch_begin(Relation table)
{
    refuse(table, "an index");
}

static void index_fetch_stop(IndexFetchTableData *fetch)
{
}

static bool index_fetch_tuple(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot,
                              TupleTableSlot *slot, bool *call_again, bool *all_dead)
{
    refuse(fetch->rel, "an index");
}

static TransactionId index_delete_tuples(Relation table, TM_IndexDeleteOp *deletion)
{
    refuse(table, "an index");
}

static double index_build_range_scan(Relation table, Relation index, struct IndexInfo *info,
                                     bool allow_sync, bool any_visible, bool progress,
                                     BlockNumber first_block, BlockNumber block_count,
                                     IndexBuildCallback callback, void *callback_state,
                                     TableScanDesc scan)
{
    refuse(table, "an index, primary key or unique constraint");
}

static void index_validate_scan(Relation table, Relation index, struct IndexInfo *info,
                                Snapshot snapshot, struct ValidateIndexState *state)
{
    refuse(table, "an index");
}

static bool tuple_fetch_row_version(Relation table, ItemPointer tid, Snapshot snapshot,
                                    TupleTableSlot *slot)
{
    refuse(table, "fetching a row by its ctid");
}

static bool tuple_tid_valid(TableScanDesc scan, ItemPointer tid)
{
    refuse(scan->rs_rd, "fetching a row by its ctid");
}

static void tuple_get_latest_tid(TableScanDesc scan, ItemPointer tid)
{
    refuse(scan->rs_rd, "fetching a row by its ctid");
}

static bool tuple_satisfies_snapshot(Relation table, TupleTableSlot *slot, Snapshot snapshot)
{
    refuse(table, "checking a single row's visibility");
}

static void tuple_insert(Relation table, TupleTableSlot *slot, CommandId command, int options,
                         struct BulkInsertStateData *bulk)
{
    damson_load_rows(table, &slot, 1, command);
}

static void multi_insert(Relation table, TupleTableSlot **slots, int count, CommandId command,
                         int options, struct BulkInsertStateData *bulk)
{
    damson_load_rows(table, slots, count, command);
}

static void finish_bulk_insert(Relation table, int options)
{
    damson_finish_loads_of(RelationGetRelid(table));
}

static void tuple_insert_speculative(Relation table, TupleTableSlot *slot, CommandId command,
                                     int options, struct BulkInsertStateData *bulk, uint32 token)
{
    refuse(table, "ON CONFLICT");
}

static void tuple_complete_speculative(Relation table, TupleTableSlot *slot, uint32 token,
                                       bool succeeded)
{
    refuse(table, "ON CONFLICT");
}

static TM_Result tuple_delete(Relation table, ItemPointer tid, CommandId command, Snapshot snapshot,
                              Snapshot crosscheck, bool wait, TM_FailureData *failure,
                              bool changing_partition)
{
    refuse(table, "DELETE");
}

static TM_Result tuple_update(Relation table, ItemPointer tid, TupleTableSlot *slot,
                              CommandId command, Snapshot snapshot, Snapshot crosscheck, bool wait,
                              TM_FailureData *failure, LockTupleMode *mode, bool *update_indexes)
{
    refuse(table, "UPDATE");
}

static TM_Result tuple_lock(Relation table, ItemPointer tid, Snapshot snapshot,
                            TupleTableSlot *slot, CommandId command, LockTupleMode mode,
                            LockWaitPolicy wait, uint8 flags, TM_FailureData *failure)
{
    refuse(table, "locking a row");
}

static void drop_rows(Relation table)
{
    damson_finish_loads_of(RelationGetRelid(table));
    damson_directory_clear(table);
}

/* `table` still has its old filenode, unless it is being created. */
static void relation_set_new_filenode(Relation table, const RelFileNode *node, char persistence,
                                      TransactionId *frozen_xid, MultiXactId *oldest_multi)
{
    if (persistence == RELPERSISTENCE_UNLOGGED)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("a Damson table cannot be unlogged"),
                errhint("Use a temporary table, or a heap table."));
    if (IsBinaryUpgrade)
        refuse(table, "pg_upgrade");
    if (!RelFileNodeEquals(table->rd_node, *node))
        drop_rows(table);
    GetHeapamTableAmRoutine()->relation_set_new_filenode(table, node, persistence, frozen_xid,
                                                         oldest_multi);
}

static void relation_nontransactional_truncate(Relation table)
{
    drop_rows(table);
    RelationTruncate(table, 0);
}

static void relation_copy_data(Relation table, const RelFileNode *node)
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

/* Stripes hold values of any size. */
static bool relation_needs_toast_table(Relation table)
{
    return false;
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

/* Bitmap and TID range scans have no callbacks, so the planner never picks them. */
static const TableAmRoutine routine = {
    .type = T_TableAmRoutine,
    .slot_callbacks = slot_callbacks,

    .scan_begin = scan_begin,
    .scan_end = damson_analyze_end,
    .scan_rescan = scan_rescan,
    .scan_getnextslot = scan_getnextslot,
    .scan_sample_next_block = scan_sample_next_block,
    .scan_sample_next_tuple = scan_sample_next_tuple,
    .scan_analyze_next_block = damson_analyze_next_block,
    .scan_analyze_next_tuple = damson_analyze_next_tuple,
    .parallelscan_estimate = table_block_parallelscan_estimate,
    .parallelscan_initialize = table_block_parallelscan_initialize,
    .parallelscan_reinitialize = table_block_parallelscan_reinitialize,

    .index_fetch_begin = index_fetch_begin,
    .index_fetch_reset = index_fetch_stop,
    .index_fetch_end = index_fetch_stop,
    .index_fetch_tuple = index_fetch_tuple,
    .index_delete_tuples = index_delete_tuples,
    .index_build_range_scan = index_build_range_scan,
    .index_validate_scan = index_validate_scan,

    .tuple_fetch_row_version = tuple_fetch_row_version,
    .tuple_tid_valid = tuple_tid_valid,
    .tuple_get_latest_tid = tuple_get_latest_tid,
    .tuple_satisfies_snapshot = tuple_satisfies_snapshot,
    .tuple_insert = tuple_insert,
    .multi_insert = multi_insert,
    .finish_bulk_insert = finish_bulk_insert,
    .tuple_insert_speculative = tuple_insert_speculative,
    .tuple_complete_speculative = tuple_complete_speculative,
    .tuple_delete = tuple_delete,
    .tuple_update = tuple_update,
    .tuple_lock = tuple_lock,

    .relation_set_new_filenode = relation_set_new_filenode,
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
    PG_RETURN_POINTER(&routine);
}
