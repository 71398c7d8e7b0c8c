#include "postgres.h"

#include "access/genam.h"
#include "access/tableam.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat/boundary.h"
#include "compat/calls.h"
#include "gang/dispatch.h"
#include "table/shell_twins.h"

#define INDEX_MISSES_ALLOWED 1000
#define KEPT_COMMANDS 8

typedef struct {
    uint32 hash;
    uint32 taken; /* in the first of a hash: how many at the front have been offered */
    ItemPointerData tid;
} Entry;

/* What one command has learnt about one table. */
typedef struct {
    Oid relid;
    CommandId command;
    int64 misses;   /* rows that an index found in vain, less those that it found to good use */
    Entry *entries; /* all rows, in the order of their hashes; NULL until they are needed */
    size_t count;
} Knowledge;

/* The most recently used first, since a trigger's commands come between an outer command's rows. */
static struct {
    LocalTransactionId transaction;
    List *items; /* in that transaction's memory */
} known;

typedef struct {
    Relation table;
    const DamsonColumns *columns;
    DamsonImage wanted;
    DamsonTwinChange change;
    void *state;
    TupleTableSlot *row;
    MemoryContext scratch;
} Search;

static Knowledge *knowledge_of(Relation table)
{
    Knowledge wanted = {.relid = RelationGetRelid(table), .command = damson_request_command()};
    Knowledge *found = NULL;
    ListCell *cell;
    if (known.transaction != damson_own_transaction())
        known.items = NIL;
    known.transaction = damson_own_transaction();
    foreach (cell, known.items) {
        Knowledge *item = lfirst(cell);
        if (item->relid == wanted.relid && item->command == wanted.command) {
            found = item;
        } else if (item->command > wanted.command || foreach_current_index(cell) >= KEPT_COMMANDS) {
            known.items = foreach_delete_current(known.items, cell);
            if (item->entries)
                pfree(item->entries);
            pfree(item);
        }
    }
    MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
    if (!found)
        found = memcpy(palloc(sizeof wanted), &wanted, sizeof wanted);
    known.items = lcons(found, list_delete_ptr(known.items, found));
    MemoryContextSwitchTo(caller);
    return found;
}

/* It lasts until the next. */
static DamsonImage image_of_row(const Search *search)
{
    CHECK_FOR_INTERRUPTS();
    MemoryContextReset(search->scratch);
    MemoryContext caller = MemoryContextSwitchTo(search->scratch);
    DamsonImage image =
        damson_image_of(search->columns, search->row, damson_arena(search->scratch));
    MemoryContextSwitchTo(caller);
    return image;
}

static bool is_twin(const Search *search)
{
    DamsonImage image = image_of_row(search);
    return image.bytes == search->wanted.bytes &&
           memcmp(image.data, search->wanted.data, image.bytes) == 0;
}

static int plain_column_count(Relation index)
{
    int count = 0;
    while (count < IndexRelationGetNumberOfKeyAttributes(index) &&
           index->rd_index->indkey.values[count] > 0)
        count++;
    return count;
}

static bool is_too_young(Relation index)
{
    return index->rd_index->indcheckxmin &&
           !TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
                                  TransactionXmin);
}

/* Prefers a unique one. */
static Relation open_best_index(Relation table)
{
    Oid best = InvalidOid;
    ListCell *cell;
    foreach (cell, RelationGetIndexList(table)) {
        Relation index = index_open(lfirst_oid(cell), AccessShareLock);
        if (index->rd_index->indisvalid && !is_too_young(index) && plain_column_count(index) > 0 &&
            RelationGetIndexPredicate(index) == NIL &&
            (!OidIsValid(best) || index->rd_index->indisunique))
            best = lfirst_oid(cell);
        index_close(index, NoLock);
    }
    return OidIsValid(best) ? index_open(best, NoLock) : NULL;
}

static void init_equality(ScanKey key, Relation index, int at, TupleTableSlot *row)
{
    Oid type = index->rd_opcintype[at];
    Oid equals = get_opfamily_member(index->rd_opfamily[at], type, type, BTEqualStrategyNumber);
    bool is_null;
    Datum value = slot_getattr(row, index->rd_index->indkey.values[at], &is_null);
    ScanKeyEntryInitialize(key, is_null ? SK_ISNULL | SK_SEARCHNULL : 0, (AttrNumber) (at + 1),
                           BTEqualStrategyNumber, InvalidOid, index->rd_indcollation[at],
                           get_opcode(equals), value);
}

static bool search_index(const Search *search, Relation index, Knowledge *knowledge)
{
    TupleTableSlot *wanted =
        MakeSingleTupleTableSlot(RelationGetDescr(search->table), &TTSOpsVirtual);
    ScanKeyData keys[INDEX_MAX_KEYS];
    int key_count = plain_column_count(index);
    damson_image_to_slot(search->columns, search->wanted, wanted,
                         damson_arena(CurrentMemoryContext));
    for (int at = 0; at < key_count; at++)
        init_equality(&keys[at], index, at, wanted);

    IndexScanDesc scan =
        index_beginscan(search->table, index, GetActiveSnapshot(), NULL, key_count, 0);
    bool is_done = false;
    index_rescan(scan, keys, key_count, NULL, 0);
    while (!is_done && index_getnext_slot(scan, ForwardScanDirection, search->row)) {
        is_done = is_twin(search) && search->change(search->state, &search->row->tts_tid);
        knowledge->misses += is_done ? -1 : 1;
    }
    index_endscan(scan);
    ExecDropSingleTupleTableSlot(wanted);
    return is_done;
}

static uint32 hash_of(DamsonImage image)
{
    return hash_bytes((const unsigned char *) image.data, (int) image.bytes);
}

static int compare_entries(const void *a, const void *b)
{
    uint32 first = ((const Entry *) a)->hash, second = ((const Entry *) b)->hash;
    return (first > second) - (first < second);
}

static void list_rows(const Search *search, Knowledge *knowledge)
{
    size_t count = 0, capacity = 64;
    Entry *entries = MemoryContextAlloc(TopTransactionContext, capacity * sizeof(Entry));
    TableScanDesc scan = table_beginscan(search->table, GetActiveSnapshot(), 0, NULL);
    while (table_scan_getnextslot(scan, ForwardScanDirection, search->row)) {
        if (count == capacity)
            entries = repalloc_huge(entries, (capacity *= 2) * sizeof(Entry));
        entries[count++] =
            (Entry){.hash = hash_of(image_of_row(search)), .tid = search->row->tts_tid};
    }
    ExecClearTuple(search->row);
    table_endscan(scan);
    qsort(entries, count, sizeof(Entry), compare_entries);
    knowledge->entries = entries;
    knowledge->count = count;
}

static size_t first_with(const Knowledge *knowledge, uint32 hash)
{
    size_t low = 0, high = knowledge->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (knowledge->entries[middle].hash < hash)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool search_list(const Search *search, Knowledge *knowledge)
{
    uint32 hash = hash_of(search->wanted);
    size_t first = first_with(knowledge, hash);
    Entry *entries = knowledge->entries;
    if (first == knowledge->count)
        return false;
    for (size_t at = first + entries[first].taken;
         at < knowledge->count && entries[at].hash == hash; at++) {
        ItemPointerData tid = entries[at].tid;
        if (!table_tuple_fetch_row_version(search->table, &tid, SnapshotAny, search->row) ||
            !is_twin(search))
            continue;
        entries[at].tid = entries[first + entries[first].taken++].tid;
        if (search->change(search->state, &tid))
            return true;
    }
    return false;
}

bool damson_find_twin(Relation table, const DamsonColumns *columns, DamsonImage image,
                      DamsonTwinChange change, void *state)
{
    Search search = {.table = table,
                     .columns = columns,
                     .wanted = image,
                     .change = change,
                     .state = state,
                     .row = table_slot_create(table, NULL),
                     .scratch = AllocSetContextCreate(CurrentMemoryContext, "Damson twin",
                                                      ALLOCSET_DEFAULT_SIZES)};
    Knowledge *knowledge = knowledge_of(table);
    Relation index = knowledge->misses <= INDEX_MISSES_ALLOWED ? open_best_index(table) : NULL;
    bool is_done;
    if (index) {
        is_done = search_index(&search, index, knowledge);
        index_close(index, NoLock);
    } else {
        if (!knowledge->entries)
            list_rows(&search, knowledge);
        is_done = search_list(&search, knowledge);
    }
    ExecDropSingleTupleTableSlot(search.row);
    return is_done;
}
