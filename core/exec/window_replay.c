/* window_replay.c: the passes that read a stream's rows back from their tape. */
#include "exec/room.h"
#include "exec/window_stream.h"

/* A reader that knows which of the tape's rows it holds. */
typedef struct {
    DmTapeReader reader;
    int64_t first;
    uint32_t count;
} Cursor;

static Cursor open_rows(const DmWindowStream *stream, DmWorker *worker, DmTape tape)
{
    return (Cursor){.reader = dm_tape_open(tape, stream->row_types.items, stream->row_types.count,
                                           dm_borrow_arena(&stream->window->base, worker))};
}

/* Returns false if the tape ends before that row. */
static bool advance_to(Cursor *cursor, DmWorker *worker, int64_t row)
{
    while (row >= cursor->first + cursor->count) {
        if (dm_tape_has_ended(&cursor->reader))
            return false;
        cursor->first += cursor->count;
        cursor->count = dm_tape_read(&cursor->reader, worker);
    }
    return true;
}

/* `at` is 0 for the partitions, and 1 for the groups of peers. */
static const int64_t *numbers_at(const Cursor *rows, uint32_t at, int64_t row)
{
    return (const int64_t *) rows->reader.vectors[rows->reader.width - 2 + at].values +
           (row - rows->first);
}

typedef struct {
    DmHostStream base;
    DmWindowStream *stream;
    DmWorker *worker;
    Cursor rows;
    DmHostRows answer;
    DmArena *arena; /* of the answer */
} HostPass;

/* The host only asks whether neighbours' numbers are equal, so their low halves do. */
static bool read_for_host(DmHostStream *base)
{
    HostPass *pass = (HostPass *) base;
    const DmWindow *window = pass->stream->window;
    DmExprList values = window->base.node->values;
    Cursor *rows = &pass->rows;
    if (dm_query_has_failed(window->base.query) || dm_scope_is_stopped(window->base.scope) ||
        !advance_to(rows, pass->worker, rows->first + rows->count))
        return false;
    DmArena *scratch = dm_fresh_scratch(&window->base, pass->worker);
    DmVector *args = DM_ARRAY(scratch, DmVector, values.count + 2);
    for (uint32_t at = 0; at < values.count; at++)
        args[at] = rows->reader.vectors[dm_window_position(window, values.items[at]->id)];
    for (uint32_t at = 0; at < 2; at++) {
        const int64_t *numbers = numbers_at(rows, at, rows->first);
        uint32_t *halves = DM_ARRAY(scratch, uint32_t, rows->count);
        for (uint32_t row = 0; row < rows->count; row++)
            halves[row] = (uint32_t) numbers[row];
        args[values.count + at] = (DmVector){.type = DM_TYPE(DM_INT32), .values = halves};
    }
    base->args = args;
    base->count = rows->count;
    return true;
}

static void write_from_host(DmHostStream *base)
{
    HostPass *pass = (HostPass *) base;
    DmOperator *op = &pass->stream->window->base;
    DmVector *results = DM_ARRAY(pass->arena, DmVector, op->node->defines.count);
    for (uint32_t at = 0; at < op->node->defines.count; at++)
        results[at] = pass->answer.vectors[op->node->defines.items[at].source];
    dm_tape_write(&pass->stream->results, op, pass->worker,
                  (DmTapeRows){results, op->node->defines.count, .count = pass->answer.count});
}

void dm_window_ask_host(DmWindowStream *stream, DmWorker *worker, DmTape rows)
{
    DmOperator *op = &stream->window->base;
    HostPass pass = {.base = {.read = read_for_host, .write = write_from_host},
                     .stream = stream,
                     .worker = worker,
                     .rows = open_rows(stream, worker, rows),
                     .arena = dm_borrow_arena(op, worker)};
    if (read_for_host(&pass.base)) {
        dm_ask_host(worker, (DmHostRequest){.task = DM_HOST_STAGE,
                                            .node = op->node,
                                            .rows = &pass.answer,
                                            .stream = &pass.base,
                                            .args = pass.base.args,
                                            .count = pass.base.count,
                                            .arena = pass.arena});
        write_from_host(&pass.base);
    }
    dm_return_arena(op, worker, pass.arena);
    dm_return_arena(op, worker, pass.rows.reader.arena);
}

/* The second pass. Each step takes as many rows as all its cursors hold. */
typedef struct {
    DmWindowStream *stream;
    DmWorker *worker;
    Cursor rows;
    Cursor results;
    Cursor *shifts; /* one for each definition; only those of shifts are open */
    int64_t row;
    uint32_t count;
} Replay;

static bool is_shift(const DmNode *node, const DmDefinition *definition)
{
    return !dm_node_has_host_stage(node) && definition->source == DM_SHIFT;
}

static int64_t distance_of(const DmDefinition *shift)
{
    return shift->args.items[1]->value.int64;
}

static void shorten(Replay *replay, int64_t count)
{
    replay->count = (uint32_t) DM_MIN(replay->count, count);
}

/* Lists where each row's result is in the results' cursor. */
static const DmRow *find_results(Replay *replay, DmArena *scratch)
{
    DmWindowFrame frame = replay->stream->window->base.node->frame;
    bool is_by_row = frame == DM_TO_ROW || frame == DM_HOST_WINDOW;
    const int64_t *units = numbers_at(&replay->rows, frame == DM_TO_LAST_PEER, replay->row);
    Cursor *results = &replay->results;
    DmRow *picks = DM_ARRAY(scratch, DmRow, replay->count);
    if (!advance_to(results, replay->worker, is_by_row ? replay->row : units[0]))
        dm_raise(DM_INTERNAL_ERROR, "a window has fewer results than frames");
    for (uint32_t at = 0; at < replay->count; at++) {
        int64_t pick = (is_by_row ? replay->row + at : units[at]) - results->first;
        picks[at] = (DmRow) pick;
        if (pick >= results->count)
            shorten(replay, at);
    }
    return picks;
}

/* Returns false if the step's rows all look past an end of the tape. */
static bool find_shifted(Replay *replay, const DmDefinition *shift, Cursor *cursor)
{
    int64_t other = replay->row + distance_of(shift);
    if (other < 0)
        shorten(replay, -other);
    if (other < 0 || !advance_to(cursor, replay->worker, other))
        return false;
    shorten(replay, cursor->first + cursor->count - other);
    return true;
}

static DmVector shifted(Replay *replay, const DmDefinition *shift, Cursor *cursor, DmArena *scratch)
{
    const DmWindow *window = replay->stream->window;
    uint32_t position = dm_window_position(window, shift->args.items[0]->id);
    if (!find_shifted(replay, shift, cursor))
        return dm_vector_repeat(window->ordering->types[position], NULL, replay->count, scratch);
    int64_t other = replay->row + distance_of(shift);
    const int64_t *own_partitions = numbers_at(&replay->rows, 0, replay->row);
    const int64_t *partitions = numbers_at(cursor, 0, other);
    DmVector values =
        dm_vector_skip(&cursor->reader.vectors[position], (uint32_t) (other - cursor->first));
    uint8_t *nulls = DM_ARRAY(scratch, uint8_t, replay->count);
    for (uint32_t at = 0; at < replay->count; at++)
        nulls[at] = partitions[at] != own_partitions[at] || dm_vector_is_null(&values, at);
    values.nulls = nulls;
    return values;
}

/* Shortening a step leaves the vectors that were made for it right, only longer than needed. */
static void emit_step(Replay *replay)
{
    DmWindowStream *stream = replay->stream;
    DmOperator *op = &stream->window->base;
    DmWorker *worker = replay->worker;
    DmColumnList columns = stream->window->ordering->columns;
    DmArena *scratch = dm_fresh_scratch(op, worker);
    uint32_t skipped = (uint32_t) (replay->row - replay->rows.first);
    replay->count = replay->rows.count - skipped;
    for (uint32_t at = 0; at < op->node->defines.count; at++) {
        const DmDefinition *definition = &op->node->defines.items[at];
        if (is_shift(op->node, definition))
            worker->columns[definition->column] =
                shifted(replay, definition, &replay->shifts[at], scratch);
    }
    if (stream->result_types.count > 0) {
        const DmRow *picks = find_results(replay, scratch);
        dm_window_set_results(stream, worker, replay->results.reader.vectors, picks, replay->count,
                              scratch);
    }
    dm_window_set_ranks(stream, worker, numbers_at(&replay->rows, 0, replay->row),
                        numbers_at(&replay->rows, 1, replay->row), replay->count, scratch);
    for (uint32_t position = 0; position < columns.count; position++)
        worker->columns[columns.items[position]] =
            dm_vector_skip(&replay->rows.reader.vectors[position], skipped);
    dm_emit(op, worker, replay->count);
}

void dm_window_replay(DmWindowStream *stream, DmWorker *worker, DmTape rows, DmTape results)
{
    DmOperator *op = &stream->window->base;
    uint32_t define_count = op->node->defines.count;
    Replay replay = {
        .stream = stream,
        .worker = worker,
        .rows = open_rows(stream, worker, rows),
        .results.reader = dm_tape_open(results, stream->result_types.items,
                                       stream->result_types.count, dm_borrow_arena(op, worker)),
        .shifts = DM_NEW_ARRAY(stream->arena, Cursor, define_count),
    };
    for (uint32_t at = 0; at < define_count; at++) {
        if (is_shift(op->node, &op->node->defines.items[at]))
            replay.shifts[at] = open_rows(stream, worker, rows);
    }
    for (; dm_is_wanted(op) && advance_to(&replay.rows, worker, replay.row);
         replay.row += replay.count)
        emit_step(&replay);
    for (uint32_t at = 0; at < define_count; at++) {
        if (replay.shifts[at].reader.arena)
            dm_return_arena(op, worker, replay.shifts[at].reader.arena);
    }
    dm_return_arena(op, worker, replay.results.reader.arena);
    dm_return_arena(op, worker, replay.rows.reader.arena);
}
