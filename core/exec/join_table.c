#include "exec/join_table.h"

#include "exec/motion.h"
#include "exec/room.h"
#include "plan/exprs.h"
#include "vector/hash.h"

/* The most that the bits of a key set take if nothing limits them: so much for each row, or in all.
 */
#define KEY_SET_BYTES_PER_ROW 32
#define SMALL_KEY_SET_BYTES ((uint64_t) 16 << 20)

/* Roughly, whether it hashes or merges. */
#define DIRECTORY_BYTES_PER_ROW 48

typedef struct {
    DmRowStore rows;
    DmArena *arena; /* holds those, or the dealer's buffers, and nothing else */
    uint64_t stored_count;
    uint64_t seen_count;
    DmKeySet *ranges;
    DmDealer *dealer; /* NULL until it spills */
} Collector;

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

void dm_join_table_store(DmJoinTable *table, const DmVector *vectors, uint32_t count,
                         DmRowStore *store, DmArena *arena, DmArena *scratch)
{
    char **rows = dm_row_store_add_many(store, table->layout.row_bytes, count, arena, scratch);
    for (uint32_t field = 0; field < table->values.count; field++)
        dm_rows_store(&table->layout.fields.items[field], &vectors[field], NULL, rows, count,
                      arena);
    for (uint32_t row = 0; table->matched_offset > 0 && row < count; row++)
        rows[row][table->matched_offset] = 0;
}

/* Arenas pad each string. */
uint64_t dm_join_table_bytes_for(const DmJoinTable *table, const DmTape *tape)
{
    return tape->rows * (table->layout.row_bytes + DIRECTORY_BYTES_PER_ROW) +
           tape->long_bytes / 4 * 5;
}

uint8_t *dm_join_partitions(const DmJoinTable *table, const DmVector *keys, uint32_t count,
                            uint32_t depth, uint32_t bits, DmArena *scratch)
{
    uint64_t *hashes = DM_ARRAY(scratch, uint64_t, count);
    uint8_t *restrict places = DM_ARRAY(scratch, uint8_t, count);
    dm_hash_rows_seeded(dm_hash_seed(&table->base, depth + 1), keys, table->key_count, count,
                        hashes);
    for (uint32_t row = 0; row < count; row++)
        places[row] = (uint8_t) (hashes[row] >> (64 - bits));
    for (const DmVector *key = keys; key < keys + table->key_count; key++) {
        for (uint32_t row = 0; key->nulls && row < count; row++)
            places[row] = key->nulls[row] ? DM_NOT_DEALT : places[row];
    }
    return places;
}

/* Rows with a NULL key are spread evenly if the join emits them, and are otherwise dropped. */
void dm_join_table_deal(DmJoinTable *table, DmOperator *op, DmWorker *worker, DmDealer *dealer,
                        const DmVector *vectors, uint32_t count, uint32_t depth, uint32_t bits,
                        DmArena *scratch)
{
    uint8_t *places = dm_join_partitions(table, vectors, count, depth, bits, scratch);
    bool has_null_key = memchr(places, DM_NOT_DEALT, count);
    if (has_null_key && !table->has_null_key)
        table->has_null_key = true;
    if (has_null_key && dm_join_keeps_unmatched_right(op->node->join)) {
        uint64_t turn = dm_local(op, worker)->counters.spilled_rows;
        for (uint32_t row = 0; row < count; row++) {
            if (places[row] == DM_NOT_DEALT)
                places[row] = (uint8_t) (turn++ % (1U << bits));
        }
    }
    dm_deal(dealer, op, worker, (DmTapeRows){vectors, table->values.count, .count = count}, places,
            NULL);
}

static Collector *collector_of(DmOperator *op, DmWorker *worker)
{
    DmLocal *local = dm_local(op, worker);
    if (!local->state) {
        Collector *collector = DM_NEW(&local->kept, Collector);
        collector->ranges = dm_key_sets_create(&local->kept, op->node->build_keys);
        collector->arena = dm_borrow_arena(op, worker);
        local->state = collector;
    }
    return local->state;
}

/* Moves the rows that `owner` has collected to tapes. */
static void start_spilling(DmJoinTable *table, DmWorker *worker, DmLocal *owner)
{
    DmOperator *op = &table->base;
    Collector *collector = owner->state;
    DmArena *rows_arena = collector->arena;
    collector->dealer = dm_dealer_create(&dm_local(op, worker)->kept, dm_borrow_arena(op, worker));
    collector->arena = collector->dealer->writers->buffer.arena;
    DM_EACH (page, collector->rows) {
        if (!dm_is_wanted(op))
            break;
        DmArena *scratch = dm_fresh_scratch(op, worker);
        char **rows = dm_page_rows(page, table->layout.row_bytes, scratch);
        DmVector *vectors = DM_ARRAY(scratch, DmVector, table->values.count);
        for (uint32_t field = 0; field < table->values.count; field++)
            vectors[field] =
                dm_rows_load(&table->layout.fields.items[field], rows, page->count, scratch);
        dm_join_table_deal(table, op, worker, collector->dealer, vectors, page->count, 0,
                           DM_DEALT_BITS, scratch);
    }
    collector->rows = (DmRowStore){0};
    collector->stored_count = 0;
    dm_arena_release(rows_arena);
    dm_claim(op, owner, 0);
}

static uint64_t held_bytes(const DmNode *join, const Collector *collector)
{
    uint64_t rows = collector->stored_count;
    return collector->arena->held_bytes +
           (join->merges ? rows * DIRECTORY_BYTES_PER_ROW : dm_directory_bytes(rows));
}

static void collect(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmJoinTable *table = (DmJoinTable *) op;
    Collector *collector = collector_of(op, worker);
    DmArena *scratch = dm_fresh_scratch(op, worker);
    const DmVector *vectors = dm_eval_all(worker, table->values, count, scratch);
    for (uint32_t key = 0; key < table->key_count; key++) {
        if (dm_kind_is_integral(vectors[key].type.kind))
            widen_range(&collector->ranges[key], &vectors[key], count);
    }
    collector->seen_count += count;
    if (collector->dealer) {
        dm_join_table_deal(table, op, worker, collector->dealer, vectors, count, 0, DM_DEALT_BITS,
                           scratch);
        return;
    }
    dm_join_table_store(table, vectors, count, &collector->rows, collector->arena, scratch);
    collector->stored_count += count;
    if (table->has_spilled || dm_must_spill(op, worker, held_bytes(op->node, collector))) {
        table->has_spilled = true;
        start_spilling(table, worker, dm_local(op, worker));
    }
}

static uint32_t count_spillers(DmOperator *op, DmWorker *worker)
{
    return ((DmJoinTable *) op)->has_spilled ? op->worker_count : 0;
}

static void finish_spilling(DmOperator *op, DmWorker *worker, uint32_t owner)
{
    Collector *collector = op->locals[owner].state;
    if (!collector)
        return;
    if (!collector->dealer)
        start_spilling((DmJoinTable *) op, worker, &op->locals[owner]);
    dm_dealer_flush(collector->dealer, op, worker);
    dm_arena_release(collector->arena);
}

/* Each partition that comes back spares its share of the probe side the way to disk. */
static uint32_t choose_partitions(DmOperator *op, DmWorker *worker)
{
    DmJoinTable *table = (DmJoinTable *) op;
    if (!table->has_spilled)
        return 0;
    for (uint32_t owner = 0; owner < op->worker_count; owner++) {
        const Collector *collector = op->locals[owner].state;
        for (uint32_t place = 0; collector && place < DM_DEALT_TAPES; place++)
            dm_tape_splice(&table->partitions[place], &collector->dealer->writers[place].tape);
    }
    uint64_t room_bytes = dm_room_bytes(op);
    uint64_t bytes = (uint64_t) op->worker_count * DM_DEALT_TAPES * dm_chunk_bytes(op);
    for (uint32_t place = 0; place < DM_DEALT_TAPES; place++) {
        uint64_t own_bytes = dm_join_table_bytes_for(table, &table->partitions[place]);
        table->waits[place] =
            own_bytes > 0 && (table->key_count == 0 || bytes + own_bytes > room_bytes);
        bytes += table->waits[place] ? 0 : own_bytes;
    }
    dm_claim(op, dm_local(op, worker), bytes);
    return DM_DEALT_TAPES;
}

static DmTapeReader open_partition(const DmJoinTable *table, DmWorker *worker, uint32_t place)
{
    return dm_tape_open(table->partitions[place], table->types, table->values.count,
                        dm_fresh_input_arena(&table->base, worker));
}

static void load_partition(DmOperator *op, DmWorker *worker, uint32_t place)
{
    DmJoinTable *table = (DmJoinTable *) op;
    if (table->waits[place])
        return;
    Collector *collector = collector_of(op, worker);
    DmTapeReader reader = open_partition(table, worker, place);
    for (uint32_t count; dm_is_wanted(op) && (count = dm_tape_read(&reader, worker)) > 0;) {
        dm_join_table_store(table, reader.vectors, count, &collector->rows, collector->arena,
                            dm_fresh_scratch(op, worker));
        collector->stored_count += count;
    }
    dm_tape_drop(op, &table->partitions[place]);
}

static void merge_collectors(DmJoinTable *table, DmArena *arena)
{
    for (uint32_t worker = 0; worker < table->base.worker_count; worker++) {
        const Collector *collector = table->base.locals[worker].state;
        if (!collector)
            continue;
        DM_EACH (page, collector->rows)
            DM_APPEND(arena, table->index.pages, *page);
        table->index.row_count += collector->stored_count;
        table->row_count += collector->seen_count;
        for (uint32_t key = 0; key < table->key_count; key++) {
            DmKeySet *set = &table->key_sets[key];
            set->low = DM_MIN(set->low, collector->ranges[key].low);
            set->high = DM_MAX(set->high, collector->ranges[key].high);
        }
    }
}

uint32_t dm_join_table_piece_count(const DmJoinTable *table)
{
    return table->index.pages.count + (table->has_spilled ? DM_DEALT_TAPES : 0);
}

static uint32_t size_directory(DmOperator *op, DmWorker *worker)
{
    DmJoinTable *table = (DmJoinTable *) op;
    DmArena *arena = &dm_local(op, worker)->kept;
    merge_collectors(table, arena);
    /* A dense directory and the key sets are extras, for which nothing has been claimed. */
    uint64_t room_bytes = dm_room_bytes(op);
    uint64_t claimed_bytes = op->claimed_bytes;
    uint64_t extra_bytes = DM_MAX(room_bytes - DM_MIN(claimed_bytes, room_bytes), room_bytes / 4);
    uint64_t set_bytes = extra_bytes / 2 / DM_MAX(table->key_count, 1);
    bool has_plenty =
        set_bytes >= DM_MAX(SMALL_KEY_SET_BYTES, table->row_count * KEY_SET_BYTES_PER_ROW);
    /* After an overflow, the rows that a scan reads here may find their matches anywhere. */
    bool filters = !dm_has_overflowed(op->query, op->node->inputs.items[1]);
    for (uint32_t key = 0; filters && key < table->key_count; key++) {
        dm_key_set_shape(&table->key_sets[key], table->row_count,
                         has_plenty ? UINT64_MAX : set_bytes, arena);
    }
    if (!op->node->merges || table->has_spilled)
        return dm_join_index_size(&table->index, table->key_sets, extra_bytes / 2, arena);
    table->index.merge = dm_merge_begin(table->index.pages, arena);
    return 0;
}

static void clear_directory(DmOperator *op, DmWorker *worker, uint32_t part)
{
    dm_join_index_clear(&((DmJoinTable *) op)->index, part);
}

/* Rows on tapes are read only for their keys' bits. */
static uint32_t count_pieces(DmOperator *op, DmWorker *worker)
{
    const DmJoinTable *table = (DmJoinTable *) op;
    for (uint32_t key = 0; key < table->key_count; key++) {
        if (table->key_sets[key].word_count > 0)
            return dm_join_table_piece_count(table);
    }
    return table->index.pages.count;
}

static void add_keys(const DmJoinTable *table, DmKeyBatch batch, DmKeySet *sets)
{
    for (uint32_t key = 0; key < table->key_count; key++)
        dm_key_set_add(&sets[key], &batch.keys[key], batch.row_count, batch.picks, batch.count);
}

void dm_join_table_add_keys(DmJoinTable *table, DmWorker *worker, uint32_t piece, DmKeySet *sets)
{
    const DmOperator *op = &table->base;
    if (piece < table->index.pages.count) {
        add_keys(table, dm_join_index_keys(&table->index, piece, dm_fresh_scratch(op, worker)),
                 sets);
        return;
    }
    DmTapeReader reader = open_partition(table, worker, piece - table->index.pages.count);
    for (uint32_t count; dm_is_wanted(op) && (count = dm_tape_read(&reader, worker)) > 0;)
        add_keys(
            table,
            dm_key_batch(reader.vectors, table->key_count, count, dm_fresh_scratch(op, worker)),
            sets);
}

static uint32_t home_of_piece(DmOperator *op, uint32_t piece)
{
    const DmRowStore *pages = &((DmJoinTable *) op)->index.pages;
    return piece < pages->count ? pages->items[piece].home : piece;
}

static void insert_piece(DmOperator *op, DmWorker *worker, uint32_t piece)
{
    DmJoinTable *table = (DmJoinTable *) op;
    if (piece >= table->index.pages.count) {
        dm_join_table_add_keys(table, worker, piece, table->key_sets);
        return;
    }
    DmKeyBatch batch = dm_join_index_insert(&table->index, piece, dm_fresh_scratch(op, worker));
    if (batch.count < batch.row_count)
        table->has_null_key = true;
    add_keys(table, batch, table->key_sets);
}

static uint32_t cut_ranges(DmOperator *op, DmWorker *worker)
{
    DmMerge *merge = ((DmJoinTable *) op)->index.merge;
    return merge ? dm_merge_cut_ranges(merge, &dm_local(op, worker)->kept) : 0;
}

static void merge_range(DmOperator *op, DmWorker *worker, uint32_t range)
{
    DmJoinIndex *index = &((DmJoinTable *) op)->index;
    if (dm_merge_range(index->merge, range, dm_fresh_scratch(op, worker)))
        index->has_chains = true;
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
    table->types = DM_ARRAY(plan->arena, DmType, table->values.count);
    DM_EACH (value, table->values)
        table->types[dm_layout_add(&table->layout, (*value)->type, plan->arena)] = (*value)->type;
    bool marks = dm_join_marks_build_rows(join->join);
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
    static const DmPhaseMethods spilling = {.begin = count_spillers, .run = finish_spilling};
    static const DmPhaseMethods loading = {.begin = choose_partitions, .run = load_partition};
    static const DmPhaseMethods clearing = {.begin = size_directory, .run = clear_directory};
    static const DmPhaseMethods inserting = {
        .begin = count_pieces, .run = insert_piece, .home = home_of_piece};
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
    table->index.layout = &table->layout;
    table->index.key_count = table->key_count;
    table->index.seed = dm_hash_seed(&table->base, 0);
    table->index.is_shared = true;
    dm_add_claimant(site);
    dm_compile(dm_site_below(site, &table->base), join->inputs.items[1]);
    dm_add_phase(site, &table->base, &spilling);
    dm_add_phase(site, &table->base, &loading);
    dm_add_phase(site, &table->base, &clearing);
    dm_add_phase(site, &table->base, &inserting);
    if (join->merges)
        dm_add_phase(site, &table->base, &merging);
    dm_add_phase(site, &table->base, &completing);
    if (table->far_key_sets)
        dm_compile_key_exchange(site, table);
    return table;
}
