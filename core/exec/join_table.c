#include "exec/join_table.h"

#include "exec/motion.h"
#include "plan/exprs.h"
#include "vector/hash.h"

/* A slot is a pointer whose top 16 bits, unused on x86-64 and Arm, hold a tiny Bloom filter of the
 * chain's hashes. Most misses end there, without touching a row. */
#define POINTER_BITS 48
#define POINTER_MASK (((uintptr_t) 1 << POINTER_BITS) - 1)

/* A dense directory may have this many slots for each row, and always this many in all. */
#define DENSE_SLOTS_PER_ROW 8
#define SMALL_DIRECTORY_SLOTS ((uint64_t) 1 << 18)

#define PREFETCH_DISTANCE 16

typedef struct {
    DmRowStore rows;
    DmKeySet *ranges;
} Collector;

static uintptr_t tag_of(uint64_t hash)
{
    return (uintptr_t) 1 << (POINTER_BITS + (hash & 15));
}

static char *row_in(uintptr_t slot)
{
    return (char *) (slot & POINTER_MASK); /* NOLINT(performance-no-int-to-ptr) */
}

static void widen_range(DmKeySet *range, const DmVector *key, uint32_t count)
{
    bool is_narrow = key->type.kind == DM_INT32;
    int64_t low = range->low;
    int64_t high = range->high;
    for (uint32_t row = 0; row < count; row++) {
        if (!dm_vector_is_null(key, row)) {
            int64_t value = dm_integer_at(key->values, is_narrow, row);
            low = DM_MIN(low, value);
            high = DM_MAX(high, value);
        }
    }
    range->low = low;
    range->high = high;
}

static void collect(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmJoinTable *table = (DmJoinTable *) op;
    DmLocal *local = dm_local(op, worker);
    DmArena *scratch = dm_fresh_scratch(op, worker);
    Collector *collector = local->state;
    if (!collector) {
        local->state = collector = DM_NEW(&local->kept, Collector);
        collector->ranges = dm_key_sets_create(&local->kept, op->node->build_keys);
    }
    const DmVector *vectors = dm_eval_all(worker, table->values, count, scratch);
    char **rows = dm_row_store_add_many(&collector->rows, table->layout.row_bytes, count,
                                        &local->kept, scratch);
    for (uint32_t field = 0; field < table->values.count; field++) {
        dm_rows_store(&table->layout.fields.items[field], &vectors[field], NULL, rows, count,
                      &local->kept);
        if (field < table->key_count && dm_kind_is_integral(vectors[field].type.kind))
            widen_range(&collector->ranges[field], &vectors[field], count);
    }
    for (uint32_t row = 0; table->matched_offset > 0 && row < count; row++)
        rows[row][table->matched_offset] = 0;
}

static void merge_collectors(DmJoinTable *table, DmArena *arena)
{
    for (uint32_t worker = 0; worker < table->base.worker_count; worker++) {
        const Collector *collector = table->base.locals[worker].state;
        if (!collector)
            continue;
        DM_EACH (page, collector->rows) {
            DM_APPEND(arena, table->pages, *page);
            table->row_count += page->count;
        }
        for (uint32_t key = 0; key < table->key_count; key++) {
            DmKeySet *set = &table->key_sets[key];
            set->low = DM_MIN(set->low, collector->ranges[key].low);
            set->high = DM_MAX(set->high, collector->ranges[key].high);
        }
    }
}

static uint32_t size_directory(DmOperator *op, DmWorker *worker)
{
    DmJoinTable *table = (DmJoinTable *) op;
    DmArena *arena = &dm_local(op, worker)->kept;
    merge_collectors(table, arena);
    uint64_t rows = table->row_count;
    /* After an overflow, the rows that a scan reads here may find their matches anywhere. */
    bool filters = !dm_has_overflowed(op->query, op->node->inputs.items[1]);
    for (uint32_t key = 0; filters && key < table->key_count; key++)
        dm_key_set_shape(&table->key_sets[key], rows, UINT64_MAX, arena);
    if (op->node->merges) {
        table->merge = dm_merge_begin(table->pages, arena);
        return table->pages.count;
    }
    if (table->key_count == 1)
        table->slot_count =
            dm_key_span(table->key_sets, DM_MAX(SMALL_DIRECTORY_SLOTS, rows * DENSE_SLOTS_PER_ROW));
    table->is_dense = table->slot_count > 0;
    if (!table->is_dense) {
        table->slot_count = table->key_count > 0 ? dm_power_of_two(rows * 2 + 2) : 2;
        table->hash_shift = 64 - (uint32_t) __builtin_ctzll(table->slot_count);
    }
    table->directory = dm_alloc_zero(arena, table->slot_count * sizeof(uintptr_t));
    return table->pages.count;
}

/* Lists the rows in which no key is NULL. */
static uint32_t pick_complete_keys(const DmVector *keys, uint32_t key_count, uint32_t count,
                                   DmRow *picks)
{
    for (uint32_t row = 0; row < count; row++)
        picks[row] = (DmRow) row;
    for (uint32_t key = 0; key < key_count; key++) {
        if (!keys[key].nulls)
            continue;
        uint32_t kept = 0;
        for (uint32_t at = 0; at < count; at++) {
            picks[kept] = picks[at];
            kept += !keys[key].nulls[picks[at]];
        }
        count = kept;
    }
    return count;
}

static DmVector *load_keys(const DmJoinTable *table, char *const *rows, uint32_t count,
                           DmArena *scratch)
{
    DmVector *keys = DM_ARRAY(scratch, DmVector, table->key_count);
    for (uint32_t key = 0; key < table->key_count; key++)
        keys[key] = dm_rows_load(&table->layout.fields.items[key], rows, count, scratch);
    return keys;
}

void dm_join_table_add_keys(const DmJoinTable *table, uint32_t page, DmKeySet *sets,
                            DmArena *scratch)
{
    uint32_t row_count = table->pages.items[page].count;
    char **rows = dm_page_rows(&table->pages.items[page], table->layout.row_bytes, scratch);
    const DmVector *keys = load_keys(table, rows, row_count, scratch);
    DmRow *picks = DM_ARRAY(scratch, DmRow, row_count);
    uint32_t count = pick_complete_keys(keys, table->key_count, row_count, picks);
    for (uint32_t key = 0; key < table->key_count; key++)
        dm_key_set_add(&sets[key], &keys[key], row_count, picks, count);
}

/* Returns whether the slot already had a row. Nothing follows a chain until the phase has ended. */
static bool link_row(_Atomic(uintptr_t) *slot, char *row, uintptr_t tag)
{
    uintptr_t old = atomic_load_explicit(slot, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(slot, &old,
                                                  (uintptr_t) row | (old & ~POINTER_MASK) | tag,
                                                  memory_order_relaxed, memory_order_relaxed)) {
    }
    ((DmJoinRow *) row)->next = row_in(old);
    return old != 0;
}

static void insert_page(DmOperator *op, DmWorker *worker, uint32_t task)
{
    DmJoinTable *table = (DmJoinTable *) op;
    DmArena *scratch = dm_fresh_scratch(op, worker);
    const DmPage *page = &table->pages.items[task];
    char **rows = dm_page_rows(page, table->layout.row_bytes, scratch);
    const DmVector *keys = load_keys(table, rows, page->count, scratch);
    DmRow *picks = DM_ARRAY(scratch, DmRow, page->count);
    uint32_t count = pick_complete_keys(keys, table->key_count, page->count, picks);
    if (count < page->count)
        table->has_null_key = true;
    for (uint32_t key = 0; key < table->key_count; key++)
        dm_key_set_add(&table->key_sets[key], &keys[key], page->count, picks, count);

    bool has_chains = false;
    if (table->merge) {
        dm_merge_add_page(table->merge, task, keys, rows, picks, count, scratch);
    } else if (table->is_dense) {
        bool is_narrow = keys->type.kind == DM_INT32;
        for (uint32_t at = 0; at < count; at++) {
            int64_t slot = dm_integer_at(keys->values, is_narrow, picks[at]) - table->key_sets->low;
            has_chains |= link_row(&table->directory[slot], rows[picks[at]], 0);
        }
    } else {
        uint64_t *hashes = DM_ARRAY(scratch, uint64_t, page->count);
        dm_hash_rows(keys, table->key_count, page->count, hashes);
        for (uint32_t at = 0; at < count; at++) {
            uint64_t ahead = hashes[picks[DM_MIN(at + PREFETCH_DISTANCE, count - 1)]];
            uint64_t hash = hashes[picks[at]];
            __builtin_prefetch(&table->directory[ahead >> table->hash_shift], 1);
            has_chains |= link_row(&table->directory[hash >> table->hash_shift], rows[picks[at]],
                                   tag_of(hash));
        }
    }
    if (has_chains && !table->has_chains)
        table->has_chains = true;
}

static uint32_t cut_ranges(DmOperator *op, DmWorker *worker)
{
    DmMerge *merge = ((DmJoinTable *) op)->merge;
    return merge ? dm_merge_cut_ranges(merge, &dm_local(op, worker)->kept) : 0;
}

static void merge_range(DmOperator *op, DmWorker *worker, uint32_t range)
{
    DmJoinTable *table = (DmJoinTable *) op;
    if (dm_merge_range(table->merge, range, dm_fresh_scratch(op, worker)))
        table->has_chains = true;
}

static uint32_t complete(DmOperator *op, DmWorker *worker)
{
    DmJoinTable *table = (DmJoinTable *) op;
    table->is_complete = true;
    for (uint32_t key = 0; key < table->key_count; key++)
        table->key_sets[key].is_complete = true;
    return 0;
}

static uint32_t field_of(const DmJoinTable *table, DmColumn column)
{
    uint32_t field = 0;
    while (field < table->values.count && !(table->values.items[field]->op == DM_OP_COLUMN &&
                                            table->values.items[field]->id == column))
        field++;
    return field;
}

const DmField *dm_join_table_field(const DmJoinTable *table, DmColumn column)
{
    return &table->layout.fields.items[field_of(table, column)];
}

static bool is_needed_after_probing(const DmNode *join, DmColumn column)
{
    DM_EACH (condition, join->conditions) {
        if (dm_expr_uses_any(*condition, (DmColumnList){&column, 1, 1}))
            return true;
    }
    return dm_columns_contain(join->outputs, column);
}

static void lay_out(DmJoinTable *table, DmPlan *plan, const DmNode *join)
{
    DM_EACH (key, join->build_keys)
        DM_APPEND(plan->arena, table->values, *key);
    DM_EACH (column, join->inputs.items[1]->outputs) {
        if (is_needed_after_probing(join, *column) &&
            field_of(table, *column) == table->values.count)
            DM_APPEND(plan->arena, table->values, dm_expr_column(plan, *column));
    }
    DM_EACH (value, table->values)
        dm_layout_add(&table->layout, (*value)->type, plan->arena);
    bool marks = dm_join_keeps_unmatched_right(join->join) || join->join == DM_JOIN_RIGHT_SEMI;
    if (marks)
        dm_layout_add(&table->layout, DM_TYPE(DM_BOOL), plan->arena);
    dm_layout_finish(&table->layout, sizeof(DmJoinRow));
    if (marks)
        table->matched_offset = table->layout.fields.items[table->values.count].offset;
}

static DmKeySet *keys_for(const DmJoinTable *table, const DmRuntimeFilter *filter)
{
    return &(filter->is_far && table->far_key_sets ? table->far_key_sets
                                                   : table->key_sets)[filter->key];
}

const DmKeySet *dm_keys_for_filter(DmSite site, const DmRuntimeFilter *filter)
{
    const DmJoinTable *table = (DmJoinTable *) dm_operator_of(site, filter->join_id);
    return table ? keys_for(table, filter) : NULL;
}

static void note_filtered_scans(DmJoinTable *table, const DmNode *node)
{
    DM_EACH (filter, node->runtime_filters) {
        if (filter->join_id != table->base.node->id)
            continue;
        bool is_share = !filter->is_far && node->spread == DM_PARTITIONED;
        keys_for(table, filter)->scanned_rows +=
            node->rows / (is_share ? table->base.plan->segment_count : 1);
    }
    DM_EACH (input, node->inputs)
        note_filtered_scans(table, *input);
}

DmJoinTable *dm_join_table_compile(DmSite site, const DmNode *join)
{
    static const DmPhaseMethods inserting = {.begin = size_directory, .run = insert_page};
    static const DmPhaseMethods merging = {.begin = cut_ranges, .run = merge_range};
    static const DmPhaseMethods completing = {.begin = complete};
    DmJoinTable *table = dm_operator_create(site, join, sizeof *table);
    table->base.push = collect;
    table->key_count = join->build_keys.count;
    table->key_sets = dm_key_sets_create(site.config->plan->arena, join->build_keys);
    if (join->key_set_channel && join->crew.segment_count > 1)
        table->far_key_sets = dm_key_sets_create(site.config->plan->arena, join->build_keys);
    note_filtered_scans(table, join->inputs.items[0]);
    lay_out(table, site.config->plan, join);
    dm_compile(dm_site_below(site, &table->base), join->inputs.items[1]);
    dm_add_phase(site, &table->base, &inserting);
    if (join->merges)
        dm_add_phase(site, &table->base, &merging);
    dm_add_phase(site, &table->base, &completing);
    if (table->far_key_sets)
        dm_compile_key_exchange(site, table);
    return table;
}

DM_INLINE uint32_t find_dense(const DmJoinTable *table, const DmVector *key, bool is_narrow,
                              uint32_t count, DmRow *restrict picks, char **restrict chains)
{
    const uintptr_t *directory = (const uintptr_t *) table->directory;
    const void *values = key->values;
    const uint8_t *nulls = key->nulls;
    uint64_t low = (uint64_t) table->key_sets->low;
    uint64_t slot_count = table->slot_count;
    uint32_t found = 0;
    for (uint32_t row = 0; row < count; row++) {
        uint64_t slot = (uint64_t) dm_integer_at(values, is_narrow, row) - low;
        bool is_inside = slot < slot_count;
        char *chain = row_in(directory[is_inside ? slot : 0]);
        picks[found] = (DmRow) row;
        chains[found] = chain;
        found += is_inside & (chain != NULL) & !(nulls && nulls[row]);
    }
    return found;
}

uint32_t dm_join_table_find(const DmJoinTable *table, const DmVector *keys, uint32_t count,
                            DmRow *picks, char **chains, DmArena *scratch)
{
    if (table->merge)
        return dm_merge_find(table->merge, keys, picks,
                             pick_complete_keys(keys, table->key_count, count, picks), chains);
    if (table->is_dense)
        return keys->type.kind == DM_INT32 ? find_dense(table, keys, true, count, picks, chains)
                                           : find_dense(table, keys, false, count, picks, chains);
    const uintptr_t *directory = (const uintptr_t *) table->directory;
    uint32_t shift = table->hash_shift;
    uint64_t *hashes = DM_ARRAY(scratch, uint64_t, count);
    dm_hash_rows(keys, table->key_count, count, hashes);
    count = pick_complete_keys(keys, table->key_count, count, picks);
    uint32_t found = 0;
    for (uint32_t at = 0; at < count; at++) {
        DmRow row = picks[at];
        uintptr_t slot = directory[hashes[row] >> shift];
        picks[found] = row;
        chains[found] = row_in(slot);
        found += (slot & tag_of(hashes[row])) != 0;
    }
    return found;
}
