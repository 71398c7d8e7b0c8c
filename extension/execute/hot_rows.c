#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "utils/rel.h"

#include "catalog/codec.h"
#include "catalog/node.h"
#include "execute/hot_rows.h"
#include "table/tid.h"

/* A batch ends after the page on which it passes this, as toasted values can be of any size. */
#define BATCH_BYTES ((size_t) 4 << 20)

typedef struct {
    uint32 source;
    DamsonCodec codec;
    char *values;
    uint8 *nulls;
    bool has_nulls;
} Column;

static Column *start_columns(Relation table, const DmHostRequest *request)
{
    const DmNode *scan = request->node;
    Column *columns = palloc0(sizeof(Column) * scan->defines.count);
    for (uint32 at = 0; at < scan->defines.count; at++) {
        Column *column = &columns[at];
        column->source = scan->defines.items[at].source;
        if (dm_source_is_stored(column->source)) {
            const FormData_pg_attribute *stored = TupleDescAttr(table->rd_att, column->source - 1);
            column->codec = damson_codec(stored->atttypid, stored->atttypmod);
        } else {
            column->codec =
                damson_codec(column->source == DM_ROW_ID_SOURCE ? INT8OID : INT4OID, -1);
        }
        size_t width = dm_kind_bytes(column->codec.engine_type.kind);
        column->values = dm_alloc(request->arena, DM_BATCH_ROWS * width);
        column->nulls = DM_ARRAY(request->arena, uint8, DM_BATCH_ROWS);
    }
    return columns;
}

static void add_value(Column *column, TupleTableSlot *slot, uint32 row, DmArena *arena)
{
    size_t width = dm_kind_bytes(column->codec.engine_type.kind);
    bool is_null = false;
    Datum value;
    if (dm_source_is_stored(column->source))
        value = slot_getattr(slot, (int) column->source, &is_null);
    else if (column->source == DM_ROW_ID_SOURCE)
        value = Int64GetDatum(damson_row_id(&slot->tts_tid, damson_node_segment_id()));
    else
        value = Int32GetDatum(damson_node_segment_id());
    column->nulls[row] = is_null;
    column->has_nulls |= is_null;
    if (is_null)
        memset(column->values + row * width, 0, width);
    else
        damson_encode(&column->codec, value, column->values + row * width, arena);
}

static void read_pages(Relation table, Snapshot snapshot, Column *columns, DmHostRequest *request)
{
    DmHotPages *pages = request->pages;
    size_t byte_limit = request->arena->held_bytes + BATCH_BYTES;
    TupleTableSlot *slot = MakeSingleTupleTableSlot(table->rd_att, &TTSOpsBufferHeapTuple);
    TableScanDesc scan =
        heap_beginscan(table, snapshot, 0, NULL, NULL, SO_TYPE_SEQSCAN | SO_ALLOW_PAGEMODE);
    /* Pages that were cut off meanwhile held nothing that the snapshot sees. */
    BlockNumber end = Min(pages->end, ((HeapScanDesc) scan)->rs_nblocks);
    BlockNumber page = InvalidBlockNumber;
    bool has_pages = pages->next < end;
    if (has_pages)
        heap_setscanlimits(scan, pages->next, end - pages->next);
    pages->next = pages->end;
    while (has_pages && heap_getnextslot(scan, ForwardScanDirection, slot)) {
        if (ItemPointerGetBlockNumber(&slot->tts_tid) != page) {
            page = ItemPointerGetBlockNumber(&slot->tts_tid);
            if (pages->row_count + MaxHeapTuplesPerPage > DM_BATCH_ROWS ||
                request->arena->held_bytes > byte_limit) {
                pages->next = page;
                break;
            }
        }
        for (uint32 at = 0; at < request->node->defines.count; at++)
            add_value(&columns[at], slot, pages->row_count, request->arena);
        pages->row_count++;
    }
    ExecDropSingleTupleTableSlot(slot);
    heap_endscan(scan);
}

void damson_read_hot_rows(Oid table_id, Snapshot snapshot, DmHostRequest *request)
{
    Relation table = table_open(table_id, NoLock);
    Column *columns = start_columns(table, request);
    request->pages->row_count = 0;
    read_pages(table, snapshot, columns, request);
    table_close(table, NoLock);
    for (uint32 at = 0; at < request->node->defines.count; at++)
        request->pages->vectors[at] = (DmVector){
            .type = columns[at].codec.engine_type,
            .values = columns[at].values,
            .nulls = columns[at].has_nulls ? columns[at].nulls : NULL,
        };
}
