#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "compat/boundary.h"
#include "stripe/stripe_writer.h"
#include "table/directory.h"
#include "table/store.h"
#include "table/stripe_files.h"

struct DamsonStore {
    DamsonStorage storage;
    CommandId command;
    bool durable;
    DamsonColumns columns;
    DmStripeColumn *stripe_columns;
    DamsonCollector *collector;

    Tuplesortstate *sort; /* NULL if rows keep their order */
    TupleDesc row_type;
    ResourceOwner sort_owner; /* of its files, which must outlive a statement */

    DmStripeWriter *writer; /* NULL between stripes */
    uint64 stripe_id;
    uint64 stored_rows;
    MemoryContextCallback on_delete;
};

static void free_writer(void *target)
{
    DamsonStore *store = target;
    if (store->writer)
        dm_stripe_writer_free(store->writer);
    store->writer = NULL;
}

static void write_stripe(DamsonStore *store)
{
    size_t bytes;
    uint32 rows = dm_stripe_writer_rows(store->writer);
    const char *data = dm_stripe_writer_finish(store->writer, &bytes);
    damson_directory_add_stripe(store->storage, store->command, store->stripe_id, rows, bytes);
    damson_write_stripe_file(store->stripe_id, data, bytes, store->durable);
    store->stored_rows += rows;
    free_writer(store);
}

static void add_batch(void *target, DmVector *vectors, uint32 count, DmArena *arena)
{
    DamsonStore *store = target;
    CHECK_FOR_INTERRUPTS();
    if (store->writer == NULL) {
        store->stripe_id = damson_new_stripe_id();
        store->writer =
            dm_stripe_writer_create(store->stripe_id, store->stripe_columns, store->columns.count);
    }
    dm_stripe_writer_add(store->writer, vectors, count);
    if (dm_stripe_writer_is_full(store->writer))
        write_stripe(store);
}

static void begin_sort(DamsonStore *store, Relation table, const DamsonPlacement *placement)
{
    AttrNumber numbers[INDEX_MAX_KEYS];
    Oid operators[INDEX_MAX_KEYS];
    Oid collations[INDEX_MAX_KEYS];
    bool nulls_first[INDEX_MAX_KEYS] = {0};
    store->row_type = CreateTupleDescCopy(RelationGetDescr(table));
    for (int at = 0; at < placement->order_count; at++) {
        Form_pg_attribute column = TupleDescAttr(store->row_type, placement->order[at] - 1);
        numbers[at] = column->attnum;
        operators[at] = lookup_type_cache(column->atttypid, TYPECACHE_LT_OPR)->lt_opr;
        collations[at] = column->attcollation;
    }
    store->sort_owner = CurTransactionResourceOwner;
    store->sort =
        tuplesort_begin_heap(store->row_type, placement->order_count, numbers, operators,
                             collations, nulls_first, maintenance_work_mem, NULL, TUPLESORT_NONE);
}

DamsonStore *damson_store_begin(Relation table, const DamsonPlacement *placement, CommandId command)
{
    DamsonStore *store = palloc(sizeof *store);
    *store = (DamsonStore){.storage = damson_storage(table),
                           .command = command,
                           .durable = RelationIsPermanent(table),
                           .columns = damson_columns(table),
                           .on_delete = {.func = free_writer, .arg = store}};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &store->on_delete);

    store->stripe_columns = palloc(store->columns.count * sizeof(DmStripeColumn));
    for (uint32 at = 0; at < store->columns.count; at++)
        store->stripe_columns[at] =
            (DmStripeColumn){store->columns.items[at].number, store->columns.types[at]};
    store->collector = damson_collector(&store->columns, add_batch, store);
    if (placement->order_count > 0)
        begin_sort(store, table, placement);
    return store;
}

void damson_store_row(DamsonStore *store, TupleTableSlot *slot)
{
    if (store->sort == NULL) {
        damson_collect(store->collector, slot);
        return;
    }
    ResourceOwner caller = CurrentResourceOwner;
    CurrentResourceOwner = store->sort_owner;
    tuplesort_puttupleslot(store->sort, slot);
    CurrentResourceOwner = caller;
}

static void sort_batch(DamsonStore *store, const DmVector *vectors, uint32 count)
{
    TupleTableSlot *slot = MakeSingleTupleTableSlot(store->row_type, &TTSOpsVirtual);
    for (uint32 row = 0; row < count; row++) {
        damson_row_to_slot(&store->columns, vectors, row, slot);
        damson_store_row(store, slot);
    }
    ExecDropSingleTupleTableSlot(slot);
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
        if (store->sort)
            sort_batch(store, vectors, count);
        else
            add_batch(store, vectors, count, arena);
        MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
}

uint64 damson_store_bytes(const DamsonStore *store)
{
    if (store->sort)
        return MemoryContextMemAllocated(GetMemoryChunkContext(store->sort), true);
    return damson_collected_bytes(store->collector);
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

uint64 damson_store_finish(DamsonStore *store)
{
    if (store->sort)
        drain_sort(store);
    damson_collector_flush(store->collector);
    if (store->writer)
        write_stripe(store);
    return store->stored_rows;
}
