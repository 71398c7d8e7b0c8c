/* scan.h: the access method's plain scan, a row at a time: the hot rows, then the cold ones.
 *
 * Queries use the engine instead. This serves ALTER TABLE, index builds and TID scans. */
#ifndef DAMSON_SCAN_H
#define DAMSON_SCAN_H

#include "access/tableam.h"

#include "table/visible.h"

TableScanDesc damson_scan_begin(Relation table, Snapshot snapshot, int key_count,
                                struct ScanKeyData *keys, ParallelTableScanDesc parallel,
                                uint32 flags);
bool damson_scan_next(TableScanDesc base, ScanDirection direction, TupleTableSlot *slot);
void damson_scan_restart(TableScanDesc base, struct ScanKeyData *keys, bool set_parameters,
                         bool allow_strategy, bool allow_sync, bool allow_page_mode);
void damson_scan_end(TableScanDesc base);

bool damson_scan_tid_is_valid(TableScanDesc scan, ItemPointer tid);
void damson_scan_latest_tid(TableScanDesc scan, ItemPointer tid);

Size damson_parallel_scan_size(Relation table);
Size damson_parallel_scan_prepare(Relation table, ParallelTableScanDesc parallel);
void damson_parallel_scan_restart(Relation table, ParallelTableScanDesc parallel);

/* For a caller that reads the stripes itself, in order. Of the workers that share a scan, one gets
 * each stripe. */
bool damson_scan_next_hot(TableScanDesc scan, TupleTableSlot *slot);
bool damson_scan_claim(TableScanDesc scan, const DamsonVisibleStripe *stripe);

#endif
