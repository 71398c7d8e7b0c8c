/* scan.c: reads a table's stripes, a row group to a morsel. Idle workers share the blocks of the
 * last ones. */
#include "exec/scan.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/homes.h"
#include "exec/operators.h"
#include "exec/scan_bounds.h"
#include "plan/row_id.h"

/* A worker that joins a morsel reads its chunks again, which fewer blocks would not repay. */
#define LEAST_SHARED_BLOCKS 4

static void close_file(DmOpenFile *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

static void close_files(DmOperator *op)
{
    for (uint32_t worker = 0; worker < op->worker_count; worker++)
        close_file(&((DmScan *) op)->files[worker]);
}

int dm_scan_descriptor(DmScan *scan, const DmWorker *worker, uint32_t stripe)
{
    DmOpenFile *file = &scan->files[worker->index];
    if (file->descriptor < 0 || file->stripe != stripe) {
        close_file(file);
        *file = (DmOpenFile){dm_stripe_file_open(&scan->table.files[stripe]), stripe};
    }
    return file->descriptor;
}

static void count_skipped_rows(DmOperator *op, DmWorker *worker, const DmScanFilter *filter,
                               uint64_t rows)
{
    if (filter->form == DM_BY_KEY_SET)
        dm_count_filtered(op->query, filter->runtime, filter->keys->form, rows);
    else
        dm_local(op, worker)->counters.removed_rows += rows;
}

static uint32_t count_stripes(DmOperator *op, DmWorker *worker)
{
    DmScan *scan = (DmScan *) op;
    const DmScanFilter *excluding = dm_filter_beyond_bounds(op, worker, scan->filters);
    if (excluding) {
        for (uint32_t stripe = 0; stripe < scan->table.count; stripe++)
            count_skipped_rows(op, worker, excluding, scan->table.files[stripe].rows);
        dm_local(op, worker)->counters.skipped_partitions++;
        scan->table = (DmTableFiles){0};
    }
    scan->stripes = DM_NEW_ARRAY(&dm_local(op, worker)->kept, DmOpenedStripe, scan->table.count);
    return scan->table.count;
}

static void read_footer(DmOperator *op, DmWorker *worker, uint32_t task)
{
    DmScan *scan = (DmScan *) op;
    DmArena *arena = &dm_local(op, worker)->kept;
    const DmStripeFile *file = &scan->table.files[task];
    DmOpenedStripe *opened = &scan->stripes[task];
    opened->stripe = dm_stripe_read(file, dm_scan_descriptor(scan, worker, task), arena);
    opened->positions = DM_ARRAY(arena, int32_t, op->node->defines.count);
    for (uint32_t at = 0; at < op->node->defines.count; at++) {
        const DmDefinition *column = &op->node->defines.items[at];
        if (!dm_source_is_stored(column->source))
            continue;
        opened->positions[at] = dm_stripe_find_column(opened->stripe, column->source,
                                                      dm_column_type(op->plan, column->column));
    }
}

static bool excludes(const DmScan *scan, const DmScanFilter *filter, DmMorsel morsel)
{
    const DmOpenedStripe *opened = &scan->stripes[morsel.stripe];
    int64_t low = INT64_MIN;
    int64_t high = INT64_MAX;
    if (filter->form != DM_BY_KEY_SET && filter->form != DM_BY_RANGE)
        return false;
    int32_t position = opened->positions[filter->columns.items[0]];
    if (position >= 0)
        dm_stripe_group_bounds(opened->stripe, morsel.group, (uint32_t) position, &low, &high);
    return !dm_filter_may_pass_range(filter, low, high);
}

/* The first filter that rules out a whole group by its minimum and maximum, if any. */
static const DmScanFilter *excluding_filter(const DmScan *scan, DmMorsel morsel)
{
    DM_EACH (filter, scan->filters) {
        if (excludes(scan, filter, morsel))
            return filter;
    }
    return NULL;
}

static int compare_ranks(const void *a, const void *b)
{
    int64_t first = ((const DmMorsel *) a)->rank;
    int64_t second = ((const DmMorsel *) b)->rank;
    return (first > second) - (first < second);
}

/* The sooner the best rows are seen, the more a cutoff removes. */
static void put_best_groups_first(DmScan *scan, const DmScanFilter *filter)
{
    DM_EACH (morsel, scan->morsels) {
        const DmOpenedStripe *opened = &scan->stripes[morsel->stripe];
        int32_t position = opened->positions[filter->columns.items[0]];
        int64_t low = 0;
        int64_t high = 0;
        if (position >= 0)
            dm_stripe_group_bounds(opened->stripe, morsel->group, (uint32_t) position, &low, &high);
        morsel->rank = filter->cutoff->key.descending ? ~high : low;
    }
    qsort(scan->morsels.items, scan->morsels.count, sizeof(DmMorsel), compare_ranks);
}

static uint32_t list_morsels(DmOperator *op, DmWorker *worker)
{
    DmScan *scan = (DmScan *) op;
    DmLocal *local = dm_local(op, worker);
    for (uint32_t stripe = 0; stripe < scan->table.count; stripe++) {
        const DmStripe *opened = scan->stripes[stripe].stripe;
        for (DmMorsel morsel = {.stripe = stripe}; morsel.group < dm_stripe_group_count(opened);
             morsel.group++) {
            const DmScanFilter *excluding = excluding_filter(scan, morsel);
            uint32_t rows = dm_stripe_group_rows(opened, morsel.group);
            if (!excluding)
                DM_APPEND(&local->kept, scan->morsels, morsel);
            else
                count_skipped_rows(op, worker, excluding, rows);
            local->counters.skipped_groups += excluding != NULL;
            morsel.first_row += rows;
        }
    }
    if (scan->morsels.count > 1 && scan->filters.count > 0 && scan->filters.items->cutoff)
        put_best_groups_first(scan, scan->filters.items);
    scan->progress = DM_NEW_ARRAY(&local->kept, DmMorselProgress, scan->morsels.count);
    return scan->morsels.count;
}

/* A lone morsel stays with one worker, so that a small table is read in its order. */
static uint32_t count_spare_blocks(DmOperator *op, uint32_t task)
{
    const DmScan *scan = (DmScan *) op;
    uint32_t blocks = dm_morsel_rows(scan, scan->morsels.items[task]) / DM_BATCH_ROWS;
    uint32_t taken = scan->progress[task].next_block;
    return scan->morsels.count > 1 && taken + LEAST_SHARED_BLOCKS <= blocks ? blocks - taken : 0;
}

static uint32_t home_of_morsel(DmOperator *op, uint32_t task)
{
    const DmScan *scan = (DmScan *) op;
    const DmStripeFile *file = &scan->table.files[scan->morsels.items[task].stripe];
    return dm_stripe_home(file->id, dm_topology.home_count);
}

static uint32_t finish(DmOperator *op, DmWorker *worker)
{
    close_files(op);
    dm_operator_release(op);
    return 0;
}

void dm_compile_scan(DmSite site, const DmNode *node)
{
    static const DmPhaseMethods opening = {.begin = count_stripes, .run = read_footer};
    static const DmPhaseMethods scanning = {.begin = list_morsels,
                                            .run = dm_scan_morsel,
                                            .home = home_of_morsel,
                                            .spare_batches = count_spare_blocks};
    static const DmPhaseMethods finishing = {.begin = finish, .even_if_stopped = true};
    DmArena *arena = site.config->plan->arena;
    DmScan *scan = dm_operator_create(site, node, sizeof *scan);
    scan->table = site.config->tables[node->source];
    scan->filters = dm_scan_filters(site, node);
    DM_EACH (column, node->outputs)
        DM_APPEND(arena, scan->output_positions,
                  (uint32_t) (dm_node_definition(node, *column) - node->defines.items));
    scan->files = DM_ARRAY(arena, DmOpenFile, scan->base.worker_count);
    for (uint32_t worker = 0; worker < scan->base.worker_count; worker++)
        scan->files[worker].descriptor = -1;
    scan->base.close = close_files;
    dm_add_phase(site, &scan->base, &opening);
    dm_add_phase(site, &scan->base, &scanning);
    dm_add_phase(site, &scan->base, &finishing);
    dm_compile_hot_scan(site, node, &scan->table);
}

void dm_offer_cutoff(DmSite site, const DmNode *sort, const DmCutoff *cutoff)
{
    DmArena *arena = site.config->plan->arena;
    const DmNode *node = sort->inputs.items[0];
    while (node->kind == DM_NODE_MAP || node->kind == DM_NODE_FILTER)
        node = node->inputs.items[0];
    const DmDefinition *key = dm_node_definition(node, cutoff->key.column);
    if (node->kind != DM_NODE_SCAN || !key || !dm_source_is_stored(key->source) ||
        !dm_kind_is_integral(dm_column_type(site.config->plan, key->column).kind))
        return;
    DmScan *scan = (DmScan *) dm_operator_of(site, node->id);
    DmScanFilters filters = {0};
    DmScanFilter first = {.form = DM_BY_CUTOFF, .cutoff = cutoff};
    DM_APPEND(arena, first.columns, (uint32_t) (key - node->defines.items));
    DM_APPEND(arena, filters, first);
    DM_EACH (filter, scan->filters)
        DM_APPEND(arena, filters, *filter);
    scan->filters = filters;
}
