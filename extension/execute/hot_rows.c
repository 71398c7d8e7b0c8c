#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "utils/rel.h"

#include "execute/hot_rows.h"
#include "execute/scan_batch.h"

static void read_pages(Relation table, Snapshot snapshot, DmHotPages *pages, DamsonScanBatch *batch)
{
    TupleTableSlot *slot = MakeSingleTupleTableSlot(table->rd_att, &TTSOpsBufferHeapTuple);
    TableScanDesc scan =
        heap_beginscan(table, snapshot, 0, NULL, NULL, SO_TYPE_SEQSCAN | SO_ALLOW_PAGEMODE);
    /* Pages that were cut off meanwhile held nothing that the snapshot sees. */
    BlockNumber end = Min(pages->end, ((HeapScanDesc) scan)->rs_nblocks);
    ItemPointerData first;
    ItemPointerSet(&first, pages->next, Max(pages->next_item, FirstOffsetNumber));
    bool has_pages = pages->next < end;
    if (has_pages)
        heap_setscanlimits(scan, pages->next, end - pages->next);
    pages->next = pages->end;
    while (has_pages && heap_getnextslot(scan, ForwardScanDirection, slot)) {
        if (ItemPointerCompare(&slot->tts_tid, &first) < 0)
            continue;
        if (!damson_scan_batch_has_room(batch)) {
            pages->next = ItemPointerGetBlockNumber(&slot->tts_tid);
            pages->next_item = ItemPointerGetOffsetNumber(&slot->tts_tid);
            break;
        }
        damson_scan_batch_add(batch, slot);
    }
    ExecDropSingleTupleTableSlot(slot);
    heap_endscan(scan);
}

void damson_read_hot_rows(Oid table_id, Snapshot snapshot, DmHostRequest *request)
{
    Relation table = table_open(table_id, NoLock);
    DamsonScanBatch *batch = damson_scan_batch_begin(request, table->rd_att, false);
    read_pages(table, snapshot, request->pages, batch);
    damson_scan_batch_end(batch);
    table_close(table, NoLock);
}
