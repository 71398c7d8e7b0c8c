/* window.c: computes values from whole partitions of sorted rows.
 *
 * Workers deal their rows into buckets by partition. Each bucket is then sorted, and finished, by
 * one of them. */
#include "exec/accumulator.h"
#include "exec/operators.h"
#include "exec/ordering.h"
#include "vector/hash.h"

#define BUCKET_BITS 6
#define BUCKET_COUNT (1 << BUCKET_BITS)

typedef DM_LIST(DmRun) Runs;

typedef struct {
    DmOperator base;
    DmOrdering *ordering;
    DmLayout layout; /* of the aggregates' states */
    DmAccumulators accumulators;
    char *blank_state;
} Window;

/* Whole partitions, in order. */
typedef struct {
    Window *window;
    DmWorker *worker;
    DmArena *arena;
    char **rows;
    uint32_t count;
    int32_t *partitions; /* for each row, a number that counts up from 0 */
    int32_t *peers;      /* the same for its group of peers */
    uint32_t *partition_starts;
    uint32_t *peer_starts;
} Stretch;

static void collect(DmOperator *op, DmWorker *worker, uint32_t count)
{
    Window *window = (Window *) op;
    DmLocal *local = dm_local(op, worker);
    DmArena *scratch = dm_fresh_scratch(op, worker);
    if (!local->state)
        local->state = DM_NEW_ARRAY(&local->kept, Runs, BUCKET_COUNT);
    DmRun stored = {DM_ARRAY(scratch, DmSortEntry, count), count};
    uint64_t *hashes = DM_ARRAY(scratch, uint64_t, count);
    dm_hash_rows(dm_eval_all(worker, op->node->keys, count, scratch), op->node->keys.count, count,
                 hashes);
    dm_ordering_store(window->ordering, worker, count,
                      dm_ordering_prefixes(window->ordering, op->plan, worker, count, scratch),
                      NULL, stored, &local->kept, scratch);

    uint32_t sizes[BUCKET_COUNT] = {0};
    DmSortEntry *next[BUCKET_COUNT];
    for (uint32_t row = 0; row < count; row++)
        sizes[hashes[row] >> (64 - BUCKET_BITS)]++;
    DmSortEntry *room = DM_ARRAY(&local->kept, DmSortEntry, count);
    for (uint32_t bucket = 0; bucket < BUCKET_COUNT; room += sizes[bucket++]) {
        next[bucket] = room;
        if (sizes[bucket] > 0)
            DM_APPEND(&local->kept, ((Runs *) local->state)[bucket], (DmRun){room, sizes[bucket]});
    }
    for (uint32_t row = 0; row < count; row++)
        *next[hashes[row] >> (64 - BUCKET_BITS)]++ = stored.entries[row];
}

static DmRun bucket_entries(const DmOperator *op, uint32_t bucket, DmArena *arena)
{
    Runs runs = {0};
    uint64_t count = 0;
    for (uint32_t index = 0; index < op->worker_count; index++) {
        const Runs *buckets = op->locals[index].state;
        for (uint32_t at = 0; buckets && at < buckets[bucket].count; at++) {
            DM_APPEND(arena, runs, buckets[bucket].items[at]);
            count += buckets[bucket].items[at].count;
        }
    }
    if (count > INT32_MAX)
        dm_raise(DM_OUT_OF_MEMORY, "a window's partitions have too many rows");
    DmRun all = {DM_ARRAY(arena, DmSortEntry, count), 0};
    DM_EACH (run, runs) {
        memcpy(all.entries + all.count, run->entries, run->count * sizeof *run->entries);
        all.count += run->count;
    }
    return all;
}

static const DmField *field_of(const Window *window, DmColumn column)
{
    uint32_t position = 0;
    while (window->ordering->columns.items[position] != column)
        position++;
    return &window->ordering->layout.fields.items[position];
}

static void load_batch(const Stretch *stretch, uint32_t first, uint32_t count, DmArena *scratch)
{
    const DmOrdering *ordering = stretch->window->ordering;
    for (uint32_t position = 0; position < ordering->columns.count; position++)
        stretch->worker->columns[ordering->columns.items[position]] = dm_rows_load(
            &ordering->layout.fields.items[position], stretch->rows + first, count, scratch);
}

/* Whether the row's frame ends where that of the row before it does. */
static bool shares_frame(const Stretch *stretch, uint32_t row)
{
    DmFrame frame = stretch->window->base.node->frame;
    const int32_t *units = frame == DM_TO_LAST_PEER ? stretch->peers : stretch->partitions;
    return frame != DM_TO_ROW && row > 0 && units[row] == units[row - 1];
}

/* Each state first takes in the rows that its frame adds, and then the state before it. */
static char **frame_states(const Stretch *stretch)
{
    Window *window = stretch->window;
    size_t bytes = window->layout.row_bytes;
    char **states = DM_ARRAY(stretch->arena, char *, stretch->count);
    for (uint32_t row = 0; row < stretch->count; row++)
        states[row] = shares_frame(stretch, row)
                          ? states[row - 1]
                          : dm_copy(stretch->arena, window->blank_state, bytes);
    for (uint32_t first = 0; first < stretch->count && dm_is_wanted(&window->base);
         first += DM_BATCH_ROWS) {
        uint32_t count = DM_MIN(stretch->count - first, DM_BATCH_ROWS);
        DmArena *scratch = dm_fresh_scratch(&window->base, stretch->worker);
        DmEvaluator evaluator = dm_evaluator(stretch->worker, scratch);
        load_batch(stretch, first, count, scratch);
        DM_EACH (accumulator, window->accumulators.all) {
            DmVector arg = {0};
            if (accumulator->arg)
                arg = dm_eval(&evaluator, accumulator->arg, NULL, count);
            dm_accumulate(accumulator, &arg, states + first, count, false, stretch->arena, scratch);
        }
    }
    char *sum = dm_alloc(stretch->arena, bytes);
    for (uint32_t row = 1; row < stretch->count; row++) {
        if (states[row] == states[row - 1] ||
            stretch->partitions[row] != stretch->partitions[row - 1])
            continue;
        memcpy(sum, window->blank_state, bytes);
        DM_EACH (accumulator, window->accumulators.all) {
            dm_accumulator_combine(accumulator, sum, states[row - 1], stretch->arena);
            dm_accumulator_combine(accumulator, sum, states[row], stretch->arena);
        }
        memcpy(states[row], sum, bytes);
    }
    return states;
}

static DmVector ranks(const Stretch *stretch, DmAggregate function, uint32_t first, uint32_t count,
                      DmArena *scratch)
{
    int64_t *values = DM_ARRAY(scratch, int64_t, count);
    for (uint32_t row = first; row < first + count; row++) {
        uint32_t start = stretch->partition_starts[stretch->partitions[row]];
        values[row - first] =
            1 + (function == DM_ROW_NUMBER ? row - start
                 : function == DM_RANK     ? stretch->peer_starts[stretch->peers[row]] - start
                                       : (uint32_t) (stretch->peers[row] - stretch->peers[start]));
    }
    return (DmVector){.type = DM_TYPE(DM_INT64), .values = values};
}

static DmVector shifted(const Stretch *stretch, const DmDefinition *shift, uint32_t first,
                        uint32_t count, DmArena *scratch)
{
    const DmField *field = field_of(stretch->window, shift->args.items[0]->id);
    int64_t distance = shift->args.items[1]->value.int64;
    char **rows = DM_ARRAY(scratch, char *, count);
    uint8_t *nulls = DM_ARRAY(scratch, uint8_t, count);
    for (uint32_t at = 0; at < count; at++) {
        int64_t other = (int64_t) first + at + distance;
        bool exists = other >= 0 && other < stretch->count &&
                      stretch->partitions[other] == stretch->partitions[first + at];
        rows[at] = stretch->rows[exists ? other : first + at];
        nulls[at] = !exists || rows[at][field->null_offset];
    }
    DmVector values = dm_rows_load(field, rows, count, scratch);
    values.nulls = nulls;
    return values;
}

static void set_own_values(const Stretch *stretch, char **states, uint32_t first, uint32_t count,
                           DmArena *scratch)
{
    const Window *window = stretch->window;
    uint32_t accumulator = window->accumulators.first_defined;
    DM_EACH (definition, window->base.node->defines) {
        DmVector *values = &stretch->worker->columns[definition->column];
        if (definition->source < DM_ROW_NUMBER)
            *values = dm_accumulator_results(&window->accumulators.all.items[accumulator++],
                                             states + first, count, scratch);
        else if (definition->source == DM_SHIFT)
            *values = shifted(stretch, definition, first, count, scratch);
        else
            *values = ranks(stretch, definition->source, first, count, scratch);
    }
}

static DmHostRows ask_host(const Stretch *stretch)
{
    const DmNode *node = stretch->window->base.node;
    DmVector *args = DM_ARRAY(stretch->arena, DmVector, node->values.count + 2);
    DmHostRows answer;
    for (uint32_t at = 0; at < node->values.count; at++)
        args[at] = dm_rows_load(field_of(stretch->window, node->values.items[at]->id),
                                stretch->rows, stretch->count, stretch->arena);
    args[node->values.count] = (DmVector){.type = DM_TYPE(DM_INT32), .values = stretch->partitions};
    args[node->values.count + 1] = (DmVector){.type = DM_TYPE(DM_INT32), .values = stretch->peers};
    dm_ask_host(stretch->worker, (DmHostRequest){.task = DM_HOST_STAGE,
                                                 .node = node,
                                                 .rows = &answer,
                                                 .args = args,
                                                 .count = stretch->count,
                                                 .arena = stretch->arena});
    return answer;
}

static void set_host_values(const Stretch *stretch, const DmHostRows *answer, uint32_t first,
                            uint32_t count, DmArena *scratch)
{
    const DmNode *node = stretch->window->base.node;
    bool by_partition = node->frame == DM_HOST_GROUP;
    uint32_t base = by_partition ? (uint32_t) stretch->partitions[first] : first;
    DmRow *picks = DM_ARRAY(scratch, DmRow, count);
    for (uint32_t at = 0; at < count; at++)
        picks[at] = (DmRow) (by_partition ? stretch->partitions[first + at] - base : at);
    DM_EACH (definition, node->defines) {
        DmVector values = dm_vector_skip(&answer->vectors[definition->source], base);
        stretch->worker->columns[definition->column] =
            dm_vector_gather(&values, picks, count, scratch);
    }
}

static void finish_stretch(const Stretch *stretch)
{
    DmOperator *op = &stretch->window->base;
    bool by_host = op->node->frame >= DM_HOST_WINDOW;
    DmHostRows answer = by_host ? ask_host(stretch) : (DmHostRows){0};
    char **states = stretch->window->accumulators.all.count > 0 ? frame_states(stretch) : NULL;
    for (uint32_t first = 0; first < stretch->count && dm_is_wanted(op); first += DM_BATCH_ROWS) {
        uint32_t count = DM_MIN(stretch->count - first, DM_BATCH_ROWS);
        DmArena *scratch = dm_fresh_scratch(op, stretch->worker);
        load_batch(stretch, first, count, scratch);
        if (by_host)
            set_host_values(stretch, &answer, first, count, scratch);
        else
            set_own_values(stretch, states, first, count, scratch);
        dm_emit(op, stretch->worker, count);
    }
}

static void finish_bucket(DmOperator *op, DmWorker *worker, uint32_t bucket)
{
    Window *window = (Window *) op;
    DmArena *arena = dm_fresh_input_arena(op, worker);
    DmRun run = bucket_entries(op, bucket, arena);
    if (run.count == 0)
        return;
    dm_ordering_sort(window->ordering, op, run, dm_fresh_scratch(op, worker));
    Stretch stretch = {
        .window = window,
        .worker = worker,
        .arena = arena,
        .rows = DM_ARRAY(arena, char *, run.count),
        .count = run.count,
        .partitions = DM_ARRAY(arena, int32_t, run.count),
        .peers = DM_ARRAY(arena, int32_t, run.count),
        .partition_starts = DM_ARRAY(arena, uint32_t, run.count),
        .peer_starts = DM_ARRAY(arena, uint32_t, run.count),
    };
    int32_t partition = -1;
    int32_t peer = -1;
    for (uint32_t row = 0; row < run.count; row++) {
        stretch.rows[row] = run.entries[row].row;
        uint32_t equal_keys = row == 0
                                  ? 0
                                  : dm_ordering_equal_keys(window->ordering, stretch.rows[row - 1],
                                                           stretch.rows[row]);
        if (row == 0 || equal_keys < op->node->keys.count)
            stretch.partition_starts[++partition] = row;
        if (row == 0 || equal_keys + 1 < op->node->order.count)
            stretch.peer_starts[++peer] = row;
        stretch.partitions[row] = partition;
        stretch.peers[row] = peer;
    }
    finish_stretch(&stretch);
}

static uint32_t count_buckets(DmOperator *op, DmWorker *worker)
{
    return op->node->keys.count > 0 ? BUCKET_COUNT : 1;
}

static void prepare_aggregates(Window *window)
{
    const DmPlan *plan = window->base.plan;
    DmNode aggregates = {0};
    DM_EACH (definition, window->base.node->defines) {
        if (definition->source < DM_ROW_NUMBER)
            DM_APPEND(plan->arena, aggregates.defines, *definition);
    }
    window->accumulators = dm_accumulators_create(plan, &aggregates, &window->layout);
    dm_layout_finish(&window->layout, 0);
    window->blank_state = dm_alloc_zero(plan->arena, window->layout.row_bytes);
    DM_EACH (accumulator, window->accumulators.all)
        dm_accumulator_initialize(accumulator, window->blank_state);
}

void dm_compile_window(DmSite site, const DmNode *node)
{
    static const DmPhaseMethods finishing = {.begin = count_buckets, .run = finish_bucket};
    Window *window = dm_operator_create(site, node, sizeof *window);
    window->base.push = collect;
    window->ordering = dm_ordering_create(site.config->plan, node);
    if (node->frame < DM_HOST_WINDOW)
        prepare_aggregates(window);
    dm_compile(dm_site_below(site, &window->base), node->inputs.items[0]);
    dm_add_phase(site, &window->base, &finishing);
    dm_add_release_phase(site, &window->base);
}
