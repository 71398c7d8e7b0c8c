/* scan_hot.c: a table's hot rows. Only the host can read them; workers filter and push them. */
#include "exec/operators.h"

#define PAGES_PER_MORSEL 128

typedef struct {
    DmOperator base;
    uint32_t page_count;
} HotScan;

static uint32_t count_morsels(DmOperator *op, DmWorker *worker)
{
    return (((HotScan *) op)->page_count + PAGES_PER_MORSEL - 1) / PAGES_PER_MORSEL;
}

static void scan_morsel(DmOperator *op, DmWorker *worker, uint32_t task)
{
    DmHotPages pages = {.next = task * PAGES_PER_MORSEL};
    pages.end = DM_MIN(pages.next + PAGES_PER_MORSEL, ((HotScan *) op)->page_count);
    while (pages.next < pages.end && dm_is_wanted(op)) {
        DmArena *scratch = dm_fresh_scratch(op, worker);
        pages.vectors = DM_ARRAY(scratch, DmVector, op->node->defines.count);
        dm_ask_host(worker,
                    (DmHostRequest){
                        .task = DM_HOST_READ, .node = op->node, .pages = &pages, .arena = scratch});
        for (uint32_t at = 0; at < op->node->defines.count; at++)
            worker->columns[op->node->defines.items[at].column] = pages.vectors[at];
        if (pages.row_count > 0)
            dm_filter_and_emit(op, worker, pages.row_count, scratch);
    }
}

void dm_compile_hot_scan(DmSite site, const DmNode *node)
{
    static const DmPhaseMethods scanning = {.begin = count_morsels, .run = scan_morsel};
    uint32_t page_count = site.config->tables[node->source].hot_page_count;
    if (page_count == 0)
        return;
    HotScan *scan = dm_operator_create(site, node, sizeof *scan);
    scan->page_count = page_count;
    dm_add_phase(site, &scan->base, &scanning);
}
