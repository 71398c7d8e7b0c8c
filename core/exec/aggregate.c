/* aggregate.c: each worker aggregates into a table of its own; then each partition's rows are
 * merged, and sent on, by one. */
#include "exec/accumulator.h"
#include "exec/group_table.h"
#include "exec/operators.h"

typedef struct {
    DmOperator base;
    DmLayout layout;
    DmGroupShape shape;
    DmAccumulators accumulators;
    DM_LIST(const DmGroupTable *) tables; /* of the workers that had input */
} Aggregate;

/* The distinct groups of a partition, in the order in which they were met. */
typedef struct {
    char **rows;
    uint64_t count;
    char **directory; /* NULL if no group can have two rows */
    uint64_t slot_mask;
} Merged;

static DmGroupTable *table_of(Aggregate *aggregate, DmWorker *worker)
{
    DmLocal *local = dm_local(&aggregate->base, worker);
    if (!local->state) {
        DmGroupTable *table = DM_NEW(&local->kept, DmGroupTable);
        table->shape = &aggregate->shape;
        table->arena = &local->kept;
        table->directory_arena = &local->input;
        local->state = table;
    }
    return local->state;
}

static void accumulate(DmOperator *op, DmWorker *worker, uint32_t count)
{
    Aggregate *aggregate = (Aggregate *) op;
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
}

static uint32_t list_tables(DmOperator *op, DmWorker *worker)
{
    Aggregate *aggregate = (Aggregate *) op;
    if (op->node->keys.count == 0) /* its one group exists even without input */
        dm_group_table_find(table_of(aggregate, worker), NULL, 1, dm_fresh_scratch(op, worker));
    for (uint32_t index = 0; index < op->worker_count; index++) {
        if (op->locals[index].state)
            DM_APPEND(&dm_local(op, worker)->kept, aggregate->tables, op->locals[index].state);
    }
    return op->node->keys.count == 0 ? 1 : DM_PARTITION_COUNT;
}

static bool same_group(const Aggregate *aggregate, const char *a, const char *b)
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

static void merge_row(const Aggregate *aggregate, Merged *merged, char *row, DmArena *arena)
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

static Merged merge_partition(const Aggregate *aggregate, uint32_t partition, DmArena *arena)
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

static void emit_groups(Aggregate *aggregate, DmWorker *worker, char *const *groups, uint32_t count)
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
    Aggregate *aggregate = (Aggregate *) op;
    Merged merged = merge_partition(aggregate, partition, dm_fresh_input_arena(op, worker));
    for (uint64_t first = 0; first < merged.count && dm_is_wanted(op); first += DM_BATCH_ROWS)
        emit_groups(aggregate, worker, merged.rows + first,
                    (uint32_t) DM_MIN(merged.count - first, DM_BATCH_ROWS));
}

void dm_compile_aggregate(DmSite site, const DmNode *node)
{
    static const DmPhaseMethods merging = {.begin = list_tables, .run = finish_partition};
    const DmPlan *plan = site.config->plan;
    Aggregate *aggregate = dm_operator_create(site, node, sizeof *aggregate);
    aggregate->base.push = accumulate;
    DM_EACH (key, node->keys)
        dm_layout_add(&aggregate->layout, (*key)->type, plan->arena);
    aggregate->accumulators = dm_accumulators_create(plan, node, &aggregate->layout);
    dm_layout_finish(&aggregate->layout, sizeof(DmGroupRow));

    char *blank_row = dm_alloc_zero(plan->arena, aggregate->layout.row_bytes);
    DM_EACH (accumulator, aggregate->accumulators.all)
        dm_accumulator_initialize(accumulator, blank_row);
    double groups = node->rows / (node->spread == DM_PARTITIONED ? plan->segment_count : 1);
    aggregate->shape = (DmGroupShape){&aggregate->layout, node->keys.count, blank_row, groups};

    dm_compile(dm_site_below(site, &aggregate->base), node->inputs.items[0]);
    dm_add_phase(site, &aggregate->base, &merging);
    dm_add_release_phase(site, &aggregate->base);
}
