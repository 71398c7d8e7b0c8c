/* scan_batch.h: gathers tuples into the vectors that answer a DM_HOST_READ. Backend thread only. */
#ifndef DAMSON_SCAN_BATCH_H
#define DAMSON_SCAN_BATCH_H

#include "executor/tuptable.h"

#include "exec/query.h"

typedef struct DamsonScanBatch DamsonScanBatch;

/* The tuples have just the scan's columns, `in_order`, or else are a table's. palloc'd. */
DamsonScanBatch *damson_scan_batch_begin(DmHostRequest *request, TupleDesc tuples, bool in_order);
bool damson_scan_batch_has_room(const DamsonScanBatch *batch);
void damson_scan_batch_add(DamsonScanBatch *batch, TupleTableSlot *slot);
void damson_scan_batch_end(DamsonScanBatch *batch);

#endif
