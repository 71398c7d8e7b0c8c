/* aggregate.c: each worker aggregates into a table of its own; then each partition's rows are
 * merged, and sent on, by one. */
#include "exec/aggregate.h"

#include "exec/operators.h"
#include "exec/room.h"

/* What merging a partition takes for each of its rows. */
#define MERGE_BYTES_PER_ROW 48

/* So many of each worker's largest group array would fill the memory limit. */
#define ARRAYS_IN_MEMORY 32

/* The distinct groups of a partition, in the order in which they were met. */
typedef struct {
    char **rows;
    uint64_t count;
    char **directory; /* NULL if no group can have two rows */
    uint64_t slot_mask;
} Merged;

static DmGroupTable *table_of(DmAggregator *aggregate, DmWorker *worker)
{
    DmLocal *local = dm_local(&aggregate->base, worker);
    if (!local->state) {
        DmGrouper *grouper = DM_NEW(&local->kept, DmGrouper);
        grouper->table.shape = &aggregate->shape;
        grouper->table.arena = dm_borrow_arena(&aggregate->base, worker);
        grouper->table.directory_arena = &local->input;
        local->state = grouper;
    }
    return &((DmGrouper *) local->state)->table;
}

/* A partial aggregate's groups may repeat, so it passes them on rather than write them out. */
static void stay_within_room(DmAggregator *aggregate, DmWorker *worker, DmGroupTable *table)
{
    DmOperator *op = &aggregate->base;
    uint64_t merged_rows =
        table->row_count * DM_MIN(op->worker_count, DM_PARTITION_COUNT) / DM_PARTITION_COUNT;
    if (!dm_must_spill(op, worker, dm_group_table_bytes(table) + merged_rows * MERGE_BYTES_PER_ROW))
        return;
    if (op->node->stage == DM_PARTIAL)
        dm_emit_and_clear(aggregate, worker, table);
    else
        dm_spill_grouper(aggregate, worker, dm_local(op, worker)->state);
    dm_claim(op, dm_local(op, worker), 0);
}

static void accumulate(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmAggregator *aggregate = (DmAggregator *) op;
    DmGroupTable *table = table_of(aggregate, worker);
    DmArena *scratch = dm_fresh_scratch(op, worker);
    DmEvaluator evaluator = dm_evaluator(worker, scratch);
    const DmVector *keys = dm_eval_all(worker, op->node->keys, count, scratch);
    char **groups = dm_group_table_find(table, keys, count, scratch);
    DM_EACH (accumulator, aggregate->accumulators.all) {
        DmVector arg = {0};
        if (accumulator->arg)
            arg = dm_eval(&evaluator, accumulator->arg, NULL, count);
        dm_accumulate(accumulator, &arg, groups, count, op->node->keys.count == 0, table->arena,
                      scratch);
    }
    if (op->node->keys.count > 0)
        stay_within_room(aggregate, worker, table);
}

static uint32_t list_tables(DmOperator *op, DmWorker *worker)
{
    DmAggregator *aggregate = (DmAggregator *) op;
    if (aggregate->has_spilled)
        return 0;
    if (op->node->keys.count == 0) /* its one group exists even without input */
        dm_group_table_find(table_of(aggregate, worker), NULL, 1, dm_fresh_scratch(op, worker));
    for (uint32_t index = 0; index < op->worker_count; index++) {
        const DmGrouper *grouper = op->locals[index].state;
        if (grouper)
            DM_APPEND(&dm_local(op, worker)->kept, aggregate->tables, &grouper->table);
    }
    return op->node->keys.count == 0 ? 1 : DM_PARTITION_COUNT;
}

static bool same_group(const DmAggregator *aggregate, const char *a, const char *b)
{
    if (((const DmGroupRow *) a)->hash != ((const DmGroupRow *) b)->hash)
        return false;
    for (uint32_t key = 0; key < aggregate->shape.key_count; key++) {
        const DmField *field = &aggregate->layout.fields.items[key];
        if (a[field->null_offset] != b[field->null_offset] ||
            dm_value_compare(field->type.kind, a + field->offset, b + field->offset) != 0)
            return false;
    }
    return true;
}

static void merge_row(const DmAggregator *aggregate, Merged *merged, char *row, DmArena *arena)
{
    if (merged->directory) {
        uint64_t slot = ((const DmGroupRow *) row)->hash & merged->slot_mask;
        while (merged->directory[slot] && !same_group(aggregate, merged->directory[slot], row))
            slot = (slot + 1) & merged->slot_mask;
        if (merged->directory[slot]) {
            DM_EACH (accumulator, aggregate->accumulators.all)
                dm_accumulator_combine(accumulator, merged->directory[slot], row, arena);
            return;
        }
        merged->directory[slot] = row;
    }
    merged->rows[merged->count++] = row;
}

static Merged merge_partition(const DmAggregator *aggregate, uint32_t partition, DmArena *arena)
{
    uint64_t row_count = 0;
    bool may_repeat = aggregate->tables.count > 1;
    DM_EACH (table, aggregate->tables) {
        may_repeat |= (*table)->has_duplicates;
        DM_EACH (page, (*table)->partitions[partition])
            row_count += page->count;
    }
    Merged merged = {.rows = DM_ARRAY(arena, char *, row_count)};
    if (may_repeat) {
        merged.slot_mask = dm_power_of_two(row_count * 2) - 1;
        merged.directory = DM_NEW_ARRAY(arena, char *, merged.slot_mask + 1);
    }
    DM_EACH (table, aggregate->tables) {
        DM_EACH (page, (*table)->partitions[partition]) {
            for (uint32_t at = 0; at < page->count; at++)
                merge_row(aggregate, &merged,
                          page->rows + (size_t) at * aggregate->layout.row_bytes, arena);
        }
    }
    return merged;
}

void dm_emit_groups(DmAggregator *aggregate, DmWorker *worker, char *const *groups, uint32_t count)
{
    DmOperator *op = &aggregate->base;
    DmArena *scratch = dm_fresh_scratch(op, worker);
    const DmAccumulator *defined =
        aggregate->accumulators.all.items + aggregate->accumulators.first_defined;
    for (uint32_t key = 0; key < op->node->keys.count; key++)
        worker->columns[op->node->keys.items[key]->id] =
            dm_rows_load(&aggregate->layout.fields.items[key], groups, count, scratch);
    DM_EACH (definition, op->node->defines)
        worker->columns[definition->column] =
            dm_accumulator_results(defined++, groups, count, scratch);
    dm_emit(op, worker, count);
}

static void finish_partition(DmOperator *op, DmWorker *worker, uint32_t partition)
{
    DmAggregator *aggregate = (DmAggregator *) op;
    Merged merged = merge_partition(aggregate, partition, dm_fresh_input_arena(op, worker));
    for (uint64_t first = 0; first < merged.count && dm_is_wanted(op); first += DM_BATCH_ROWS)
        dm_emit_groups(aggregate, worker, merged.rows + first,
                       (uint32_t) DM_MIN(merged.count - first, DM_BATCH_ROWS));
}

void dm_compile_aggregate(DmSite site, const DmNode *node)
{
    static const DmPhaseMethods merging = {.begin = list_tables, .run = finish_partition};
    const DmPlan *plan = site.config->plan;
    DmAggregator *aggregate = dm_operator_create(site, node, sizeof *aggregate);
    aggregate->base.push = accumulate;
    DM_EACH (key, node->keys)
        dm_layout_add(&aggregate->layout, (*key)->type, plan->arena);
    aggregate->accumulators = dm_accumulators_create(plan, node, &aggregate->layout);
    dm_layout_finish(&aggregate->layout, sizeof(DmGroupRow));

    char *blank_row = dm_alloc_zero(plan->arena, aggregate->layout.row_bytes);
    DM_EACH (accumulator, aggregate->accumulators.all)
        dm_accumulator_initialize(accumulator, blank_row);
    double groups = node->rows / (node->spread == DM_PARTITIONED ? plan->segment_count : 1);
    aggregate->shape = (DmGroupShape){&aggregate->layout,
                                      node->keys.count,
                                      blank_row,
                                      groups,
                                      dm_hash_seed(&aggregate->base, 0),
                                      site.config->memory_limit_bytes / site.config->thread_count /
                                          ARRAYS_IN_MEMORY};

    dm_compile(dm_site_below(site, &aggregate->base), node->inputs.items[0]);
    dm_add_phase(site, &aggregate->base, &merging);
    if (node->keys.count > 0)
        dm_compile_aggregate_spill(site, aggregate);
    dm_add_release_phase(site, &aggregate->base);
}
