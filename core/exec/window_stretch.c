/* window_stretch.c: a window's values for sorted rows that are all in memory. */
#include "exec/window.h"

/* What a row takes: for its numbers, and for a value that goes to the host or comes from there. */
#define NUMBERS_BYTES 32
#define ARGUMENT_BYTES 24
#define RESULT_BYTES 64

uint64_t dm_stretch_bytes(const DmWindow *window, uint32_t count)
{
    const DmNode *node = window->base.node;
    uint64_t row_bytes = NUMBERS_BYTES;
    if (window->accumulators.all.count > 0)
        row_bytes += sizeof(char *) + (node->frame == DM_TO_END ? 0 : window->layout.row_bytes);
    if (dm_node_has_host_stage(node))
        row_bytes += (uint64_t) node->values.count * ARGUMENT_BYTES +
                     (uint64_t) node->defines.count * RESULT_BYTES;
    return row_bytes * count;
}

DmStretch *dm_stretch_create(DmWindow *window, DmWorker *worker, char **rows, uint32_t count,
                             DmArena *arena)
{
    const DmNode *node = window->base.node;
    DmStretch *stretch = DM_NEW(arena, DmStretch);
    *stretch = (DmStretch){
        .window = window,
        .worker = worker,
        .arena = arena,
        .rows = rows,
        .count = count,
        .partitions = DM_ARRAY(arena, int32_t, count),
        .peers = DM_ARRAY(arena, int32_t, count),
        .partition_starts = DM_ARRAY(arena, uint32_t, count),
        .peer_starts = DM_ARRAY(arena, uint32_t, count),
    };
    int32_t partition = -1;
    int32_t peer = -1;
    for (uint32_t row = 0; row < count; row++) {
        uint32_t equal_keys =
            row == 0 ? 0 : dm_ordering_equal_keys(window->ordering, rows[row - 1], rows[row]);
        if (row == 0 || !dm_share_partition(node, equal_keys))
            stretch->partition_starts[++partition] = row;
        if (row == 0 || !dm_are_peers(node, equal_keys))
            stretch->peer_starts[++peer] = row;
        stretch->partitions[row] = partition;
        stretch->peers[row] = peer;
    }
    return stretch;
}

uint32_t dm_window_position(const DmWindow *window, DmColumn column)
{
    return dm_columns_find(window->ordering->columns, column);
}

static const DmField *field_of(const DmWindow *window, DmColumn column)
{
    return &window->ordering->layout.fields.items[dm_window_position(window, column)];
}

static void load_batch(const DmStretch *stretch, uint32_t first, uint32_t count, DmArena *scratch)
{
    dm_ordering_load(stretch->window->ordering, stretch->worker, stretch->rows + first, count,
                     scratch);
}

/* Whether the row's frame ends where that of the row before it does. */
static bool shares_frame(const DmStretch *stretch, uint32_t row)
{
    DmWindowFrame frame = stretch->window->base.node->frame;
    const int32_t *units = frame == DM_TO_LAST_PEER ? stretch->peers : stretch->partitions;
    return frame != DM_TO_ROW && row > 0 && units[row] == units[row - 1];
}

/* Each state first takes in the rows that its frame adds, and then the state before it. */
char **dm_stretch_states(const DmStretch *stretch, char *first_state)
{
    DmWindow *window = stretch->window;
    size_t bytes = window->layout.row_bytes;
    char **states = DM_ARRAY(stretch->arena, char *, stretch->count);
    for (uint32_t row = 0; row < stretch->count; row++)
        states[row] = row == 0 && first_state ? first_state
                      : shares_frame(stretch, row)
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

static DmVector ranks(const DmStretch *stretch, DmAggregate function, uint32_t first,
                      uint32_t count, DmArena *scratch)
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

static DmVector shifted(const DmStretch *stretch, const DmDefinition *shift, uint32_t first,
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

static void set_own_values(const DmStretch *stretch, char **states, uint32_t first, uint32_t count,
                           DmArena *scratch)
{
    const DmWindow *window = stretch->window;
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

static DmHostRows ask_host(const DmStretch *stretch)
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

static void set_host_values(const DmStretch *stretch, const DmHostRows *answer, uint32_t first,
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

void dm_stretch_finish(const DmStretch *stretch)
{
    DmOperator *op = &stretch->window->base;
    bool by_host = dm_node_has_host_stage(op->node);
    DmHostRows answer = by_host ? ask_host(stretch) : (DmHostRows){0};
    char **states =
        stretch->window->accumulators.all.count > 0 ? dm_stretch_states(stretch, NULL) : NULL;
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
