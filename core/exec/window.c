/* window.c: computes values from whole partitions of sorted rows.
 *
 * Workers deal their rows into buckets by partition. Each bucket is then sorted, and finished, by
 * one of them. A worker that runs out of room sorts its rows and writes them to tapes, one for each
 * *bunch* of buckets; each bunch's tapes are then merged into a stream.
 *
 * A window that has neither partitions nor an order, and looks at no later row, keeps no rows. */
#include "exec/window.h"

#include "exec/operators.h"
#include "exec/room.h"
#include "exec/scheduler.h"
#include "exec/sorted_tapes.h"
#include "vector/hash.h"

#define BUCKET_BITS 6
#define BUCKET_COUNT (1 << BUCKET_BITS)
#define BUNCHES_PER_WORKER 2

/* What sorting takes for each row beyond its entry: a copy, and half of one as a spare. */
#define SORT_BYTES_PER_ROW 32

typedef DM_LIST(DmRun) Runs;

typedef struct {
    DmArena *arena; /* holds the rows and the buckets, and nothing else */
    Runs buckets[BUCKET_COUNT];
    uint64_t row_count;
    DmTapes bunches[BUCKET_COUNT];
} Collector;

static uint32_t bucket_count(const DmOperator *op)
{
    return op->node->keys.count > 0 ? BUCKET_COUNT : 1;
}

static uint32_t bunch_count(const DmOperator *op)
{
    return (uint32_t) DM_MIN(dm_power_of_two((uint64_t) op->worker_count * BUNCHES_PER_WORKER),
                             bucket_count(op));
}

/* Sorts the rows that some workers have in a range of buckets. */
static DmRun sorted_entries(DmWindow *window, const DmLocal *owners, uint32_t owner_count,
                            uint32_t first_bucket, uint32_t end_bucket, DmArena *arena)
{
    Runs runs = {0};
    uint64_t count = 0;
    for (const DmLocal *owner = owners; owner < owners + owner_count; owner++) {
        const Collector *collector = owner->state;
        for (uint32_t bucket = first_bucket; collector && bucket < end_bucket; bucket++) {
            DM_EACH (run, collector->buckets[bucket]) {
                DM_APPEND(arena, runs, *run);
                count += run->count;
            }
        }
    }
    DmRun all = {DM_ARRAY(arena, DmSortEntry, count), 0};
    DM_EACH (run, runs) {
        memcpy(all.entries + all.count, run->entries, run->count * sizeof *run->entries);
        all.count += run->count;
    }
    dm_ordering_sort(window->ordering, &window->base, all, arena);
    return all;
}

static void spill(DmWindow *window, DmWorker *worker, DmLocal *owner)
{
    DmOperator *op = &window->base;
    Collector *collector = owner->state;
    uint32_t width = bucket_count(op) / bunch_count(op);
    for (uint32_t bunch = 0; bunch < bunch_count(op); bunch++) {
        DmRun run = sorted_entries(window, owner, 1, bunch * width, (bunch + 1) * width,
                                   dm_fresh_input_arena(op, worker));
        if (run.count > 0)
            DM_APPEND(&dm_local(op, worker)->kept, collector->bunches[bunch],
                      dm_write_runs(window->ordering, op, worker, &run, 1, UINT64_MAX));
    }
    memset(collector->buckets, 0, sizeof collector->buckets);
    collector->row_count = 0;
    dm_arena_release(collector->arena);
    dm_arena_release(&dm_local(op, worker)->input);
    dm_claim(op, owner, 0);
}

static void collect(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmWindow *window = (DmWindow *) op;
    DmLocal *local = dm_local(op, worker);
    DmArena *scratch = dm_fresh_scratch(op, worker);
    if (!local->state)
        local->state = DM_NEW(&local->kept, Collector);
    Collector *collector = local->state;
    if (!collector->arena)
        collector->arena = dm_borrow_arena(op, worker);
    DmRun stored = {DM_ARRAY(scratch, DmSortEntry, count), count};
    uint64_t *hashes = DM_ARRAY(scratch, uint64_t, count);
    dm_hash_rows_seeded(dm_hash_seed(op, 0), dm_eval_all(worker, op->node->keys, count, scratch),
                        op->node->keys.count, count, hashes);
    dm_ordering_store(window->ordering, worker, count,
                      dm_ordering_prefixes(window->ordering, op->plan, worker, count, scratch),
                      NULL, stored, collector->arena, scratch);

    uint32_t sizes[BUCKET_COUNT] = {0};
    DmSortEntry *next[BUCKET_COUNT];
    for (uint32_t row = 0; row < count; row++)
        sizes[hashes[row] >> (64 - BUCKET_BITS)]++;
    DmSortEntry *room = DM_ARRAY(collector->arena, DmSortEntry, count);
    for (uint32_t bucket = 0; bucket < BUCKET_COUNT; room += sizes[bucket++]) {
        next[bucket] = room;
        if (sizes[bucket] > 0)
            DM_APPEND(collector->arena, collector->buckets[bucket], (DmRun){room, sizes[bucket]});
    }
    for (uint32_t row = 0; row < count; row++)
        *next[hashes[row] >> (64 - BUCKET_BITS)]++ = stored.entries[row];

    collector->row_count += count;
    if (dm_must_spill(op, worker,
                      collector->arena->held_bytes + collector->row_count * SORT_BYTES_PER_ROW) ||
        collector->row_count > INT32_MAX / op->worker_count - DM_BATCH_ROWS) {
        window->has_spilled = true;
        spill(window, worker, local);
    }
}

static uint32_t count_spillers(DmOperator *op, DmWorker *worker)
{
    return ((DmWindow *) op)->has_spilled ? op->worker_count : 0;
}

static void finish_spilling(DmOperator *op, DmWorker *worker, uint32_t owner)
{
    if (op->locals[owner].state)
        spill((DmWindow *) op, worker, &op->locals[owner]);
}

static uint32_t count_tasks(DmOperator *op, DmWorker *worker)
{
    DmWindow *window = (DmWindow *) op;
    if (window->has_spilled) {
        window->task_room_bytes = dm_claim_for_tasks(op, bunch_count(op));
        return bunch_count(op);
    }
    uint64_t room_bytes = dm_room_bytes(op);
    uint64_t claimed_bytes = op->claimed_bytes;
    window->task_room_bytes =
        DM_MAX(room_bytes - DM_MIN(claimed_bytes, room_bytes), room_bytes / 4) /
        DM_MIN(op->worker_count, bucket_count(op));
    return bucket_count(op);
}

static void finish_bucket(DmWindow *window, DmWorker *worker, uint32_t bucket)
{
    DmOperator *op = &window->base;
    DmArena *arena = dm_fresh_input_arena(op, worker);
    DmRun run = sorted_entries(window, op->locals, op->worker_count, bucket, bucket + 1, arena);
    if (run.count == 0 || !dm_is_wanted(op))
        return;
    bool fits = dm_stretch_bytes(window, run.count) <= window->task_room_bytes;
    uint32_t step = fits ? run.count : DM_BATCH_ROWS;
    char **rows = DM_ARRAY(arena, char *, step);
    DmWindowStream *stream = fits ? NULL : dm_window_stream_open(window, worker);
    for (uint32_t first = 0; first < run.count && dm_is_wanted(op); first += step) {
        uint32_t count = DM_MIN(run.count - first, step);
        for (uint32_t row = 0; row < count; row++)
            rows[row] = run.entries[first + row].row;
        if (fits)
            dm_stretch_finish(dm_stretch_create(window, worker, rows, count, arena));
        else
            dm_window_stream_add(stream, worker, rows, count);
    }
    if (stream)
        dm_window_stream_finish(stream, worker);
}

static void finish_bunch(DmWindow *window, DmWorker *worker, uint32_t bunch)
{
    DmOperator *op = &window->base;
    DmArena *arena = dm_fresh_input_arena(op, worker);
    char **rows = DM_ARRAY(arena, char *, DM_BATCH_ROWS);
    DmTapes tapes = {0};
    for (uint32_t owner = 0; owner < op->worker_count; owner++) {
        const Collector *collector = op->locals[owner].state;
        for (uint32_t tape = 0; collector && tape < collector->bunches[bunch].count; tape++)
            DM_APPEND(arena, tapes, collector->bunches[bunch].items[tape]);
    }
    DmTapeMerge *merge =
        dm_tape_merge_open(window->ordering, op, worker, tapes, window->task_room_bytes);
    DmWindowStream *stream = dm_window_stream_open(window, worker);
    for (uint32_t count; (count = dm_tape_merge_take(merge, rows)) > 0;)
        dm_window_stream_add(stream, worker, rows, count);
    dm_tape_merge_close(merge);
    dm_window_stream_finish(stream, worker);
}

static void finish(DmOperator *op, DmWorker *worker, uint32_t task)
{
    DmWindow *window = (DmWindow *) op;
    (window->has_spilled ? finish_bunch : finish_bucket)(window, worker, task);
}

/* Workers take turns, so that the rows come out in the order of their numbers. Whoever has the turn
 * serves the inboxes if it must wait. */
static void push_in_turn(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmWindow *window = (DmWindow *) op;
    DmQuery *query = op->query;
    DmArena *arena = dm_fresh_input_arena(op, worker);
    DmRun run = dm_ordering_view(window->ordering, op->plan, worker, count, arena);
    char **rows = DM_ARRAY(arena, char *, count);
    for (uint32_t row = 0; row < count; row++)
        rows[row] = run.entries[row].row;

    dm_work_for(worker, NULL);
    pthread_mutex_lock(&query->lock);
    while (window->is_taken)
        dm_sleep(query);
    window->is_taken = true;
    pthread_mutex_unlock(&query->lock);
    dm_work_for(worker, op);

    if (!window->stream)
        window->stream = dm_window_stream_open(window, worker);
    dm_window_stream_add(window->stream, worker, rows, count);

    pthread_mutex_lock(&query->lock);
    window->is_taken = false;
    pthread_mutex_unlock(&query->lock);
    pthread_cond_broadcast(&query->changed);
}

static void prepare_aggregates(DmWindow *window)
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
    static const DmPhaseMethods spilling = {.begin = count_spillers, .run = finish_spilling};
    static const DmPhaseMethods finishing = {.begin = count_tasks, .run = finish};
    DmWindow *window = dm_operator_create(site, node, sizeof *window);
    (void) dm_rows_needed(node); /* a window that stands for a LIMIT refuses a negative one too */
    window->ordering = dm_ordering_create(site.config->plan, node);
    if (!dm_node_has_host_stage(node))
        prepare_aggregates(window);
    bool keeps_rows = node->order.count > 1 || dm_window_needs_two_passes(window);
    window->base.push = keeps_rows ? collect : push_in_turn;
    dm_compile(dm_site_below(site, &window->base), node->inputs.items[0]);
    if (keeps_rows) {
        dm_add_claimant(site);
        dm_add_phase(site, &window->base, &spilling);
        dm_add_phase(site, &window->base, &finishing);
    }
    dm_add_release_phase(site, &window->base);
}
