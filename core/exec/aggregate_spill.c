/* aggregate_spill.c: groups that do not fit in memory.
 *
 * A worker that runs out of room writes its groups' states to tapes, by partition, and starts
 * afresh. At the end each partition is a task, which adds up the states in a table of its own. If
 * that outgrows its room too, it spills in the same way, with another hash. A hot key is one row in
 * each table, so it needs no care. */
#include "exec/aggregate.h"
#include "exec/room.h"

/* Each split aims at parts of half the room, so this bounds only the recursion. */
#define MOST_DEPTH 8

void dm_emit_and_clear(DmAggregator *aggregate, DmWorker *worker, DmGroupTable *table)
{
    char *groups[DM_BATCH_ROWS];
    uint32_t count = 0;
    for (uint32_t partition = 0; partition < DM_PARTITION_COUNT; partition++) {
        DM_EACH (page, table->partitions[partition]) {
            if (count + page->count > DM_BATCH_ROWS) {
                if (dm_is_wanted(&aggregate->base))
                    dm_emit_groups(aggregate, worker, groups, count);
                count = 0;
            }
            for (uint32_t at = 0; at < page->count; at++)
                groups[count++] = page->rows + (size_t) at * aggregate->layout.row_bytes;
        }
    }
    if (count > 0 && dm_is_wanted(&aggregate->base))
        dm_emit_groups(aggregate, worker, groups, count);
    dm_group_table_clear(table);
}

static void write_page(DmAggregator *aggregate, DmWorker *worker, const DmPage *page,
                       DmTapeWriter *writer)
{
    DmArena *scratch = dm_fresh_scratch(&aggregate->base, worker);
    char **groups = dm_page_rows(page, aggregate->layout.row_bytes, scratch);
    DmVector *vectors = DM_ARRAY(scratch, DmVector, aggregate->spilled_types.count);
    uint32_t width = 0;
    for (; width < aggregate->shape.key_count; width++)
        vectors[width] =
            dm_rows_load(&aggregate->layout.fields.items[width], groups, page->count, scratch);
    DM_EACH (accumulator, aggregate->accumulators.all)
        vectors[width++] = dm_accumulator_states(accumulator, groups, page->count, scratch);
    dm_tape_write(writer, &aggregate->base, worker,
                  (DmTapeRows){vectors, width, .count = page->count});
}

/* Neighbouring partitions share a tape if there are fewer tapes. Their count is a power of two. */
static void write_groups(DmAggregator *aggregate, DmWorker *worker, DmGroupTable *table,
                         DmTape *tapes, uint32_t tape_count)
{
    DmOperator *op = &aggregate->base;
    DmTapeWriter writer = {.buffer.arena = dm_borrow_arena(op, worker)};
    uint32_t width = DM_PARTITION_COUNT / tape_count;
    for (uint32_t tape = 0; tape < tape_count && dm_is_wanted(op); tape++) {
        for (uint32_t partition = tape * width; partition < (tape + 1) * width; partition++) {
            DM_EACH (page, table->partitions[partition])
                write_page(aggregate, worker, page, &writer);
        }
        DmTape written = dm_tape_finish(&writer, op, worker);
        dm_tape_splice(&tapes[tape], &written);
    }
    dm_return_arena(op, worker, writer.buffer.arena);
    dm_group_table_clear(table);
}

void dm_spill_grouper(DmAggregator *aggregate, DmWorker *worker, DmGrouper *grouper)
{
    if (!grouper->partitions)
        grouper->partitions =
            DM_NEW_ARRAY(&dm_local(&aggregate->base, worker)->kept, DmTape, DM_PARTITION_COUNT);
    aggregate->has_spilled = true;
    write_groups(aggregate, worker, &grouper->table, grouper->partitions, DM_PARTITION_COUNT);
}

static void add_states(DmAggregator *aggregate, DmWorker *worker, DmGroupTable *table,
                       const DmVector *vectors, uint32_t count)
{
    DmArena *scratch = dm_fresh_scratch(&aggregate->base, worker);
    char **groups = dm_group_table_find(table, vectors, count, scratch);
    const DmVector *states = vectors + aggregate->shape.key_count;
    DM_EACH (accumulator, aggregate->accumulators.all)
        dm_accumulate_states(accumulator, states++, groups, count, table->arena, scratch);
}

/* Drops the tape. */
static void finish_tape(DmAggregator *aggregate, DmWorker *worker, DmTape tape, uint32_t depth)
{
    DmOperator *op = &aggregate->base;
    DmGroupShape shape = aggregate->shape;
    shape.expected_groups = 0; /* these two, so that no group gets a second row */
    shape.most_array_bytes = 0;
    shape.seed = dm_hash_seed(op, depth);
    DmGroupTable table = {&shape, dm_borrow_arena(op, worker),
                          .directory_arena = dm_borrow_arena(op, worker)};
    DmTapeReader reader =
        dm_tape_open(tape, aggregate->spilled_types.items, aggregate->spilled_types.count,
                     &dm_local(op, worker)->input);
    DmTape parts[DM_PARTITION_COUNT] = {0};
    uint32_t part_count = 0;
    uint64_t unread_rows = tape.rows;
    for (uint32_t count; dm_is_wanted(op) && (count = dm_tape_read(&reader, worker)) > 0;) {
        add_states(aggregate, worker, &table, reader.vectors, count);
        unread_rows -= count;
        /* A last few rows are not worth another round. */
        if (depth < MOST_DEPTH && unread_rows > table.row_count / 8 && table.row_count > 1 &&
            dm_group_table_bytes(&table) > aggregate->task_room_bytes) {
            if (part_count == 0)
                part_count = (uint32_t) DM_MIN(dm_power_of_two(2 * tape.rows / table.row_count),
                                               DM_PARTITION_COUNT);
            write_groups(aggregate, worker, &table, parts, part_count);
        }
    }
    dm_tape_drop(op, &tape);
    if (part_count > 0)
        write_groups(aggregate, worker, &table, parts, part_count);
    else
        dm_emit_and_clear(aggregate, worker, &table);
    dm_return_arena(op, worker, table.directory_arena);
    dm_return_arena(op, worker, table.arena);
    for (uint32_t part = 0; part < part_count && dm_is_wanted(op); part++) {
        if (parts[part].rows > 0)
            finish_tape(aggregate, worker, parts[part], depth + 1);
    }
}

static uint32_t count_groupers(DmOperator *op, DmWorker *worker)
{
    return ((DmAggregator *) op)->has_spilled ? op->worker_count : 0;
}

static void spill_the_rest(DmOperator *op, DmWorker *worker, uint32_t owner)
{
    if (op->locals[owner].state)
        dm_spill_grouper((DmAggregator *) op, worker, op->locals[owner].state);
}

static uint32_t count_partitions(DmOperator *op, DmWorker *worker)
{
    DmAggregator *aggregate = (DmAggregator *) op;
    if (!aggregate->has_spilled)
        return 0;
    aggregate->task_room_bytes = dm_claim_for_tasks(op, DM_PARTITION_COUNT);
    return DM_PARTITION_COUNT;
}

static void finish_partition(DmOperator *op, DmWorker *worker, uint32_t partition)
{
    DmTape tape = {0};
    for (uint32_t owner = 0; owner < op->worker_count; owner++) {
        DmGrouper *grouper = op->locals[owner].state;
        if (grouper)
            dm_tape_splice(&tape, &grouper->partitions[partition]);
    }
    finish_tape((DmAggregator *) op, worker, tape, 1);
}

void dm_compile_aggregate_spill(DmSite site, DmAggregator *aggregate)
{
    static const DmPhaseMethods spilling = {.begin = count_groupers, .run = spill_the_rest};
    static const DmPhaseMethods finishing = {.begin = count_partitions, .run = finish_partition};
    DmArena *arena = site.config->plan->arena;
    DM_EACH (key, aggregate->base.node->keys)
        DM_APPEND(arena, aggregate->spilled_types, (*key)->type);
    DM_EACH (accumulator, aggregate->accumulators.all)
        DM_APPEND(arena, aggregate->spilled_types, dm_accumulator_state_type(accumulator));
    dm_add_claimant(site);
    dm_add_phase(site, &aggregate->base, &spilling);
    dm_add_phase(site, &aggregate->base, &finishing);
}
