/* scan_morsel.c: filters and decodes one row group, a block at a time.
 *
 * Filters narrow a selection, reading only their own columns; the rest are decoded for the
 * survivors alone. Each worker orders the filters by what it has seen them cost and remove. */
#include "exec/scan.h"
#include "plan/row_id.h"

/* A runtime filter that lets more than this through is left to its join. */
#define USELESS_PASS_RATE 0.9

/* One worker's experience of a filter. */
typedef struct {
    const DmScanFilter *filter;
    double seen_rows;
    double passed_rows;
    uint64_t uncounted_rows;     /* that a runtime filter has removed from this group */
    const uint8_t *wanted_codes; /* for the current group; NULL until it is needed */
    bool passes_null;
} Step;

/* A worker's place in a morsel. */
typedef struct {
    DmScan *scan;
    DmWorker *worker;
    DmMorsel morsel;
    DmArena *group_arena;
    DmArena *scratch;
    DmChunk **chunks; /* NULL until they are needed */
    uint32_t block;
    DmRow *kept;
    const DmRow *selection; /* `kept`, or NULL for the whole block */
    uint32_t count;
    uint32_t *decoded_at; /* the `count` at which each column was last decoded in this block */
    DmVector *decoded;
} Cursor;

static const DmChunk *chunk_of(Cursor *cursor, uint32_t column)
{
    const DmOpenedStripe *opened = &cursor->scan->stripes[cursor->morsel.stripe];
    if (!cursor->chunks[column])
        cursor->chunks[column] = dm_chunk_read(
            opened->stripe, dm_scan_descriptor(cursor->scan, cursor->worker, cursor->morsel.stripe),
            cursor->morsel.group, (uint32_t) opened->positions[column], cursor->group_arena);
    return cursor->chunks[column];
}

static DmVector *register_of(const Cursor *cursor, uint32_t column)
{
    return &cursor->worker->columns[cursor->scan->base.node->defines.items[column].column];
}

static uint32_t first_row_of_block(const Cursor *cursor)
{
    return cursor->morsel.first_row + cursor->block * DM_BATCH_ROWS;
}

static DmVector address_column(const Cursor *cursor, uint32_t source)
{
    int64_t first =
        cursor->scan->table.rows[cursor->morsel.stripe].first_row_id + first_row_of_block(cursor);
    if (source == DM_SEGMENT_ID_SOURCE)
        return dm_vector_repeat(DM_TYPE(DM_INT32),
                                &(DmValue){.int32 = (int32_t) dm_row_segment(first)}, cursor->count,
                                cursor->scratch);
    int64_t *ids = DM_ARRAY(cursor->scratch, int64_t, cursor->count);
    for (uint32_t at = 0; at < cursor->count; at++)
        ids[at] = first + (cursor->selection ? cursor->selection[at] : at);
    return (DmVector){.type = DM_TYPE(DM_INT64), .values = ids};
}

static bool stripe_lacks(const Cursor *cursor, uint32_t column)
{
    return cursor->scan->stripes[cursor->morsel.stripe].positions[column] < 0;
}

static DmVector missing_column(const Cursor *cursor, uint32_t column)
{
    const DmOperator *op = &cursor->scan->base;
    const DmDefinition *definition = &op->node->defines.items[column];
    return dm_vector_repeat(dm_column_type(op->plan, definition->column),
                            definition->args.count > 0 ? &definition->args.items[0]->value : NULL,
                            cursor->count, cursor->scratch);
}

/* Selections only shrink, so a column that was decoded at this count is still right. */
static const DmVector *decode(Cursor *cursor, uint32_t column)
{
    uint32_t source = cursor->scan->base.node->defines.items[column].source;
    if (cursor->decoded_at[column] != cursor->count) {
        cursor->decoded[column] =
            !dm_source_is_stored(source) ? address_column(cursor, source)
            : stripe_lacks(cursor, column)
                ? missing_column(cursor, column)
                : dm_chunk_decode(chunk_of(cursor, column), cursor->block, cursor->selection,
                                  cursor->count, cursor->scratch);
        cursor->decoded_at[column] = cursor->count;
    }
    *register_of(cursor, column) = cursor->decoded[column];
    return &cursor->decoded[column];
}

static uint32_t select_by_condition(Cursor *cursor, const DmScanFilter *filter)
{
    DmEvaluator evaluator = dm_evaluator(cursor->worker, cursor->scratch);
    DM_EACH (column, filter->columns)
        decode(cursor, *column);
    if (!cursor->selection)
        return dm_select(&evaluator, filter->condition, NULL, cursor->count, cursor->kept);
    DmRow *passing = DM_ARRAY(cursor->scratch, DmRow, DM_BATCH_ROWS);
    uint32_t count = dm_select(&evaluator, filter->condition, NULL, cursor->count, passing);
    for (uint32_t at = 0; at < count; at++)
        cursor->kept[at] = cursor->kept[passing[at]];
    return count;
}

static void test_dictionary(Cursor *cursor, Step *step, const DmString *entries,
                            uint32_t entry_count)
{
    uint32_t column = step->filter->columns.items[0];
    DmVector *values = register_of(cursor, column);
    DmType type = dm_column_type(cursor->scan->base.plan,
                                 cursor->scan->base.node->defines.items[column].column);
    DmEvaluator evaluator = dm_evaluator(cursor->worker, cursor->scratch);
    const DmScanFilter *filter = step->filter;
    DmRow *passing = DM_ARRAY(cursor->scratch, DmRow, DM_BATCH_ROWS);
    uint8_t *wanted = dm_alloc_zero(cursor->group_arena, entry_count);
    for (uint32_t first = 0; first < entry_count; first += DM_BATCH_ROWS) {
        *values = (DmVector){.type = type, .values = entries + first};
        uint32_t count = DM_MIN(entry_count - first, DM_BATCH_ROWS);
        count = filter->keys ? dm_key_set_select(filter->keys, values, NULL, count, passing)
                             : dm_select(&evaluator, filter->condition, NULL, count, passing);
        for (uint32_t at = 0; at < count; at++)
            wanted[first + passing[at]] = 1;
    }
    *values = dm_vector_repeat(type, NULL, 1, cursor->scratch);
    step->passes_null =
        !filter->keys && dm_select(&evaluator, filter->condition, NULL, 1, passing) > 0;
    step->wanted_codes = wanted;
}

static uint32_t select_members(Cursor *cursor, const DmScanFilter *filter)
{
    return dm_key_set_select(filter->keys, decode(cursor, filter->columns.items[0]),
                             cursor->selection, cursor->count, cursor->kept);
}

static uint32_t select_by_dictionary(Cursor *cursor, Step *step)
{
    const DmChunk *chunk = chunk_of(cursor, step->filter->columns.items[0]);
    uint32_t entry_count;
    const DmString *entries = dm_chunk_dictionary(chunk, &entry_count);
    if (!entries)
        return (step->filter->keys ? select_members : select_by_condition)(cursor, step->filter);
    if (!step->wanted_codes)
        test_dictionary(cursor, step, entries, entry_count);
    return dm_chunk_select_codes(chunk, cursor->block, step->wanted_codes, step->passes_null,
                                 cursor->selection, cursor->count, cursor->kept);
}

static uint32_t select_by_key_set(Cursor *cursor, Step *step)
{
    const DmKeySet *keys = step->filter->keys;
    if (keys->form == DM_KEYS_RANGE)
        return dm_chunk_select_range(chunk_of(cursor, step->filter->columns.items[0]),
                                     cursor->block, keys->low, keys->high, cursor->selection,
                                     cursor->count, cursor->kept);
    return keys->kind == DM_STRING ? select_by_dictionary(cursor, step)
                                   : select_members(cursor, step->filter);
}

static uint32_t select_by_cutoff(Cursor *cursor, const DmScanFilter *filter)
{
    int64_t low;
    int64_t high;
    if (!dm_cutoff_range(filter->cutoff, &low, &high))
        return cursor->count;
    const DmChunk *chunk = chunk_of(cursor, filter->columns.items[0]);
    if (filter->cutoff->key.nulls_first && dm_chunk_has_nulls(chunk, cursor->block))
        return cursor->count;
    return dm_chunk_select_range(chunk, cursor->block, low, high, cursor->selection, cursor->count,
                                 cursor->kept);
}

/* All rows pass or none does. A runtime filter leaves that to its join. */
static uint32_t select_by_missing_value(Cursor *cursor, const DmScanFilter *filter)
{
    if (filter->form == DM_BY_DICTIONARY)
        return select_by_condition(cursor, filter);
    if (filter->form != DM_BY_RANGE)
        return cursor->count;
    const DmVector *values = decode(cursor, filter->columns.items[0]);
    int64_t value = values->type.kind == DM_INT32 ? *(const int32_t *) values->values
                                                  : *(const int64_t *) values->values;
    bool passes = !dm_vector_is_null(values, 0) && value >= filter->low && value <= filter->high;
    return passes ? cursor->count : 0;
}

static uint32_t apply_step(Cursor *cursor, Step *step)
{
    const DmScanFilter *filter = step->filter;
    if (filter->form != DM_BY_CONDITION && stripe_lacks(cursor, filter->columns.items[0]))
        return select_by_missing_value(cursor, filter);
    switch (filter->form) {
    case DM_BY_RANGE:
        return dm_chunk_select_range(chunk_of(cursor, filter->columns.items[0]), cursor->block,
                                     filter->low, filter->high, cursor->selection, cursor->count,
                                     cursor->kept);
    case DM_BY_DICTIONARY:
        return select_by_dictionary(cursor, step);
    case DM_BY_KEY_SET:
        return select_by_key_set(cursor, step);
    case DM_BY_CUTOFF:
        return select_by_cutoff(cursor, filter);
    default:
        return select_by_condition(cursor, filter);
    }
}

static double pass_rate(const Step *step)
{
    return (step->passed_rows + 0.5) / (step->seen_rows + 1);
}

/* A useless filter is tried again at the start of each group, in case the data changes. */
static bool is_worth_applying(const Cursor *cursor, const Step *step)
{
    if (step->filter->form != DM_BY_KEY_SET)
        return true;
    bool is_on_trial = cursor->block == 0 && cursor->morsel.group % 4 == 0;
    return dm_key_form(step->filter->keys) != DM_KEYS_UNKNOWN &&
           (is_on_trial || pass_rate(step) < USELESS_PASS_RATE);
}

/* Returns whether any row is left. */
static bool keep_only(Cursor *cursor, uint32_t count)
{
    if (count < cursor->count)
        cursor->selection = cursor->kept;
    cursor->count = count;
    return count > 0;
}

static bool apply_steps(Cursor *cursor, Step *first, const Step *end)
{
    DmCounters *counters = &dm_local(&cursor->scan->base, cursor->worker)->counters;
    for (Step *step = first; step < end; step++) {
        if (!is_worth_applying(cursor, step))
            continue;
        uint32_t count = apply_step(cursor, step);
        step->seen_rows += cursor->count;
        step->passed_rows += count;
        if (step->filter->form == DM_BY_KEY_SET)
            step->uncounted_rows += cursor->count - count;
        else if (step->filter->form != DM_BY_CUTOFF)
            counters->removed_rows += cursor->count - count;
        if (!keep_only(cursor, count))
            return false;
    }
    return true;
}

static bool drop_deleted(Cursor *cursor, uint32_t block_rows)
{
    const uint64_t *deleted = cursor->scan->table.rows[cursor->morsel.stripe].deleted;
    return !deleted ||
           keep_only(cursor, dm_select_unset(deleted, first_row_of_block(cursor), block_rows,
                                             cursor->selection, cursor->count, cursor->kept));
}

/* Deleted rows go as late as they can, which is before anything that could fail on them. */
static void scan_block(Cursor *cursor, Step *steps)
{
    DmOperator *op = &cursor->scan->base;
    uint32_t block_rows = cursor->count;
    Step *end = steps + cursor->scan->filters.count;
    Step *risky = steps;
    while (risky < end && !risky->filter->can_fail)
        risky++;
    memset(cursor->decoded_at, 0, op->node->defines.count * sizeof *cursor->decoded_at);
    if (!apply_steps(cursor, steps, risky) || !drop_deleted(cursor, block_rows) ||
        !apply_steps(cursor, risky, end))
        return;
    DM_EACH (column, cursor->scan->output_positions)
        decode(cursor, *column);
    dm_emit(op, cursor->worker, cursor->count);
}

/* Cost for each row removed. */
static double rank_of(const Step *step)
{
    static const double costs[] = {[DM_BY_CUTOFF] = 0,
                                   [DM_BY_RANGE] = 1,
                                   [DM_BY_DICTIONARY] = 3,
                                   [DM_BY_KEY_SET] = 4,
                                   [DM_BY_CONDITION] = 5};
    bool searches_text = step->filter->form == DM_BY_DICTIONARY && !step->wanted_codes;
    return costs[step->filter->form] * (searches_text ? 10 : 1) / (1 - pass_rate(step));
}

static void reorder(Step *steps, uint32_t count)
{
    for (uint32_t next = 1; next < count && !steps[next].filter->can_fail; next++) {
        Step step = steps[next];
        uint32_t place = next;
        for (; place > 0 && rank_of(&steps[place - 1]) > rank_of(&step); place--)
            steps[place] = steps[place - 1];
        steps[place] = step;
    }
}

static Step *steps_for_next_group(DmScan *scan, DmLocal *local)
{
    Step *steps = local->state;
    if (!steps) {
        local->state = steps = DM_NEW_ARRAY(&local->kept, Step, scan->filters.count);
        for (uint32_t step = 0; step < scan->filters.count; step++)
            steps[step].filter = &scan->filters.items[step];
    }
    reorder(steps, scan->filters.count);
    for (uint32_t step = 0; step < scan->filters.count; step++)
        steps[step].wanted_codes = NULL;
    return steps;
}

void dm_scan_morsel(DmOperator *op, DmWorker *worker, uint32_t task)
{
    DmScan *scan = (DmScan *) op;
    uint32_t column_count = op->node->defines.count;
    DmArena *arena = dm_fresh_input_arena(op, worker);
    Step *steps = steps_for_next_group(scan, dm_local(op, worker));
    Cursor cursor = {
        .scan = scan,
        .worker = worker,
        .morsel = scan->morsels.items[task],
        .group_arena = arena,
        .chunks = DM_NEW_ARRAY(arena, DmChunk *, column_count),
        .kept = DM_ARRAY(arena, DmRow, DM_BATCH_ROWS),
        .decoded_at = DM_ARRAY(arena, uint32_t, column_count),
        .decoded = DM_ARRAY(arena, DmVector, column_count),
    };
    uint32_t rows = dm_morsel_rows(scan, cursor.morsel);
    while ((cursor.block = scan->progress[task].next_block++) * DM_BATCH_ROWS < rows &&
           dm_is_wanted(op)) {
        dm_local(op, worker)->counters.read_groups += cursor.block == 0;
        cursor.scratch = dm_fresh_scratch(op, worker);
        cursor.selection = NULL;
        cursor.count = DM_MIN(rows - cursor.block * DM_BATCH_ROWS, DM_BATCH_ROWS);
        scan_block(&cursor, steps);
    }
    for (Step *step = steps; step < steps + scan->filters.count; step++) {
        const DmScanFilter *filter = step->filter;
        if (filter->keys)
            dm_count_filtered(op->query, filter->runtime, dm_key_form(filter->keys),
                              step->uncounted_rows);
        step->uncounted_rows = 0;
    }
}
