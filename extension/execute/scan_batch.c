#include "postgres.h"

#include "catalog/pg_type.h"

#include "catalog/codec.h"
#include "catalog/node.h"
#include "execute/scan_batch.h"
#include "table/tid.h"

/* A batch ends once it has passed this, as toasted values can be of any size. */
#define BATCH_BYTES ((size_t) 4 << 20)

typedef struct {
    uint32 source;
    bool is_ctid; /* of a heap row, whose id is its ctid as a number */
    DamsonCodec codec;
    char *values;
    uint8 *nulls;
    bool has_nulls;
} Column;

struct DamsonScanBatch {
    DmHostRequest *request;
    size_t byte_limit;
    Column columns[FLEXIBLE_ARRAY_MEMBER];
};

DamsonScanBatch *damson_scan_batch_begin(DmHostRequest *request, TupleDesc tuples, bool in_order)
{
    const DmNode *scan = request->node;
    DamsonScanBatch *batch = palloc0(sizeof *batch + sizeof(Column) * scan->defines.count);
    for (uint32 at = 0; at < scan->defines.count; at++) {
        Column *column = &batch->columns[at];
        column->source = in_order ? at + 1 : scan->defines.items[at].source;
        column->is_ctid = in_order && scan->defines.items[at].source == DM_ROW_ID_SOURCE;
        if (dm_source_is_stored(scan->defines.items[at].source)) {
            const FormData_pg_attribute *stored = TupleDescAttr(tuples, column->source - 1);
            column->codec = damson_codec(stored->atttypid, stored->atttypmod);
        } else {
            column->codec =
                damson_codec(column->source == DM_SEGMENT_ID_SOURCE ? INT4OID : INT8OID, -1);
        }
        size_t width = dm_kind_bytes(column->codec.engine_type.kind);
        column->values = dm_alloc(request->arena, DM_BATCH_ROWS * width);
        column->nulls = DM_ARRAY(request->arena, uint8, DM_BATCH_ROWS);
    }
    batch->request = request;
    batch->byte_limit = request->arena->held_bytes + BATCH_BYTES;
    request->pages->row_count = 0;
    return batch;
}

bool damson_scan_batch_has_room(const DamsonScanBatch *batch)
{
    return batch->request->pages->row_count < DM_BATCH_ROWS &&
           batch->request->arena->held_bytes <= batch->byte_limit;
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
    if (column->is_ctid)
        value = Int64GetDatum(damson_shell_row_id((ItemPointer) DatumGetPointer(value)));
    column->nulls[row] = is_null;
    column->has_nulls |= is_null;
    if (is_null)
        memset(column->values + row * width, 0, width);
    else
        damson_encode(&column->codec, value, column->values + row * width, arena);
}

void damson_scan_batch_add(DamsonScanBatch *batch, TupleTableSlot *slot)
{
    DmHostRequest *request = batch->request;
    for (uint32 at = 0; at < request->node->defines.count; at++)
        add_value(&batch->columns[at], slot, request->pages->row_count, request->arena);
    request->pages->row_count++;
}

void damson_scan_batch_end(DamsonScanBatch *batch)
{
    for (uint32 at = 0; at < batch->request->node->defines.count; at++) {
        const Column *column = &batch->columns[at];
        batch->request->pages->vectors[at] = (DmVector){
            .type = column->codec.engine_type,
            .values = column->values,
            .nulls = column->has_nulls ? column->nulls : NULL,
        };
    }
}
