/* shared.c: stores a subplan's rows once, for several scans. They stay until the query ends.
 *
 * Once the room is used up, each worker writes its further batches to a tape. If their order
 * matters, a batch's label there is its place among all. */
#include <stdlib.h>

#include "base/homes.h"
#include "exec/operators.h"
#include "exec/room.h"
#include "exec/tape.h"

/* The rows are cheap to read back, and would keep their memory from every later operator. */
#define SHARES_OF_ROOM 2

typedef struct {
    DmVector *vectors; /* in the order of the subplan's outputs */
    uint32_t count;
    uint64_t arrival; /* its place among the batches of all workers */
    uint32_t home;
} StoredBatch;

typedef struct {
    DM_LIST(StoredBatch) batches;
    DmTapeWriter writer;
    DmTape tape; /* once a scan has begun */
} Store;

typedef struct {
    DmOperator base;
    DmType *types;
    bool is_ordered;
    _Atomic uint64_t batch_count;
    atomic_bool has_spilled;
} Sink;

typedef struct {
    DmOperator base;
    Sink *sink;
    uint32_t *positions; /* of each defined column among the stored ones */
    DM_LIST(const StoredBatch *) batches;
    DM_LIST(DmSpillExtent *) chunks;
} SharedScan;

/* SQL does not promise that a WITH query's order lasts, but in PostgreSQL it does. */
static bool is_ordered(const DmPlan *plan, const DmNode *node)
{
    while (node->kind == DM_NODE_MAP || node->kind == DM_NODE_FILTER || node->kind == DM_NODE_LIMIT)
        node = node->inputs.items[0];
    if (node->kind == DM_NODE_SHARED_SCAN)
        return is_ordered(plan, plan->shared.items[node->source]);
    return node->order.count > 0;
}

static void store(DmOperator *op, DmWorker *worker, uint32_t count)
{
    Sink *sink = (Sink *) op;
    DmLocal *local = dm_local(op, worker);
    const DmColumnList *columns = &op->node->outputs;
    if (!local->state)
        local->state =
            dm_copy(&local->kept, &(Store){.writer.buffer.arena = &local->input}, sizeof(Store));
    Store *own = local->state;
    bool spills = sink->has_spilled;
    DmArena *arena = spills ? dm_fresh_scratch(op, worker) : &local->kept;
    StoredBatch batch = {DM_ARRAY(arena, DmVector, columns->count), count, sink->batch_count++,
                         dm_current_home()};
    for (uint32_t position = 0; position < columns->count; position++) {
        const DmVector *values = &worker->columns[columns->items[position]];
        batch.vectors[position] = spills ? *values : dm_vector_copy(values, count, arena);
    }
    if (spills) {
        dm_tape_write(&own->writer, op, worker,
                      (DmTapeRows){batch.vectors, columns->count, NULL, count,
                                   sink->is_ordered ? batch.arrival : 0});
        return;
    }
    DM_APPEND(&local->kept, own->batches, batch);
    dm_claim(op, local, local->kept.held_bytes);
    if (op->claimed_bytes > dm_room_bytes(op) / SHARES_OF_ROOM)
        sink->has_spilled = true;
}

DmOperator *dm_shared_sink_create(DmSite site, const DmNode *node)
{
    const DmPlan *plan = site.config->plan;
    Sink *sink = dm_operator_create(site, node, sizeof *sink);
    sink->base.push = store;
    sink->is_ordered = is_ordered(plan, node);
    sink->types = DM_ARRAY(plan->arena, DmType, node->outputs.count);
    for (uint32_t position = 0; position < node->outputs.count; position++)
        sink->types[position] = dm_column_type(plan, node->outputs.items[position]);
    dm_add_claimant(site);
    return &sink->base;
}

static void emit(SharedScan *scan, DmWorker *worker, const DmVector *vectors, uint32_t count)
{
    const DmNode *node = scan->base.node;
    for (uint32_t position = 0; position < node->defines.count; position++)
        worker->columns[node->defines.items[position].column] = vectors[scan->positions[position]];
    dm_emit(&scan->base, worker, count);
}

/* A worker's store, with its tape complete, or NULL. */
static const Store *finished_store(Sink *sink, DmWorker *worker, uint32_t owner)
{
    Store *own = sink->base.locals[owner].state;
    if (own && !own->tape.first)
        own->tape = dm_tape_finish(&own->writer, &sink->base, worker);
    return own;
}

static DmTapeReader open_tape(const Sink *sink, DmTape tape, DmArena *arena)
{
    return dm_tape_open(tape, sink->types, sink->base.node->outputs.count, arena);
}

static int compare_arrivals(const void *a, const void *b)
{
    uint64_t left = (*(const StoredBatch *const *) a)->arrival;
    uint64_t right = (*(const StoredBatch *const *) b)->arrival;
    return (left > right) - (left < right);
}

static uint32_t list_pieces(DmOperator *op, DmWorker *worker)
{
    SharedScan *scan = (SharedScan *) op;
    DmArena *arena = &dm_local(op, worker)->kept;
    for (uint32_t owner = 0; owner < op->worker_count; owner++) {
        const Store *own = finished_store(scan->sink, worker, owner);
        if (!own)
            continue;
        DM_EACH (batch, own->batches)
            DM_APPEND(arena, scan->batches, batch);
        for (DmSpillExtent *chunk = own->tape.first; chunk; chunk = chunk->next)
            DM_APPEND(arena, scan->chunks, chunk);
    }
    if (scan->batches.count > 1)
        qsort((void *) scan->batches.items, scan->batches.count, sizeof(StoredBatch *),
              compare_arrivals);
    return scan->batches.count + scan->chunks.count;
}

static uint32_t home_of_piece(DmOperator *op, uint32_t piece)
{
    const SharedScan *scan = (SharedScan *) op;
    return piece < scan->batches.count ? scan->batches.items[piece]->home : piece;
}

static void emit_piece(DmOperator *op, DmWorker *worker, uint32_t piece)
{
    SharedScan *scan = (SharedScan *) op;
    if (piece < scan->batches.count) {
        emit(scan, worker, scan->batches.items[piece]->vectors, scan->batches.items[piece]->count);
        return;
    }
    DmSpillExtent *chunk = scan->chunks.items[piece - scan->batches.count];
    DmTapeReader reader = open_tape(scan->sink, (DmTape){.first = chunk, .last = chunk},
                                    &dm_local(op, worker)->input);
    for (uint32_t count; dm_is_wanted(op) && (count = dm_tape_read(&reader, worker)) > 0;)
        emit(scan, worker, reader.vectors, count);
}

/* Those in memory came first, as far as any batch had to come before another. */
static uint32_t emit_in_order(DmOperator *op, DmWorker *worker)
{
    SharedScan *scan = (SharedScan *) op;
    DmArena *arena = &dm_local(op, worker)->kept;
    list_pieces(op, worker);
    for (uint32_t batch = 0; batch < scan->batches.count && dm_is_wanted(op); batch++)
        emit_piece(op, worker, batch);
    DmTapeReader *readers = DM_NEW_ARRAY(arena, DmTapeReader, op->worker_count);
    uint32_t *counts = DM_NEW_ARRAY(arena, uint32_t, op->worker_count);
    for (uint32_t owner = 0; owner < op->worker_count; owner++) {
        const Store *own = finished_store(scan->sink, worker, owner);
        if (own)
            readers[owner] = open_tape(scan->sink, own->tape, dm_borrow_arena(op, worker));
        counts[owner] = dm_tape_read(&readers[owner], worker);
    }
    while (dm_is_wanted(op)) {
        uint32_t next = 0;
        for (uint32_t owner = 1; owner < op->worker_count; owner++) {
            if (counts[owner] > 0 &&
                (counts[next] == 0 || readers[owner].label < readers[next].label))
                next = owner;
        }
        if (counts[next] == 0)
            break;
        emit(scan, worker, readers[next].vectors, counts[next]);
        counts[next] = dm_tape_read(&readers[next], worker);
    }
    return 0;
}

void dm_compile_shared_scan(DmSite site, const DmNode *node)
{
    static const DmPhaseMethods in_parallel = {
        .begin = list_pieces, .run = emit_piece, .home = home_of_piece};
    static const DmPhaseMethods in_order = {.begin = emit_in_order};
    const DmPlan *plan = site.config->plan;
    const DmNode *subplan = plan->shared.items[node->source];
    SharedScan *scan = dm_operator_create(site, node, sizeof *scan);
    scan->sink = (Sink *) dm_shared_sink_of(site, node->source);
    scan->positions = DM_ARRAY(plan->arena, uint32_t, node->defines.count);
    for (uint32_t position = 0; position < node->defines.count; position++)
        scan->positions[position] =
            dm_columns_find(subplan->outputs, node->defines.items[position].source);
    dm_add_phase(site, &scan->base, scan->sink->is_ordered ? &in_order : &in_parallel);
    dm_add_release_phase(site, &scan->base);
}
