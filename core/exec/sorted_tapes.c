#include "exec/sorted_tapes.h"

#include "exec/room.h"

#define LEAST_MERGED_TAPES 4

/* For each row that has been read: its entry, its prefix and a pointer to it. */
#define VIEW_BYTES_PER_ROW 32

typedef struct {
    DmRun run; /* first, so that it leads back to the source */
    DmTape tape;
    DmTapeReader reader;
    DmArena *rows_arena;
} Source;

struct DmTapeMerge {
    DmOrdering *ordering;
    DmOperator *op;
    DmWorker *worker;
    DmArena *arena;
    Source *sources;
    uint32_t source_count;
    DmRun **open_runs;
    uint32_t open_count;
};

static void write_rows(const DmOrdering *ordering, DmOperator *op, DmWorker *worker,
                       DmTapeWriter *writer, char *const *rows, uint32_t count)
{
    DmArena *scratch = dm_fresh_scratch(op, worker);
    DmVector *vectors = DM_ARRAY(scratch, DmVector, ordering->columns.count);
    for (uint32_t field = 0; field < ordering->columns.count; field++)
        vectors[field] = dm_rows_load(&ordering->layout.fields.items[field], rows, count, scratch);
    dm_tape_write(writer, op, worker,
                  (DmTapeRows){vectors, ordering->columns.count, .count = count});
}

DmTape dm_write_runs(const DmOrdering *ordering, DmOperator *op, DmWorker *worker, DmRun *runs,
                     uint32_t run_count, uint64_t needed_rows)
{
    DmArena *arena = dm_borrow_arena(op, worker);
    DmTapeWriter writer = {.buffer.arena = arena};
    DmRun **open_runs = DM_ARRAY(arena, DmRun *, run_count);
    char *rows[DM_BATCH_ROWS];
    uint32_t open_count = 0;
    for (DmRun *run = runs; run && run < runs + run_count; run++) {
        if (run->count > 0)
            open_runs[open_count++] = run;
    }
    while (open_count > 0 && writer.tape.rows < needed_rows && dm_is_wanted(op)) {
        uint32_t count = dm_ordering_take(ordering, open_runs, open_count, rows);
        write_rows(ordering, op, worker, &writer, rows,
                   (uint32_t) DM_MIN(count, needed_rows - writer.tape.rows));
        if (open_runs[0]->count == 0)
            open_runs[0] = open_runs[--open_count];
    }
    DmTape tape = dm_tape_finish(&writer, op, worker);
    dm_return_arena(op, worker, arena);
    return tape;
}

/* Returns false at the tape's end. */
static bool refill(DmTapeMerge *merge, Source *source)
{
    DmColumnList columns = merge->ordering->columns;
    uint32_t count = dm_tape_read(&source->reader, merge->worker);
    if (count == 0)
        return false;
    for (uint32_t position = 0; position < columns.count; position++)
        merge->worker->columns[columns.items[position]] = source->reader.vectors[position];
    dm_arena_reset(source->rows_arena);
    source->run = dm_ordering_view(merge->ordering, merge->op->plan, merge->worker, count,
                                   source->rows_arena);
    return true;
}

static DmTapeMerge *open_all(DmOrdering *ordering, DmOperator *op, DmWorker *worker,
                             const DmTape *tapes, uint32_t count)
{
    DmArena *arena = dm_borrow_arena(op, worker);
    DmTapeMerge *merge = DM_NEW(arena, DmTapeMerge);
    *merge = (DmTapeMerge){.ordering = ordering,
                           .op = op,
                           .worker = worker,
                           .arena = arena,
                           .sources = DM_ARRAY(arena, Source, count),
                           .source_count = count,
                           .open_runs = DM_ARRAY(arena, DmRun *, count)};
    for (uint32_t at = 0; at < count; at++) {
        Source *source = &merge->sources[at];
        source->tape = tapes[at];
        source->reader = dm_tape_open(tapes[at], ordering->types, ordering->columns.count,
                                      dm_borrow_arena(op, worker));
        source->rows_arena = dm_borrow_arena(op, worker);
        if (refill(merge, source))
            merge->open_runs[merge->open_count++] = &source->run;
    }
    return merge;
}

uint32_t dm_tape_merge_take(DmTapeMerge *merge, char **rows)
{
    DmRun **runs = merge->open_runs;
    if (merge->open_count > 0 && runs[0]->count == 0 && !refill(merge, (Source *) runs[0]))
        runs[0] = runs[--merge->open_count];
    if (merge->open_count == 0 || !dm_is_wanted(merge->op))
        return 0;
    return dm_ordering_take(merge->ordering, runs, merge->open_count, rows);
}

void dm_tape_merge_close(DmTapeMerge *merge)
{
    for (Source *source = merge->sources; source < merge->sources + merge->source_count; source++) {
        dm_tape_drop(merge->op, &source->tape);
        dm_return_arena(merge->op, merge->worker, source->reader.arena);
        dm_return_arena(merge->op, merge->worker, source->rows_arena);
    }
    dm_return_arena(merge->op, merge->worker, merge->arena);
}

static DmTape merge_into_one(DmOrdering *ordering, DmOperator *op, DmWorker *worker,
                             const DmTape *tapes, uint32_t tape_count)
{
    DmTapeMerge *merge = open_all(ordering, op, worker, tapes, tape_count);
    DmTapeWriter writer = {.buffer.arena = merge->arena};
    char *rows[DM_BATCH_ROWS];
    for (uint32_t count; (count = dm_tape_merge_take(merge, rows)) > 0;)
        write_rows(ordering, op, worker, &writer, rows, count);
    DmTape tape = dm_tape_finish(&writer, op, worker);
    dm_tape_merge_close(merge);
    return tape;
}

/* A source holds a chunk, and a batch of rows from it. Arenas may take twice of each. */
static uint64_t source_bytes(const DmOrdering *ordering, const DmOperator *op, DmTapes tapes)
{
    uint64_t rows = 1;
    uint64_t bytes = 1;
    DM_EACH (tape, tapes) {
        rows += tape->rows;
        bytes += tape->bytes;
    }
    uint64_t row_bytes = bytes / rows + 1;
    uint64_t chunk_bytes = DM_MAX(dm_chunk_bytes(op), row_bytes);
    uint64_t batch_rows = DM_MIN(chunk_bytes / row_bytes, DM_BATCH_ROWS);
    return 2 * (chunk_bytes + batch_rows * (ordering->layout.row_bytes + VIEW_BYTES_PER_ROW));
}

/* Merged tapes join the end of the queue, so that no row is written much more often than others. */
DmTapeMerge *dm_tape_merge_open(DmOrdering *ordering, DmOperator *op, DmWorker *worker,
                                DmTapes tapes, uint64_t room_bytes)
{
    uint64_t most = DM_MAX(room_bytes / source_bytes(ordering, op, tapes), LEAST_MERGED_TAPES);
    DmArena *arena = dm_borrow_arena(op, worker);
    DmTape *queue = DM_ARRAY(arena, DmTape, (size_t) tapes.count * 2);
    uint32_t first = 0;
    uint32_t end = 0;
    DM_EACH (tape, tapes)
        queue[end++] = *tape;
    while (end - first > most) {
        uint32_t count = (uint32_t) DM_MIN(end - first - most + 1, most);
        queue[end++] = merge_into_one(ordering, op, worker, queue + first, count);
        first += count;
    }
    DmTapeMerge *merge = open_all(ordering, op, worker, queue + first, end - first);
    dm_return_arena(op, worker, arena);
    return merge;
}
