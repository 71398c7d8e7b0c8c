/* shared.c: stores a subplan's rows once, for several scans. They stay until the query ends. */
#include "exec/operators.h"

typedef struct {
    DmVector *vectors; /* in the order of the subplan's outputs */
    uint32_t count;
    uint32_t arrival; /* its place among the batches of all workers */
} StoredBatch;

typedef DM_LIST(StoredBatch) StoredBatches;

typedef struct {
    DmOperator base;
    _Atomic uint32_t batch_count;
} Sink;

typedef struct {
    DmOperator base;
    const Sink *sink;
    uint32_t *positions; /* of each defined column among the stored ones */
    StoredBatch *batches;
} SharedScan;

static void store(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmLocal *local = dm_local(op, worker);
    const DmColumnList *columns = &op->node->outputs;
    if (!local->state)
        local->state = DM_NEW(&local->kept, StoredBatches);
    StoredBatch batch = {DM_ARRAY(&local->kept, DmVector, columns->count), count,
                         atomic_fetch_add(&((Sink *) op)->batch_count, 1)};
    for (uint32_t position = 0; position < columns->count; position++)
        batch.vectors[position] =
            dm_vector_copy(&worker->columns[columns->items[position]], count, &local->kept);
    DM_APPEND(&local->kept, *(StoredBatches *) local->state, batch);
}

DmOperator *dm_shared_sink_create(DmSite site, const DmNode *node)
{
    DmOperator *op = dm_operator_create(site, node, sizeof(Sink));
    op->push = store;
    return op;
}

static void emit_batch(DmOperator *op, DmWorker *worker, uint32_t task)
{
    const SharedScan *scan = (SharedScan *) op;
    const StoredBatch *batch = &scan->batches[task];
    for (uint32_t position = 0; position < op->node->defines.count; position++)
        worker->columns[op->node->defines.items[position].column] =
            batch->vectors[scan->positions[position]];
    dm_emit(op, worker, batch->count);
}

static uint32_t list_batches(DmOperator *op, DmWorker *worker)
{
    SharedScan *scan = (SharedScan *) op;
    uint32_t count = scan->sink->batch_count;
    scan->batches = DM_ARRAY(&dm_local(op, worker)->kept, StoredBatch, count);
    for (uint32_t index = 0; index < op->worker_count; index++) {
        const StoredBatches *stored = scan->sink->base.locals[index].state;
        for (uint32_t batch = 0; stored && batch < stored->count; batch++)
            scan->batches[stored->items[batch].arrival] = stored->items[batch];
    }
    return count;
}

static uint32_t emit_in_order(DmOperator *op, DmWorker *worker)
{
    uint32_t count = list_batches(op, worker);
    for (uint32_t batch = 0; batch < count && dm_is_wanted(op); batch++)
        emit_batch(op, worker, batch);
    return 0;
}

/* SQL does not promise that a WITH query's order lasts, but in PostgreSQL it does. */
static bool is_ordered(const DmPlan *plan, const DmNode *node)
{
    while (node->kind == DM_NODE_MAP || node->kind == DM_NODE_FILTER || node->kind == DM_NODE_LIMIT)
        node = node->inputs.items[0];
    if (node->kind == DM_NODE_SHARED_SCAN)
        return is_ordered(plan, plan->shared.items[node->source]);
    return node->order.count > 0;
}

void dm_compile_shared_scan(DmSite site, const DmNode *node)
{
    static const DmPhaseMethods in_parallel = {.begin = list_batches, .run = emit_batch};
    static const DmPhaseMethods in_order = {.begin = emit_in_order};
    const DmPlan *plan = site.config->plan;
    const DmNode *subplan = plan->shared.items[node->source];
    SharedScan *scan = dm_operator_create(site, node, sizeof *scan);
    scan->sink = (Sink *) dm_shared_sink_of(site, node->source);
    scan->positions = DM_NEW_ARRAY(plan->arena, uint32_t, node->defines.count);
    for (uint32_t position = 0; position < node->defines.count; position++) {
        while (subplan->outputs.items[scan->positions[position]] !=
               node->defines.items[position].source)
            scan->positions[position]++;
    }
    dm_add_phase(site, &scan->base, is_ordered(plan, subplan) ? &in_order : &in_parallel);
}
