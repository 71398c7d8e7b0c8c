/* scan_hot.c: a table's hot rows. Only the host can read them; workers filter and push them. */
#include "exec/join_table.h"
#include "exec/operators.h"

#define PAGES_PER_MORSEL 128

typedef struct {
    DmOperator base;
    const DmTableFiles *table;
    const DmKeySet **key_sets; /* one for each runtime filter, or NULL */
} HotScan;

static uint32_t count_morsels(DmOperator *op, DmWorker *worker)
{
    return (((HotScan *) op)->table->hot_page_count + PAGES_PER_MORSEL - 1) / PAGES_PER_MORSEL;
}

static uint32_t apply_runtime_filters(DmOperator *op, DmWorker *worker, uint32_t count,
                                      DmArena *scratch)
{
    DmRow *kept = DM_ARRAY(scratch, DmRow, DM_BATCH_ROWS);
    for (uint32_t at = 0; at < op->node->runtime_filters.count && count > 0; at++) {
        const DmRuntimeFilter *filter = &op->node->runtime_filters.items[at];
        const DmKeySet *keys = ((HotScan *) op)->key_sets[at];
        if (!keys || dm_key_form(keys) == DM_KEYS_UNKNOWN)
            continue;
        uint32_t kept_count =
            dm_key_set_select(keys, &worker->columns[filter->column], NULL, count, kept);
        dm_count_filtered(op->query, filter, keys->form, count - kept_count);
        DM_EACH (definition, op->node->defines) {
            DmVector *values = &worker->columns[definition->column];
            if (kept_count < count)
                *values = dm_vector_gather(values, kept, kept_count, scratch);
        }
        count = kept_count;
    }
    return count;
}

static void scan_morsel(DmOperator *op, DmWorker *worker, uint32_t task)
{
    DmHotPages pages = {.next = task * PAGES_PER_MORSEL};
    pages.end = DM_MIN(pages.next + PAGES_PER_MORSEL, ((HotScan *) op)->table->hot_page_count);
    while (pages.next < pages.end && dm_is_wanted(op)) {
        DmArena *scratch = dm_fresh_scratch(op, worker);
        pages.vectors = DM_ARRAY(scratch, DmVector, op->node->defines.count);
        dm_ask_host(worker,
                    (DmHostRequest){
                        .task = DM_HOST_READ, .node = op->node, .pages = &pages, .arena = scratch});
        for (uint32_t at = 0; at < op->node->defines.count; at++)
            worker->columns[op->node->defines.items[at].column] = pages.vectors[at];
        uint32_t count = apply_runtime_filters(op, worker, pages.row_count, scratch);
        if (count > 0)
            dm_filter_and_emit(op, worker, count, scratch);
    }
}

void dm_compile_hot_scan(DmSite site, const DmNode *node, const DmTableFiles *table)
{
    static const DmPhaseMethods scanning = {.begin = count_morsels, .run = scan_morsel};
    if (table->hot_page_count == 0)
        return;
    HotScan *scan = dm_operator_create(site, node, sizeof *scan);
    scan->table = table;
    scan->key_sets =
        DM_ARRAY(site.config->plan->arena, const DmKeySet *, node->runtime_filters.count);
    for (uint32_t at = 0; at < node->runtime_filters.count; at++)
        scan->key_sets[at] = dm_keys_for_filter(site, &node->runtime_filters.items[at]);
    dm_add_phase(site, &scan->base, &scanning);
}
