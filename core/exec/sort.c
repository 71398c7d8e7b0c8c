/* sort.c: workers sort runs of their own rows, merge them by ranges of the key, and one sends
 * them on.
 *
 * Under a limit, a worker keeps a single run. Whenever that is full it is cut to the rows that are
 * needed, and the last of them then turns most later rows away before they are copied.
 *
 * A worker that runs out of room merges its runs into a tape. Then all rows end up on tapes. */
#include "exec/cutoff.h"
#include "exec/operators.h"
#include "exec/room.h"
#include "exec/sorted_tapes.h"

/* A little under a power of two, so that the entries fit a block of memory. */
#define RUN_ROWS (((uint32_t) 1 << 18) - 64)
#define FIRST_RUN_ROWS ((uint32_t) 2 * DM_BATCH_ROWS)
#define MOST_TOP_ROWS ((uint64_t) 1 << 17)

#define LEAST_RANGE_ROWS ((uint64_t) 2 * DM_BATCH_ROWS)
#define RANGES_PER_WORKER 4
#define SAMPLES_PER_RANGE 32

/* With the half that sorting, and later merging, needs on top. */
#define ENTRY_BYTES (sizeof(DmSortEntry) * 3 / 2)

typedef DM_LIST(DmRun) Runs;

typedef struct {
    DmOperator base;
    DmOrdering *ordering;
    uint32_t top_rows; /* 0 if all are kept */
    DmCutoff cutoff;
    Runs runs;
    atomic_bool has_spilled;
    DmRun samples; /* sorted; they cut the ranges */
    uint32_t range_count;
    char **merged; /* NULL if the runs are merged as they are sent on */
    uint64_t row_count;
} Sort;

typedef struct {
    Runs runs;
    uint32_t capacity; /* of the last run */
    uint64_t stored_count;
    uint64_t worst_prefix;
    DmArena *run_arena; /* their rows are in the `input` arena */
    DmTapes tapes;
} Sorter;

/* Moves the best rows to a fresh arena, so that the others' memory is used again. */
static void cut_to_top(Sort *sort, DmLocal *local, Sorter *sorter)
{
    const DmLayout *layout = &sort->ordering->layout;
    DmRun *run = sorter->runs.items;
    dm_ordering_sort(sort->ordering, &sort->base, *run, &local->scratch);
    sorter->stored_count = run->count = sort->top_rows;
    sorter->worst_prefix = run->entries[run->count - 1].prefix;
    dm_cutoff_tighten(&sort->cutoff, sorter->worst_prefix);
    dm_arena_reset(&local->scratch);
    for (DmSortEntry *entry = run->entries; entry < run->entries + run->count; entry++)
        entry->row = dm_row_copy(layout, entry->row, &local->scratch);
    DmArena old_rows = local->input;
    local->input = local->scratch;
    local->scratch = old_rows;
}

static DmRun *run_with_room(Sort *sort, DmLocal *local, Sorter *sorter)
{
    DmRun *last = sorter->runs.count > 0 ? &sorter->runs.items[sorter->runs.count - 1] : NULL;
    if (last && last->count + DM_BATCH_ROWS <= sorter->capacity)
        return last;
    if (last && sort->top_rows > 0) {
        cut_to_top(sort, local, sorter);
        return last;
    }
    sorter->capacity = sort->top_rows > 0 ? 2 * sort->top_rows + DM_BATCH_ROWS + 256
                       : last             ? DM_MIN(sorter->capacity * 4, RUN_ROWS)
                                          : FIRST_RUN_ROWS;
    DM_APPEND(sorter->run_arena, sorter->runs,
              (DmRun){DM_ARRAY(sorter->run_arena, DmSortEntry, sorter->capacity), 0});
    return &sorter->runs.items[sorter->runs.count - 1];
}

static void spill(Sort *sort, DmWorker *worker, DmLocal *owner)
{
    DmOperator *op = &sort->base;
    Sorter *sorter = owner->state;
    DM_EACH (run, sorter->runs)
        dm_ordering_sort(sort->ordering, op, *run, dm_fresh_scratch(op, worker));
    DmTape tape = dm_write_runs(sort->ordering, op, worker, sorter->runs.items, sorter->runs.count,
                                dm_rows_needed(op->node));
    DM_APPEND(&dm_local(op, worker)->kept, sorter->tapes, tape);
    sorter->runs = (Runs){0};
    sorter->stored_count = 0;
    dm_arena_release(sorter->run_arena);
    dm_arena_release(&owner->input);
    dm_claim(op, owner, 0);
}

static void collect(DmOperator *op, DmWorker *worker, uint32_t count)
{
    Sort *sort = (Sort *) op;
    DmLocal *local = dm_local(op, worker);
    if (!local->state)
        local->state =
            dm_copy(&local->kept,
                    &(Sorter){.worst_prefix = UINT64_MAX, .run_arena = dm_borrow_arena(op, worker)},
                    sizeof(Sorter));
    Sorter *sorter = local->state;
    DmRun *run = run_with_room(sort, local, sorter);

    DmArena *scratch = dm_fresh_scratch(op, worker);
    const uint64_t *prefixes =
        dm_ordering_prefixes(sort->ordering, op->plan, worker, count, scratch);
    DmRow *hopeful = DM_ARRAY(scratch, DmRow, count);
    uint32_t hopeful_count = 0;
    for (uint32_t row = 0; row < count; row++) {
        hopeful[hopeful_count] = (DmRow) row;
        hopeful_count += prefixes[row] <= sorter->worst_prefix;
    }
    if (hopeful_count > 0)
        dm_ordering_store(sort->ordering, worker, count, prefixes, hopeful,
                          (DmRun){run->entries + run->count, hopeful_count}, &local->input,
                          scratch);
    run->count += hopeful_count;
    sorter->stored_count += hopeful_count;
    if (hopeful_count > 0 &&
        dm_must_spill(op, worker, local->input.held_bytes + sorter->stored_count * ENTRY_BYTES)) {
        sort->has_spilled = true;
        spill(sort, worker, local);
    }
}

static uint32_t list_runs(DmOperator *op, DmWorker *worker)
{
    Sort *sort = (Sort *) op;
    if (sort->has_spilled)
        return op->worker_count;
    for (uint32_t index = 0; index < op->worker_count; index++) {
        const Sorter *sorter = op->locals[index].state;
        for (uint32_t run = 0; sorter && run < sorter->runs.count; run++)
            DM_APPEND(&dm_local(op, worker)->kept, sort->runs, sorter->runs.items[run]);
    }
    return sort->runs.count;
}

/* After a spill, a task is instead what one worker still holds. */
static void sort_run(DmOperator *op, DmWorker *worker, uint32_t task)
{
    Sort *sort = (Sort *) op;
    if (sort->has_spilled) {
        if (op->locals[task].state)
            spill(sort, worker, &op->locals[task]);
        return;
    }
    DmRun *run = &sort->runs.items[task];
    dm_ordering_sort(sort->ordering, op, *run, dm_fresh_scratch(op, worker));
    if (sort->top_rows > 0)
        run->count = DM_MIN(run->count, sort->top_rows);
}

static void merge_tapes(Sort *sort, DmWorker *worker)
{
    DmOperator *op = &sort->base;
    DmTapes tapes = {0};
    char *rows[DM_BATCH_ROWS];
    for (uint32_t index = 0; index < op->worker_count; index++) {
        const Sorter *sorter = op->locals[index].state;
        for (uint32_t tape = 0; sorter && tape < sorter->tapes.count; tape++)
            DM_APPEND(&dm_local(op, worker)->kept, tapes, sorter->tapes.items[tape]);
    }
    DmTapeMerge *merge =
        dm_tape_merge_open(sort->ordering, op, worker, tapes, dm_claim_for_tasks(op, 1));
    dm_claim(op, op->locals, 0); /* it now uses all that it will */
    for (uint32_t count; (count = dm_tape_merge_take(merge, rows)) > 0;) {
        dm_ordering_load(sort->ordering, worker, rows, count, dm_fresh_scratch(op, worker));
        dm_emit(op, worker, count);
    }
    dm_tape_merge_close(merge);
}

static uint32_t cut_ranges(DmOperator *op, DmWorker *worker)
{
    Sort *sort = (Sort *) op;
    DM_EACH (run, sort->runs)
        sort->row_count += run->count;
    sort->range_count = (uint32_t) DM_MIN(sort->row_count / LEAST_RANGE_ROWS,
                                          (uint64_t) op->worker_count * RANGES_PER_WORKER);
    if (op->worker_count == 1 || sort->top_rows > 0 || sort->runs.count < 2 ||
        sort->range_count < 2)
        return 0;
    DmArena *arena = &dm_local(op, worker)->kept;
    uint64_t stride = sort->row_count / sort->range_count / SAMPLES_PER_RANGE;
    sort->samples.entries =
        DM_ARRAY(arena, DmSortEntry, sort->row_count / stride + sort->runs.count);
    DM_EACH (run, sort->runs) {
        for (uint64_t at = 0; at < run->count; at += stride)
            sort->samples.entries[sort->samples.count++] = run->entries[at];
    }
    dm_ordering_sort(sort->ordering, op, sort->samples, dm_fresh_scratch(op, worker));
    sort->merged = DM_ARRAY(dm_borrow_arena(op, worker), char *, sort->row_count);
    return sort->range_count;
}

static uint32_t start_of_range(const Sort *sort, DmRun run, uint32_t range)
{
    if (range == 0 || range == sort->range_count)
        return range == 0 ? 0 : run.count;
    uint64_t sample = (uint64_t) sort->samples.count * range / sort->range_count;
    return dm_ordering_count_before(sort->ordering, run, sort->samples.entries[sample]);
}

static uint32_t list_open_runs(Runs runs, DmRun **open)
{
    uint32_t count = 0;
    DM_EACH (run, runs) {
        if (run->count > 0)
            open[count++] = run;
    }
    return count;
}

static void merge_range(DmOperator *op, DmWorker *worker, uint32_t range)
{
    Sort *sort = (Sort *) op;
    DmArena *scratch = dm_fresh_scratch(op, worker);
    DmRun **open = DM_ARRAY(scratch, DmRun *, sort->runs.count);
    char **next = sort->merged;
    Runs parts = {0};
    DM_EACH (run, sort->runs) {
        uint32_t first = start_of_range(sort, *run, range);
        uint32_t end = start_of_range(sort, *run, range + 1);
        DM_APPEND(scratch, parts, (DmRun){run->entries + first, end - first});
        next += first;
    }
    for (uint32_t count; dm_is_wanted(op) && (count = list_open_runs(parts, open)) > 0;)
        next += dm_ordering_take(sort->ordering, open, count, next);
}

static void emit_merged(Sort *sort, DmWorker *worker)
{
    DmOperator *op = &sort->base;
    for (uint64_t first = 0; first < sort->row_count && dm_is_wanted(op); first += DM_BATCH_ROWS) {
        uint32_t count = (uint32_t) DM_MIN(sort->row_count - first, DM_BATCH_ROWS);
        dm_ordering_load(sort->ordering, worker, sort->merged + first, count,
                         dm_fresh_scratch(op, worker));
        dm_emit(op, worker, count);
    }
}

static uint32_t emit_rows(DmOperator *op, DmWorker *worker)
{
    Sort *sort = (Sort *) op;
    if (sort->has_spilled) {
        merge_tapes(sort, worker);
    } else if (sort->merged) {
        emit_merged(sort, worker);
    } else {
        DmRun **open = DM_ARRAY(&dm_local(op, worker)->kept, DmRun *, sort->runs.count);
        for (uint32_t count; dm_is_wanted(op) && (count = list_open_runs(sort->runs, open)) > 0;)
            dm_ordering_merge(sort->ordering, op, worker, open, count);
    }
    return 0;
}

void dm_compile_sort(DmSite site, const DmNode *node)
{
    static const DmPhaseMethods sorting = {.begin = list_runs, .run = sort_run};
    static const DmPhaseMethods merging = {.begin = cut_ranges, .run = merge_range};
    static const DmPhaseMethods emitting = {.begin = emit_rows};
    Sort *sort = dm_operator_create(site, node, sizeof *sort);
    uint64_t needed = dm_rows_needed(node);
    sort->base.push = collect;
    sort->ordering = dm_ordering_create(site.config->plan, node);
    sort->top_rows = needed <= MOST_TOP_ROWS ? (uint32_t) needed : 0;
    dm_add_claimant(site);
    dm_compile(dm_site_below(site, &sort->base), node->inputs.items[0]);
    sort->cutoff = (DmCutoff){node->order.items[0], UINT64_MAX};
    if (sort->top_rows > 0)
        dm_offer_cutoff(site, node, &sort->cutoff);
    dm_add_phase(site, &sort->base, &sorting);
    dm_add_phase(site, &sort->base, &merging);
    dm_add_phase(site, &sort->base, &emitting);
    dm_add_release_phase(site, &sort->base);
}
