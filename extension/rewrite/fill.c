/* fill.c: a store could hold and sort the rows too, but would not tell where each has gone. */
#include "postgres.h"

#include "access/heapam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/tuplesort.h"

#include "catalog/acting.h"
#include "rewrite/fill.h"
#include "rewrite/origins.h"
#include "table/indexer.h"
#include "table/store.h"

#define HELD_BYTES ((uint64) 8 << 20)
#define MOST_COPIES ((size_t) 1 << 22)

struct DamsonFiller {
    MemoryContext context;
    Oid relid;
    CommandId command;
    const DamsonPlacement *placement;
    TupleDesc row_type;

    /* The first rows are held as heap tuples, until they turn out to be many. */
    HeapTuple held[DAMSON_STRIPE_MIN_ROWS];
    int64 held_origins[DAMSON_STRIPE_MIN_ROWS];
    int held_count;
    uint64 held_bytes;
    DamsonStore *store; /* NULL until then */

    Tuplesortstate *sort;     /* NULL if rows keep their order */
    TupleTableSlot *unsorted; /* a row, and its origin as one more column */
    ResourceOwner sort_owner; /* of its files, which must outlive a request */

    DamsonCopy *copies; /* whose origins are not stored yet */
    size_t copy_count, copy_capacity;
};

DamsonFiller *damson_filler(Relation shadow, CommandId command)
{
    DamsonFiller *filler = palloc0(sizeof *filler);
    filler->context = CurrentMemoryContext;
    filler->relid = RelationGetRelid(shadow);
    filler->command = command;
    filler->placement = damson_placement(shadow);
    filler->row_type = CreateTupleDescCopy(RelationGetDescr(shadow));
    filler->sort_owner = CurTransactionResourceOwner;
    filler->copy_capacity = 64;
    filler->copies = palloc(filler->copy_capacity * sizeof(DamsonCopy));
    return filler;
}

static void store_origins(DamsonFiller *filler)
{
    Relation shadow = table_open(filler->relid, NoLock);
    damson_add_origins(shadow, filler->copies, filler->copy_count, filler->command);
    table_close(shadow, NoLock);
    filler->copy_count = 0;
}

static void note_copy(DamsonFiller *filler, int64 origin, int64 copy)
{
    if (filler->copy_count == MOST_COPIES)
        store_origins(filler);
    if (filler->copy_count == filler->copy_capacity) {
        filler->copy_capacity *= 2;
        filler->copies = repalloc(filler->copies, filler->copy_capacity * sizeof(DamsonCopy));
    }
    filler->copies[filler->copy_count++] = (DamsonCopy){origin, copy};
}

static void store_cold(DamsonFiller *filler, TupleTableSlot *row, int64 origin)
{
    uint64 number = damson_store_promise(filler->store, 1);
    damson_store_row(filler->store, row);
    note_copy(filler, origin, (int64) (DAMSON_COLD_ROW_LIMIT | number));
}

static void begin_sort(DamsonFiller *filler)
{
    const DamsonPlacement *placement = filler->placement;
    int width = filler->row_type->natts;
    TupleDesc with_origin = CreateTemplateTupleDesc(width + 1);
    for (int number = 1; number <= width; number++)
        TupleDescCopyEntry(with_origin, (AttrNumber) number, filler->row_type, (AttrNumber) number);
    TupleDescInitEntry(with_origin, (AttrNumber) (width + 1), NULL, INT8OID, -1, 0);
    filler->unsorted = MakeSingleTupleTableSlot(with_origin, &TTSOpsVirtual);
    filler->sort = damson_sort_by_order(with_origin, placement);
}

static void add_cold_row(DamsonFiller *filler, TupleTableSlot *row, int64 origin)
{
    if (filler->sort == NULL) {
        store_cold(filler, row, origin);
        return;
    }
    int width = filler->row_type->natts;
    TupleTableSlot *unsorted = ExecClearTuple(filler->unsorted);
    slot_getallattrs(row);
    memcpy(unsorted->tts_values, row->tts_values, width * sizeof(Datum));
    memcpy(unsorted->tts_isnull, row->tts_isnull, width);
    unsorted->tts_values[width] = Int64GetDatum(origin);
    unsorted->tts_isnull[width] = false;
    ResourceOwner caller = CurrentResourceOwner;
    CurrentResourceOwner = filler->sort_owner;
    tuplesort_puttupleslot(filler->sort, ExecStoreVirtualTuple(unsorted));
    CurrentResourceOwner = caller;
}

static void turn_cold(DamsonFiller *filler)
{
    MemoryContext caller = MemoryContextSwitchTo(filler->context);
    Relation shadow = table_open(filler->relid, NoLock);
    filler->store = damson_store_begin(shadow, NULL, filler->command);
    table_close(shadow, NoLock);
    damson_store_copied_rows(filler->store);
    if (filler->placement->order_count > 0)
        begin_sort(filler);
    TupleTableSlot *slot = MakeSingleTupleTableSlot(filler->row_type, &TTSOpsHeapTuple);
    for (int at = 0; at < filler->held_count; at++)
        add_cold_row(filler, ExecStoreHeapTuple(filler->held[at], slot, true),
                     filler->held_origins[at]);
    ExecDropSingleTupleTableSlot(slot);
    filler->held_count = 0;
    MemoryContextSwitchTo(caller);
}

static void hold_row(DamsonFiller *filler, TupleTableSlot *row, int64 origin)
{
    slot_getallattrs(row);
    MemoryContext caller = MemoryContextSwitchTo(filler->context);
    HeapTuple tuple = heap_form_tuple(filler->row_type, row->tts_values, row->tts_isnull);
    MemoryContextSwitchTo(caller);
    filler->held[filler->held_count] = tuple;
    filler->held_origins[filler->held_count++] = origin;
    filler->held_bytes += tuple->t_len;
    if (filler->held_count == DAMSON_STRIPE_MIN_ROWS || filler->held_bytes >= HELD_BYTES)
        turn_cold(filler);
}

void damson_fill(DamsonFiller *filler, TupleTableSlot *row, int64 origin)
{
    if (filler->store)
        add_cold_row(filler, row, origin);
    else
        hold_row(filler, row, origin);
}

static void drain_sort(DamsonFiller *filler)
{
    TupleDesc with_origin = filler->unsorted->tts_tupleDescriptor;
    TupleTableSlot *slot = MakeSingleTupleTableSlot(with_origin, &TTSOpsMinimalTuple);
    ResourceOwner caller = CurrentResourceOwner;
    CurrentResourceOwner = filler->sort_owner;
    tuplesort_performsort(filler->sort);
    while (tuplesort_gettupleslot(filler->sort, true, false, slot, NULL)) {
        slot_getallattrs(slot);
        store_cold(filler, slot, DatumGetInt64(slot->tts_values[with_origin->natts - 1]));
    }
    ExecDropSingleTupleTableSlot(slot);
    tuplesort_end(filler->sort);
    CurrentResourceOwner = caller;
}

static void store_hot_rows(DamsonFiller *filler)
{
    Relation shadow = table_open(filler->relid, NoLock);
    DamsonActing acting = damson_act_as_owner(shadow);
    DamsonIndexer *indexer = damson_indexer_begin(shadow);
    TupleTableSlot *slot = MakeSingleTupleTableSlot(filler->row_type, &TTSOpsHeapTuple);
    for (int at = 0; at < filler->held_count; at++) {
        HeapTuple tuple = filler->held[at];
        heap_insert(shadow, tuple, filler->command, 0, NULL);
        ExecStoreHeapTuple(tuple, slot, false);
        slot->tts_tableOid = filler->relid;
        damson_index_row(indexer, slot);
        note_copy(filler, filler->held_origins[at], damson_row_id(&tuple->t_self, -1));
    }
    ExecDropSingleTupleTableSlot(slot);
    damson_indexer_end(indexer);
    damson_stop_acting(acting);
    table_close(shadow, NoLock);
}

void damson_finish_filling(DamsonFiller *filler)
{
    if (filler->held_count > 0)
        store_hot_rows(filler);
    if (filler->sort)
        drain_sort(filler);
    if (filler->store)
        damson_store_finish(filler->store);
    store_origins(filler);
}
