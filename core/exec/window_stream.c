/* window_stream.c: the first pass, which takes the rows in order. */
#include "exec/window_stream.h"

#include "exec/room.h"

bool dm_window_needs_two_passes(const DmWindow *window)
{
    const DmNode *node = window->base.node;
    DM_EACH (definition, node->defines) {
        if (definition->source == DM_SHIFT)
            return true;
    }
    return dm_node_has_host_stage(node) ||
           (window->accumulators.all.count > 0 && node->frame != DM_TO_ROW);
}

DmWindowStream *dm_window_stream_open(DmWindow *window, DmWorker *worker)
{
    DmOperator *op = &window->base;
    DmArena *arena = dm_borrow_arena(op, worker);
    DmWindowStream *stream = DM_NEW(arena, DmWindowStream);
    *stream = (DmWindowStream){
        .window = window,
        .arena = arena,
        .batch_arenas = {dm_borrow_arena(op, worker), dm_borrow_arena(op, worker)},
        .partition = -1,
        .peer = -1,
        .ranks = {.partition = -1, .peer = -1},
        .rows.buffer.arena = arena,
        .results.buffer.arena = arena,
    };
    for (uint32_t position = 0; position < window->ordering->columns.count; position++)
        DM_APPEND(arena, stream->row_types, window->ordering->types[position]);
    DM_APPEND(arena, stream->row_types, DM_TYPE(DM_INT64));
    DM_APPEND(arena, stream->row_types, DM_TYPE(DM_INT64));
    DM_EACH (definition, op->node->defines) {
        if (dm_is_on_results_tape(op->node, definition))
            DM_APPEND(arena, stream->result_types, dm_column_type(op->plan, definition->column));
    }
    return stream;
}

static DmVector bigints(const int64_t *values)
{
    return (DmVector){.type = DM_TYPE(DM_INT64), .values = values};
}

void dm_window_set_ranks(DmWindowStream *stream, DmWorker *worker, const int64_t *partitions,
                         const int64_t *peers, uint32_t count, DmArena *scratch)
{
    const DmNode *node = stream->window->base.node;
    DmRanks now = stream->ranks;
    int64_t *row_numbers = DM_ARRAY(scratch, int64_t, count);
    int64_t *ranks = DM_ARRAY(scratch, int64_t, count);
    int64_t *dense_ranks = DM_ARRAY(scratch, int64_t, count);
    for (uint32_t row = 0; row < count; row++) {
        if (partitions[row] != now.partition)
            now = (DmRanks){.partition = partitions[row], .peer = -1};
        now.row_number++;
        if (peers[row] != now.peer) {
            now.peer = peers[row];
            now.rank = now.row_number;
            now.dense_rank++;
        }
        row_numbers[row] = now.row_number;
        ranks[row] = now.rank;
        dense_ranks[row] = now.dense_rank;
    }
    stream->ranks = now;
    DM_EACH (definition, node->defines) {
        if (!dm_is_on_results_tape(node, definition) && definition->source != DM_SHIFT)
            worker->columns[definition->column] =
                bigints(definition->source == DM_ROW_NUMBER ? row_numbers
                        : definition->source == DM_RANK     ? ranks
                                                            : dense_ranks);
    }
}

static DmVector *results_of(const DmWindowStream *stream, char *const *states, uint32_t count,
                            DmArena *scratch)
{
    const DmAccumulators *accumulators = &stream->window->accumulators;
    DmVector *results = DM_ARRAY(scratch, DmVector, stream->result_types.count);
    for (uint32_t at = 0; at < stream->result_types.count; at++)
        results[at] = dm_accumulator_results(
            &accumulators->all.items[accumulators->first_defined + at], states, count, scratch);
    return results;
}

void dm_window_set_results(const DmWindowStream *stream, DmWorker *worker, const DmVector *results,
                           const DmRow *picks, uint32_t count, DmArena *scratch)
{
    const DmNode *node = stream->window->base.node;
    DM_EACH (definition, node->defines) {
        if (dm_is_on_results_tape(node, definition))
            worker->columns[definition->column] =
                dm_vector_gather(results++, picks, count, scratch);
    }
}

static void write_results(DmWindowStream *stream, DmWorker *worker, char *const *states,
                          uint32_t count, DmArena *scratch)
{
    if (count > 0)
        dm_tape_write(&stream->results, &stream->window->base, worker,
                      (DmTapeRows){results_of(stream, states, count, scratch),
                                   stream->result_types.count, .count = count});
}

/* A copy of the last state that points to nothing outside `arena`. */
static char *carry_state(const DmWindowStream *stream, DmArena *arena, DmArena *scratch)
{
    const DmWindow *window = stream->window;
    char *state = dm_copy(arena, window->blank_state, window->layout.row_bytes);
    DM_EACH (accumulator, window->accumulators.all) {
        DmVector carried = dm_accumulator_states(accumulator, &stream->last_state, 1, scratch);
        dm_accumulate_states(accumulator, &carried, &state, 1, arena, scratch);
    }
    return state;
}

/* A unit is complete once the next has begun, so the last one of a batch waits. */
static void write_complete_units(DmWindowStream *stream, DmWorker *worker, char *const *states,
                                 uint32_t count, bool continues_unit, DmArena *scratch)
{
    char **complete = DM_ARRAY(scratch, char *, count);
    uint32_t complete_count = 0;
    if (stream->last_state && !continues_unit)
        complete[complete_count++] = stream->last_state;
    for (uint32_t row = 1; row < count; row++) {
        if (states[row] != states[row - 1])
            complete[complete_count++] = states[row - 1];
    }
    write_results(stream, worker, complete, complete_count, scratch);
}

static int64_t *numbers_from(const int32_t *own, int64_t first, uint32_t count, DmArena *arena)
{
    int64_t *numbers = DM_ARRAY(arena, int64_t, count);
    for (uint32_t row = 0; row < count; row++)
        numbers[row] = first + own[row];
    return numbers;
}

static void write_rows(DmWindowStream *stream, DmWorker *worker, const int64_t *partitions,
                       const int64_t *peers, uint32_t count, DmArena *scratch)
{
    DmColumnList columns = stream->window->ordering->columns;
    DmVector *vectors = DM_ARRAY(scratch, DmVector, stream->row_types.count);
    for (uint32_t position = 0; position < columns.count; position++)
        vectors[position] = worker->columns[columns.items[position]];
    vectors[columns.count] = bigints(partitions);
    vectors[columns.count + 1] = bigints(peers);
    dm_tape_write(&stream->rows, &stream->window->base, worker,
                  (DmTapeRows){vectors, stream->row_types.count, .count = count});
}

void dm_window_stream_add(DmWindowStream *stream, DmWorker *worker, char **rows, uint32_t count)
{
    DmWindow *window = stream->window;
    DmOperator *op = &window->base;
    DmArena *arena = stream->batch_arenas[stream->batch_count++ % 2];
    dm_arena_reset(arena);
    const DmStretch *stretch = dm_stretch_create(window, worker, rows, count, arena);
    uint32_t equal_keys =
        stream->last_row ? dm_ordering_equal_keys(window->ordering, stream->last_row, rows[0]) : 0;
    bool continues_partition = stream->last_row && dm_share_partition(op->node, equal_keys);
    bool continues_peers = stream->last_row && dm_are_peers(op->node, equal_keys);
    const int64_t *partitions =
        numbers_from(stretch->partitions, stream->partition + !continues_partition, count, arena);
    const int64_t *peers =
        numbers_from(stretch->peers, stream->peer + !continues_peers, count, arena);
    stream->partition = partitions[count - 1];
    stream->peer = peers[count - 1];
    stream->last_row = dm_row_copy(&window->ordering->layout, rows[count - 1], arena);

    bool is_first_of_two = dm_window_needs_two_passes(window);
    char **states = NULL;
    if (window->accumulators.all.count > 0) {
        states = dm_stretch_states(
            stretch,
            continues_partition ? carry_state(stream, arena, dm_fresh_scratch(op, worker)) : NULL);
        bool continues_unit = op->node->frame == DM_TO_END
                                  ? continues_partition
                                  : op->node->frame == DM_TO_LAST_PEER && continues_peers;
        if (is_first_of_two)
            write_complete_units(stream, worker, states, count, continues_unit,
                                 dm_fresh_scratch(op, worker));
        stream->last_state = states[count - 1];
    }
    if (!dm_is_wanted(op))
        return; /* the states may be unfinished */
    DmArena *scratch = dm_fresh_scratch(op, worker);
    dm_ordering_load(window->ordering, worker, rows, count, scratch);
    if (is_first_of_two) {
        write_rows(stream, worker, partitions, peers, count, scratch);
        return;
    }
    dm_window_set_ranks(stream, worker, partitions, peers, count, scratch);
    if (states)
        dm_window_set_results(stream, worker, results_of(stream, states, count, scratch), NULL,
                              count, scratch);
    dm_emit(op, worker, count);
}

void dm_window_stream_finish(DmWindowStream *stream, DmWorker *worker)
{
    DmOperator *op = &stream->window->base;
    if (dm_window_needs_two_passes(stream->window)) {
        DmTape rows = dm_tape_finish(&stream->rows, op, worker);
        if (dm_node_has_host_stage(op->node))
            dm_window_ask_host(stream, worker, rows);
        else if (stream->last_state)
            write_results(stream, worker, &stream->last_state, 1, dm_fresh_scratch(op, worker));
        DmTape results = dm_tape_finish(&stream->results, op, worker);
        dm_window_replay(stream, worker, rows, results);
        dm_tape_drop(op, &rows);
        dm_tape_drop(op, &results);
    }
    dm_return_arena(op, worker, stream->batch_arenas[0]);
    dm_return_arena(op, worker, stream->batch_arenas[1]);
    dm_return_arena(op, worker, stream->arena);
}
