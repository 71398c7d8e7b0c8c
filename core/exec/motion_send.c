#include "exec/motion.h"
#include "exec/operators.h"
#include "plan/row_id.h"
#include "vector/batch_wire.h"
#include "vector/placement.h"

#define MESSAGE_BYTES ((size_t) 48 << 10)

typedef struct {
    DmOperator base;
    DmInbox *inbox;
    uint32_t buffer_count; /* one for each receiver, or one for all of them */
    atomic_uint batch_count;
} Sender;

static void send_buffer(const Sender *sender, DmBuffer *buffers, uint32_t buffer)
{
    const DmNode *node = sender->base.node;
    for (uint32_t member = 0; member < dm_crew_size(node->crew); member++) {
        if (buffers[buffer].length > 0 && (sender->buffer_count == 1 || member == buffer))
            dm_mesh_send(dm_query_mesh(sender->base.query), node->source,
                         dm_crew_node(node->crew, member), buffers[buffer].data,
                         buffers[buffer].length);
    }
    buffers[buffer].length = 0;
}

static DmVector portable(DmWorker *worker, const DmVector *values, DmType type, uint32_t count,
                         DmArena *scratch)
{
    DmHostRequest export = {
        .task = DM_HOST_EXPORT, .type = type, .args = values, .count = count, .arena = scratch};
    DmVector vector = type.local_type ? dm_ask_host(worker, export) : *values;
    vector.type.local_type = 0;
    return vector;
}

static DmVector *portable_vectors(const DmPlan *plan, DmWorker *worker, DmColumnList columns,
                                  uint32_t count, DmArena *scratch)
{
    DmVector *vectors = DM_ARRAY(scratch, DmVector, columns.count);
    for (uint32_t position = 0; position < columns.count; position++) {
        const DmVector *values = &worker->columns[columns.items[position]];
        DmType type = dm_column_type(plan, columns.items[position]);
        vectors[position] = portable(worker, values, type, count, scratch);
    }
    return vectors;
}

/* Without keys, each batch starts one segment further on, so that small ones spread too. */
static uint32_t *destinations(Sender *sender, DmWorker *worker, uint32_t count, DmArena *scratch)
{
    const DmNode *node = sender->base.node;
    DmVector *keys = dm_eval_all(worker, node->keys, count, scratch);
    for (uint32_t key = 0; key < node->keys.count; key++)
        keys[key] = portable(worker, &keys[key], node->keys.items[key]->type, count, scratch);
    uint32_t *segments = DM_ARRAY(scratch, uint32_t, count);
    if (node->motion == DM_EXPLICIT_REDISTRIBUTE) {
        for (uint32_t row = 0; row < count; row++)
            segments[row] = dm_row_segment(((const int64_t *) keys->values)[row]);
    } else if (node->keys.count == 0) {
        uint32_t first = atomic_fetch_add(&sender->batch_count, 1);
        for (uint32_t row = 0; row < count; row++)
            segments[row] = (first + row) % sender->buffer_count;
    } else {
        uint64_t *hashes = DM_ARRAY(scratch, uint64_t, count);
        dm_placement_hash(keys, node->keys.count, count, hashes);
        for (uint32_t row = 0; row < count; row++)
            segments[row] = dm_placement_segment(hashes[row], sender->buffer_count);
    }
    return segments;
}

static void deal_out(Sender *sender, DmWorker *worker, DmBuffer *buffers, const DmVector *vectors,
                     uint32_t count, DmArena *scratch)
{
    const DmNode *node = sender->base.node;
    uint32_t segment_count = sender->buffer_count;
    const uint32_t *segments = destinations(sender, worker, count, scratch);
    DmRow *selections = DM_ARRAY(scratch, DmRow, (size_t) segment_count * count);
    uint32_t *counts = DM_NEW_ARRAY(scratch, uint32_t, segment_count);
    for (uint32_t row = 0; row < count; row++) {
        size_t segment = segments[row];
        selections[segment * count + counts[segment]++] = (DmRow) row;
    }
    for (size_t segment = 0; segment < segment_count; segment++) {
        if (counts[segment] > 0)
            dm_batch_write(&buffers[segment], vectors, node->inputs.items[0]->outputs.count,
                           selections + segment * count, counts[segment]);
    }
}

static bool is_congested(DmOperator *op)
{
    return !dm_scope_is_stopped(op->scope) &&
           dm_mesh_is_congested(dm_query_mesh(op->query), op->node->source);
}

static void push_rows(DmOperator *op, DmWorker *worker, uint32_t count)
{
    Sender *sender = (Sender *) op;
    DmLocal *local = dm_local(op, worker);
    DmArena *scratch = dm_fresh_scratch(op, worker);
    DmColumnList columns = op->node->inputs.items[0]->outputs;
    DmBuffer *buffers = local->state;
    if (!buffers) {
        local->state = buffers = DM_ARRAY(&local->kept, DmBuffer, sender->buffer_count);
        for (uint32_t buffer = 0; buffer < sender->buffer_count; buffer++)
            buffers[buffer] = (DmBuffer){.arena = &local->kept};
    }
    const DmVector *vectors = portable_vectors(op->plan, worker, columns, count, scratch);
    if (sender->buffer_count > 1)
        deal_out(sender, worker, buffers, vectors, count, scratch);
    else
        dm_batch_write(buffers, vectors, columns.count, NULL, count);

    /* A limit's few rows may be all that the query needs, long before this slice ends. */
    size_t enough_bytes = op->node->inputs.items[0]->kind == DM_NODE_LIMIT ? 1 : MESSAGE_BYTES;
    bool has_sent = false;
    for (uint32_t buffer = 0; buffer < sender->buffer_count; buffer++) {
        if (buffers[buffer].length >= enough_bytes) {
            send_buffer(sender, buffers, buffer);
            has_sent = true;
        }
    }
    if (has_sent)
        dm_wait_helping(worker, sender->inbox, is_congested, op);
}

static uint32_t finish_streams(DmOperator *op, DmWorker *worker)
{
    const Sender *sender = (Sender *) op;
    for (uint32_t index = 0; index < op->worker_count; index++) {
        DmBuffer *buffers = op->locals[index].state;
        for (uint32_t buffer = 0; buffers && buffer < sender->buffer_count; buffer++)
            send_buffer(sender, buffers, buffer);
    }
    dm_mesh_finish(dm_query_mesh(op->query), op->node->source);
    dm_operator_release(op);
    return 0;
}

void dm_compile_sender(DmSite site, const DmNode *motion)
{
    static const DmPhaseMethods finishing = {.begin = finish_streams, .even_if_stopped = true};
    site.scope = dm_scope_create(site, NULL); /* other nodes may want what this one does not */
    dm_watch_channel(site, motion->source, site.scope);
    Sender *sender = dm_operator_create(site, motion, sizeof *sender);
    sender->base.push = push_rows;
    sender->inbox = site.inbox;
    sender->buffer_count = motion->motion == DM_BROADCAST ? 1 : dm_crew_size(motion->crew);
    dm_compile(dm_site_below(site, &sender->base), motion->inputs.items[0]);
    dm_add_phase(site, &sender->base, &finishing);
}
