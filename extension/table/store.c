#include "postgres.h"

#include "access/heapam.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "catalog/acting.h"
#include "compat/boundary.h"
#include "stripe/stripe_writer.h"
#include "table/capture.h"
#include "table/indexer.h"
#include "table/store.h"
#include "table/stripe_files.h"
#include "table/tid.h"

/* Rows this wide in all are worth a stripe, however few they are. */
#define HELD_BYTES ((uint64) 8 << 20)

/* Numbers that are taken and not used are lost if another writer takes some meanwhile. */
#define MOST_NUMBERS_AHEAD ((uint64) 1 << 20)

struct DamsonStore {
    MemoryContext context;
    Oid relid;
    CommandId command;
    DamsonPlacement placement;
    DamsonColumns columns;
    TupleDesc row_type; /* with the values of added columns, which a sorted tuple may lack */
    bool counts_rows;
    bool has_checked_keys;
    bool indexes_as_owner;
    uint64 stored_rows;

    /* The first rows are held as heap tuples, until they turn out to be many. */
    List *held;
    uint64 held_bytes;
    DamsonCollector *collector; /* NULL until then */

    Tuplesortstate *sort;     /* NULL if rows keep their order */
    ResourceOwner sort_owner; /* of its files, which must outlive a statement */

    DmStripeWriter *writer; /* NULL between stripes */
    uint64 stripe_id;
    MemoryContextCallback on_delete;

    /* With promises: the numbers of the open stripe's first row and of the next row, and the end of
     * those taken. Otherwise all 0, and a stripe takes its numbers as it is written. */
    uint64 first_number;
    uint64 next_number;
    uint64 end_number;
};

static void free_writer(void *target)
{
    DamsonStore *store = target;
    if (store->writer)
        dm_stripe_writer_free(store->writer);
    store->writer = NULL;
}

static bool makes_promises(const DamsonStore *store)
{
    return store->end_number > 0;
}

static void write_stripe(DamsonStore *store)
{
    size_t bytes;
    DamsonEntry entry = {.id = store->stripe_id, .rows = dm_stripe_writer_rows(store->writer)};
    const char *data = dm_stripe_writer_finish(store->writer, &bytes);
    entry.bytes = bytes;

    Relation table = table_open(store->relid, NoLock);
    entry.first_row =
        makes_promises(store) ? store->first_number : damson_take_row_numbers(table, entry.rows);
    damson_directory_add_stripe(damson_storage(table), store->command, &entry);
    if (!makes_promises(store))
        damson_release_row_numbers(table);
    CheckForSerializableConflictIn(table, NULL, InvalidBlockNumber);
    damson_write_stripe_file(entry.id, data, bytes, RelationIsPermanent(table));
    free_writer(store);
    damson_capture_stripe(table, &entry, store->command);
    DamsonActing acting = store->indexes_as_owner ? damson_act_as_owner(table) : (DamsonActing){0};
    damson_index_stripe(table, &entry, store->has_checked_keys);
    damson_stop_acting(acting);
    if (store->counts_rows)
        pgstat_count_heap_insert(table, entry.rows);
    table_close(table, NoLock);
    store->stored_rows += entry.rows;
}

static void open_stripe(DamsonStore *store)
{
    DmStripeColumn *columns = palloc(store->columns.count * sizeof *columns);
    for (uint32 at = 0; at < store->columns.count; at++)
        columns[at] = (DmStripeColumn){store->columns.items[at].number, store->columns.types[at]};
    store->stripe_id = damson_new_stripe_id();
    store->writer = dm_stripe_writer_create(store->stripe_id, columns, store->columns.count);
}

/* Promised rows must not be parted, so their stripe ends only between two promises. */
static void add_batch(void *target, DmVector *vectors, uint32 count, DmArena *arena)
{
    DamsonStore *store = target;
    CHECK_FOR_INTERRUPTS();
    if (store->writer == NULL)
        open_stripe(store);
    dm_stripe_writer_add(store->writer, vectors, count);
    if (!makes_promises(store) && dm_stripe_writer_is_full(store->writer))
        write_stripe(store);
}

static void close_stripe(DamsonStore *store)
{
    damson_collector_flush(store->collector);
    if (store->writer)
        write_stripe(store);
    store->first_number = store->next_number = damson_block_boundary(store->next_number);
}

Tuplesortstate *damson_sort_by_order(TupleDesc row_type, const DamsonPlacement *placement)
{
    AttrNumber numbers[INDEX_MAX_KEYS];
    Oid operators[INDEX_MAX_KEYS];
    Oid collations[INDEX_MAX_KEYS];
    bool nulls_first[INDEX_MAX_KEYS] = {0};
    for (int at = 0; at < placement->order_count; at++) {
        Form_pg_attribute column = TupleDescAttr(row_type, placement->order[at] - 1);
        numbers[at] = column->attnum;
        operators[at] = lookup_type_cache(column->atttypid, TYPECACHE_LT_OPR)->lt_opr;
        collations[at] = column->attcollation;
    }
    return tuplesort_begin_heap(row_type, placement->order_count, numbers, operators, collations,
                                nulls_first, maintenance_work_mem, NULL, TUPLESORT_NONE);
}

DamsonStore *damson_store_begin(Relation table, const DamsonPlacement *placement, CommandId command)
{
    DamsonStore *store = palloc(sizeof *store);
    *store = (DamsonStore){.context = CurrentMemoryContext,
                           .relid = RelationGetRelid(table),
                           .command = command,
                           .placement = placement ? *placement : (DamsonPlacement){0},
                           .columns = damson_columns(table),
                           .row_type = CreateTupleDescCopyConstr(RelationGetDescr(table)),
                           .counts_rows = true,
                           .sort_owner = CurTransactionResourceOwner,
                           .on_delete = {.func = free_writer, .arg = store}};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &store->on_delete);
    return store;
}

static void add_cold_row(DamsonStore *store, TupleTableSlot *slot)
{
    if (store->sort == NULL) {
        store->next_number += makes_promises(store);
        damson_collect(store->collector, slot);
        return;
    }
    ResourceOwner caller = CurrentResourceOwner;
    CurrentResourceOwner = store->sort_owner;
    tuplesort_puttupleslot(store->sort, slot);
    CurrentResourceOwner = caller;
}

static void turn_cold(DamsonStore *store)
{
    MemoryContext caller = MemoryContextSwitchTo(store->context);
    store->collector = damson_collector(&store->columns, add_batch, store);
    if (store->placement.order_count > 0)
        store->sort = damson_sort_by_order(store->row_type, &store->placement);
    TupleTableSlot *slot = MakeSingleTupleTableSlot(store->row_type, &TTSOpsHeapTuple);
    ListCell *cell;
    foreach (cell, store->held)
        add_cold_row(store, ExecStoreHeapTuple(lfirst(cell), slot, true));
    ExecDropSingleTupleTableSlot(slot);
    store->held = NIL;
    MemoryContextSwitchTo(caller);
}

void damson_store_keep_cold(DamsonStore *store)
{
    store->counts_rows = false;
    turn_cold(store);
}

void damson_store_moved_rows(DamsonStore *store)
{
    store->has_checked_keys = true;
    damson_store_keep_cold(store);
}

void damson_store_copied_rows(DamsonStore *store)
{
    store->indexes_as_owner = true;
    damson_store_keep_cold(store);
}

/* Formed anew, since the slot's own tuple may lack columns that were added to its table. */
static void hold_row(DamsonStore *store, TupleTableSlot *slot)
{
    slot_getallattrs(slot);
    MemoryContext caller = MemoryContextSwitchTo(store->context);
    HeapTuple tuple = heap_form_tuple(store->row_type, slot->tts_values, slot->tts_isnull);
    store->held = lappend(store->held, tuple);
    store->held_bytes += tuple->t_len;
    MemoryContextSwitchTo(caller);
    if (list_length(store->held) >= DAMSON_STRIPE_MIN_ROWS || store->held_bytes >= HELD_BYTES)
        turn_cold(store);
}

void damson_store_row(DamsonStore *store, TupleTableSlot *slot)
{
    if (store->collector)
        add_cold_row(store, slot);
    else
        hold_row(store, slot);
}

static void take_numbers(DamsonStore *store, uint32 count)
{
    uint64 ahead = Min(
        Max(store->stored_rows + store->next_number - store->first_number, (uint64) DM_GROUP_ROWS),
        MOST_NUMBERS_AHEAD);
    uint64 wanted = damson_block_boundary(Max(ahead, count));
    Relation table = table_open(store->relid, NoLock);
    uint64 first = damson_take_row_numbers(table, wanted);
    table_close(table, NoLock);
    if (first != store->end_number) {
        close_stripe(store);
        store->first_number = store->next_number = first;
    }
    store->end_number = first + wanted;
}

uint64 damson_store_promise(DamsonStore *store, uint32 count)
{
    if (store->writer && dm_stripe_writer_is_full(store->writer))
        close_stripe(store);
    if (store->next_number + count > store->end_number)
        take_numbers(store, count);
    return store->next_number;
}

static void add_by_row(DamsonStore *store, const DmVector *vectors, uint32 count)
{
    TupleTableSlot *slot = MakeSingleTupleTableSlot(store->row_type, &TTSOpsVirtual);
    for (uint32 row = 0; row < count; row++) {
        damson_row_to_slot(&store->columns, vectors, row, slot);
        damson_store_row(store, slot);
    }
    ExecDropSingleTupleTableSlot(slot);
}

static void store_vectors(DamsonStore *store, DmVector *vectors, uint32 count)
{
    if (store->collector == NULL || store->sort) {
        add_by_row(store, vectors, count);
    } else {
        damson_collector_flush(store->collector);
        add_batch(store, vectors, count, NULL);
    }
}

void damson_store_bundle(DamsonStore *store, const DmBundle *bundle)
{
    if (bundle->form == DM_AS_VECTORS) {
        DM_EACH (batch, bundle->batches)
            store_vectors(store, batch->vectors, batch->count);
        return;
    }
    if (store->collector == NULL)
        turn_cold(store);
    Assert(store->sort == NULL && !makes_promises(store));
    damson_collector_flush(store->collector);
    if (store->writer == NULL)
        open_stripe(store);
    dm_stripe_writer_append(store->writer, bundle->groups);
    if (dm_stripe_writer_is_full(store->writer))
        write_stripe(store);
}

void damson_store_batches(DamsonStore *store, DmReader *reader)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "Damson batch", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    while (reader->left_bytes > 0) {
        DmArena *arena = damson_arena(scratch);
        DmVector *vectors = palloc(store->columns.count * sizeof *vectors);
        uint32 count = damson_import_batch(&store->columns, reader, vectors, arena);
        store_vectors(store, vectors, count);
        MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
}

uint64 damson_store_bytes(const DamsonStore *store)
{
    if (store->sort)
        return MemoryContextMemAllocated(GetMemoryChunkContext(store->sort), true);
    return store->collector ? damson_collected_bytes(store->collector) : store->held_bytes;
}

static void drain_sort(DamsonStore *store)
{
    ResourceOwner caller = CurrentResourceOwner;
    CurrentResourceOwner = store->sort_owner;
    TupleTableSlot *slot = MakeSingleTupleTableSlot(store->row_type, &TTSOpsMinimalTuple);
    tuplesort_performsort(store->sort);
    while (tuplesort_gettupleslot(store->sort, true, false, slot, NULL))
        damson_collect(store->collector, slot);
    ExecDropSingleTupleTableSlot(slot);
    tuplesort_end(store->sort);
    store->sort = NULL;
    CurrentResourceOwner = caller;
}

static void write_hot_rows(DamsonStore *store)
{
    Relation table = table_open(store->relid, NoLock);
    DamsonIndexer *indexer = damson_indexer_begin(table);
    TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsHeapTuple);
    ListCell *cell;
    foreach (cell, store->held) {
        HeapTuple tuple = lfirst(cell);
        heap_insert(table, tuple, store->command, 0, NULL);
        damson_capture_row(table, DAMSON_ROW_ADDED, &tuple->t_self, store->command);
        ExecStoreHeapTuple(tuple, slot, false);
        slot->tts_tableOid = store->relid;
        damson_index_row(indexer, slot);
    }
    ExecDropSingleTupleTableSlot(slot);
    damson_indexer_end(indexer);
    table_close(table, NoLock);
    store->stored_rows = list_length(store->held);
}

uint64 damson_store_finish(DamsonStore *store)
{
    if (store->held)
        write_hot_rows(store);
    if (store->sort)
        drain_sort(store);
    if (store->collector)
        close_stripe(store);
    if (makes_promises(store)) {
        Relation table = table_open(store->relid, NoLock);
        damson_return_row_numbers(table, store->next_number, store->end_number);
        table_close(table, NoLock);
    }
    return store->stored_rows;
}
