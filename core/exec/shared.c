/* shared.c: stores a subplan's rows once, for several scans. They stay until the query ends. */
#include "exec/operators.h"

typedef struct {
    DmVector *vectors; /* in the order of the subplan's outputs */
    uint32_t count;
} StoredBatch;

typedef DM_LIST(StoredBatch) StoredBatches;

typedef struct {
    DmOperator base;
    const DmOperator *sink;
    uint32_t *positions; /* of each defined column among the stored ones */
    StoredBatches batches;
} SharedScan;

static void store(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmLocal *local = dm_local(op, worker);
    const DmColumnList *columns = &op->node->outputs;
    if (!local->state)
        local->state = DM_NEW(&local->kept, StoredBatches);
    StoredBatch batch = {DM_ARRAY(&local->kept, DmVector, columns->count), count};
    for (uint32_t position = 0; position < columns->count; position++)
        batch.vectors[position] =
            dm_vector_copy(&worker->columns[columns->items[position]], count, &local->kept);
    DM_APPEND(&local->kept, *(StoredBatches *) local->state, batch);
}

DmOperator *dm_shared_sink_create(DmSite site, const DmNode *node)
{
    DmOperator *op = dm_operator_create(site, node, sizeof *op);
    op->push = store;
    return op;
}

static void emit_batch(DmOperator *op, DmWorker *worker, uint32_t task)
{
    const SharedScan *scan = (SharedScan *) op;
    const StoredBatch *batch = &scan->batches.items[task];
    for (uint32_t position = 0; position < op->node->defines.count; position++)
        worker->columns[op->node->defines.items[position].column] =
            batch->vectors[scan->positions[position]];
    dm_emit(op, worker, batch->count);
}

static uint32_t list_batches(DmOperator *op, DmWorker *worker)
{
    SharedScan *scan = (SharedScan *) op;
    for (uint32_t index = 0; index < op->worker_count; index++) {
        const StoredBatches *stored = scan->sink->locals[index].state;
        for (uint32_t batch = 0; stored && batch < stored->count; batch++)
            DM_APPEND(&dm_local(op, worker)->kept, scan->batches, stored->items[batch]);
    }
    return scan->batches.count;
}

void dm_compile_shared_scan(DmSite site, const DmNode *node)
{
    static const DmPhaseMethods methods = {.begin = list_batches, .run = emit_batch};
    const DmPlan *plan = site.config->plan;
    const DmNode *subplan = plan->shared.items[node->source];
    SharedScan *scan = dm_operator_create(site, node, sizeof *scan);
    scan->sink = dm_operator_of(site, subplan->id);
    scan->positions = DM_NEW_ARRAY(plan->arena, uint32_t, node->defines.count);
    for (uint32_t position = 0; position < node->defines.count; position++) {
        while (subplan->outputs.items[scan->positions[position]] !=
               node->defines.items[position].source)
            scan->positions[position]++;
    }
    dm_add_phase(site, &scan->base, &methods);
}
