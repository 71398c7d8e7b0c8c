/* motion_send.c: the sending end of a Motion.
 *
 * A broadcast that has keys may overflow. Once a sender has used up its share of the limit, it
 * sends everyone a batch without rows, and deals out the rest by hash. The segment that a key
 * hashes to then has all its rows, which is where the standby Motion takes the probe side's. */
#include "exec/hot_build_keys.h"
#include "exec/hot_keys.h"
#include "exec/motion.h"
#include "exec/operators.h"
#include "exec/scheduler.h"
#include "plan/row_id.h"
#include "vector/batch_wire.h"
#include "vector/placement.h"

#define MESSAGE_BYTES ((size_t) 48 << 10)

/* What a row takes in a join's table beyond its values, and how much of the memory one may fill. */
#define TABLE_BYTES_PER_ROW 40
#define BROADCASTS_THAT_FIT_MEMORY 4

typedef struct {
    DmOperator base;
    DmInbox *inbox;
    DmHotKeys *hot_keys;
    uint32_t receiver_count; /* each has a buffer, and one more is for all of them */
    atomic_uint batch_count;
    _Atomic uint64_t broadcast_rows;
    _Atomic uint64_t broadcast_bytes;
    atomic_bool has_overflowed;
} Sender;

void dm_send(DmOperator *op, DmWorker *worker, uint32_t channel, uint32_t receiver,
             const DmBuffer *message)
{
    if (receiver != (uint32_t) (op->query->config.segment + 1))
        dm_local(op, worker)->counters.sent_bytes += message->length;
    dm_mesh_send(dm_query_mesh(op->query), channel, receiver, message->data, message->length);
}

static void send_buffer(Sender *sender, DmWorker *worker, DmBuffer *buffers, uint32_t buffer)
{
    const DmNode *node = sender->base.node;
    for (uint32_t member = 0; member < sender->receiver_count; member++) {
        if (buffers[buffer].length > 0 && (buffer == sender->receiver_count || member == buffer))
            dm_send(&sender->base, worker, node->source, dm_crew_node(node->crew, member),
                    &buffers[buffer]);
    }
    buffers[buffer].length = 0;
}

DmVector dm_export(DmWorker *worker, DmType type, const DmVector *values, uint32_t count,
                   DmArena *scratch)
{
    DmVector portable = *values;
    if (type.local_type)
        portable = dm_ask_host(worker, (DmHostRequest){.task = DM_HOST_EXPORT,
                                                       .type = type,
                                                       .args = values,
                                                       .count = count,
                                                       .arena = scratch});
    portable.type.local_type = 0;
    return portable;
}

static DmVector *portable_vectors(const DmPlan *plan, DmWorker *worker, DmColumnList columns,
                                  uint32_t count, DmArena *scratch)
{
    DmVector *vectors = DM_ARRAY(scratch, DmVector, columns.count);
    for (uint32_t position = 0; position < columns.count; position++) {
        DmColumn column = columns.items[position];
        vectors[position] = dm_export(worker, dm_column_type(plan, column),
                                      &worker->columns[column], count, scratch);
    }
    return vectors;
}

/* Past the last receiver come two more destinations: all of them, and none. */
static void route_by_hash(Sender *sender, DmWorker *worker, const DmVector *keys, uint32_t count,
                          uint32_t *segments, DmStayingRows *staying)
{
    DmOperator *op = &sender->base;
    DmArena *scratch = &dm_local(op, worker)->scratch;
    const DmChannelEnds *ends = &op->query->channels[op->node->source];
    uint64_t *hashes = DM_ARRAY(scratch, uint64_t, count);
    uint8_t *is_hot = dm_alloc_zero(scratch, count);
    dm_placement_hash(keys, op->node->keys.count, count, hashes);
    if (ends->feeds_build_side)
        dm_hot_build_keys_keep(ends->hot_build_keys, worker, keys, hashes, count, is_hot);
    else if (ends->hot_build_keys)
        dm_hot_build_keys_find(ends->hot_build_keys, hashes, count, is_hot);
    if (sender->hot_keys)
        *staying = dm_hot_keys_sort_out(sender->hot_keys, worker, hashes, is_hot, count, scratch);
    for (uint32_t at = 0; at < staying->count; at++)
        is_hot[staying->rows[at]] = 1;

    uint32_t if_hot =
        ends->feeds_build_side ? (uint32_t) op->query->config.segment : sender->receiver_count;
    for (uint32_t row = 0; row < count; row++)
        segments[row] =
            is_hot[row] ? if_hot : dm_placement_segment(hashes[row], sender->receiver_count);
    for (uint32_t at = 0; at < staying->count; at++)
        segments[staying->rows[at]] = sender->receiver_count + 1;
}

/* Without keys, each batch starts one segment further on, so that small ones spread too. */
static uint32_t *destinations(Sender *sender, DmWorker *worker, uint32_t count,
                              DmStayingRows *staying, DmArena *scratch)
{
    const DmNode *node = sender->base.node;
    DmVector *keys = dm_eval_all(worker, node->keys, count, scratch);
    for (uint32_t key = 0; key < node->keys.count; key++)
        keys[key] = dm_export(worker, node->keys.items[key]->type, &keys[key], count, scratch);
    uint32_t *segments = DM_ARRAY(scratch, uint32_t, count);
    if (node->motion == DM_EXPLICIT_REDISTRIBUTE) {
        for (uint32_t row = 0; row < count; row++)
            segments[row] = dm_row_segment(((const int64_t *) keys->values)[row]);
    } else if (node->keys.count == 0) {
        uint32_t first = atomic_fetch_add(&sender->batch_count, 1);
        for (uint32_t row = 0; row < count; row++)
            segments[row] = (first + row) % sender->receiver_count;
    } else {
        route_by_hash(sender, worker, keys, count, segments, staying);
    }
    return segments;
}

static void deal_out(Sender *sender, DmWorker *worker, DmBuffer *buffers, const DmVector *vectors,
                     uint32_t count, DmArena *scratch)
{
    const DmNode *node = sender->base.node;
    size_t buffer_count = sender->receiver_count + 1;
    DmStayingRows staying = {0};
    const uint32_t *segments = destinations(sender, worker, count, &staying, scratch);
    DmRow *selections = DM_ARRAY(scratch, DmRow, (buffer_count + 1) * count);
    uint32_t *counts = DM_NEW_ARRAY(scratch, uint32_t, buffer_count + 1);
    for (uint32_t row = 0; row < count; row++) {
        size_t segment = segments[row];
        selections[segment * count + counts[segment]++] = (DmRow) row;
    }
    for (size_t segment = 0; segment < buffer_count; segment++) {
        if (counts[segment] > 0)
            dm_batch_encode(&buffers[segment], vectors, node->inputs.items[0]->outputs.count,
                            selections + segment * count, counts[segment]);
    }
    if (staying.count > 0)
        dm_hot_keys_join(sender->hot_keys, worker, staying, scratch);
}

static bool may_go_on_broadcasting(const Sender *sender)
{
    const DmOperator *op = &sender->base;
    uint64_t sender_count = dm_crew_size(op->node->inputs.items[0]->crew);
    uint64_t bytes = sender->broadcast_bytes * sender_count;
    uint64_t table_bytes = bytes + sender->broadcast_rows * sender_count * TABLE_BYTES_PER_ROW;
    return op->node->keys.count == 0 ||
           (bytes <= op->plan->broadcast_limit_bytes &&
            table_bytes <= op->query->config.memory_limit_bytes / BROADCASTS_THAT_FIT_MEMORY);
}

static void write_batch(Sender *sender, DmWorker *worker, DmBuffer *buffers, uint32_t count)
{
    const DmNode *node = sender->base.node;
    DmArena *scratch = dm_fresh_scratch(&sender->base, worker);
    DmColumnList columns = node->inputs.items[0]->outputs;
    const DmVector *vectors = portable_vectors(sender->base.plan, worker, columns, count, scratch);
    DmBuffer *for_all = &buffers[sender->receiver_count];
    bool broadcasts = node->motion == DM_BROADCAST;
    if (sender->receiver_count == 1 || (broadcasts && may_go_on_broadcasting(sender))) {
        sender->broadcast_bytes += dm_batch_encode(for_all, vectors, columns.count, NULL, count);
        sender->broadcast_rows += count;
    } else if (node->is_standby && node->motion == DM_EXPLICIT_REDISTRIBUTE) {
        dm_batch_encode(&buffers[worker->origin - dm_crew_node(node->crew, 0)], vectors,
                        columns.count, NULL, count);
    } else {
        if (broadcasts && !atomic_exchange(&sender->has_overflowed, true))
            dm_batch_write(for_all, vectors, columns.count, NULL, 0);
        deal_out(sender, worker, buffers, vectors, count, scratch);
    }
}

static bool must_wait(DmOperator *op)
{
    DmHotKeys *hot_keys = ((Sender *) op)->hot_keys;
    return !dm_scope_is_stopped(op->scope) &&
           (dm_mesh_is_congested(dm_query_mesh(op->query), op->node->source) ||
            (hot_keys && dm_hot_keys_are_awaited(hot_keys)));
}

static void push_rows(DmOperator *op, DmWorker *worker, uint32_t count)
{
    Sender *sender = (Sender *) op;
    DmLocal *local = dm_local(op, worker);
    DmBuffer *buffers = local->state;
    if (!buffers) {
        local->state = buffers = DM_ARRAY(&local->kept, DmBuffer, sender->receiver_count + 1);
        for (uint32_t buffer = 0; buffer <= sender->receiver_count; buffer++)
            buffers[buffer] = (DmBuffer){.arena = &local->kept};
    }
    write_batch(sender, worker, buffers, count);

    /* A limit's few rows may be all that the query needs, long before this slice ends. */
    size_t enough_bytes = op->node->inputs.items[0]->kind == DM_NODE_LIMIT ? 1 : MESSAGE_BYTES;
    bool has_sent = false;
    for (uint32_t buffer = 0; buffer <= sender->receiver_count; buffer++) {
        if (buffers[buffer].length >= enough_bytes) {
            send_buffer(sender, worker, buffers, buffer);
            has_sent = true;
        }
    }
    if (has_sent || (sender->hot_keys && dm_hot_keys_are_awaited(sender->hot_keys)))
        dm_wait_helping(worker, sender->inbox, must_wait, op);
}

static void push_on_standby(DmOperator *op, DmWorker *worker, uint32_t count)
{
    if (dm_has_overflowed(op->query, op->node))
        push_rows(op, worker, count);
    else
        dm_push(op->consumer, worker, count);
}

static uint32_t finish_streams(DmOperator *op, DmWorker *worker)
{
    Sender *sender = (Sender *) op;
    for (uint32_t index = 0; index < op->worker_count; index++) {
        DmBuffer *buffers = op->locals[index].state;
        for (uint32_t buffer = 0; buffers && buffer <= sender->receiver_count; buffer++)
            send_buffer(sender, worker, buffers, buffer);
    }
    dm_mesh_finish(dm_query_mesh(op->query), op->node->source);
    dm_operator_release(op);
    return 0;
}

/* Other nodes may want rows that this one does not. Below a join, a standby Motion stops with the
 * join. Above one, it keeps the join going until it is clear that no other node counts on it. */
static DmScope *sending_scope(DmSite site, const DmNode *motion)
{
    if (motion->is_standby && motion->motion == DM_REDISTRIBUTE)
        return site.scope;
    DmScope *scope = dm_scope_create(site, site.scope);
    scope->is_detached = true;
    dm_watch_channel(site, motion->source, scope);
    if (motion->is_standby)
        site.query->channels[motion->broadcast_channel].detached = scope;
    return scope;
}

void dm_compile_sender(DmSite site, const DmNode *motion)
{
    static const DmPhaseMethods finishing = {.begin = finish_streams, .even_if_stopped = true};
    site.scope = sending_scope(site, motion);
    Sender *sender = dm_operator_create(site, motion, sizeof *sender);
    sender->base.push = motion->is_standby ? push_on_standby : push_rows;
    sender->inbox = site.inbox;
    sender->hot_keys = site.query->channels[motion->source].hot_keys;
    sender->receiver_count = dm_crew_size(motion->crew);
    dm_compile(dm_site_below(site, &sender->base), motion->inputs.items[0]);
    dm_add_phase(site, &sender->base, &finishing);
}
