#include "exec/motion.h"
#include "exec/operators.h"
#include "exec/ordering.h"
#include "exec/scheduler.h"
#include "plan/bind.h"
#include "vector/batch_wire.h"

/* One sender's sorted rows, a batch at a time. */
typedef struct {
    DmMessage *message; /* NULL once it has been read to the end */
    DmReader reader;
    DmRun run;
    DmArena rows;
} Stream;

typedef struct {
    DmOperator base;
    DmInbox inbox;
    DmColumnList columns;
    DmType *wire_types;
    DmCrew senders;
    /* If it merges. Only one worker at a time serves it then. */
    DmOrdering *ordering;
    Stream *streams;
    DmRun **open_runs;
} Receiver;

static DmMesh *mesh_of(const Receiver *receiver)
{
    return dm_query_mesh(receiver->base.query);
}

static uint32_t channel_of(const Receiver *receiver)
{
    return receiver->base.node->source;
}

bool dm_has_overflowed(const DmQuery *query, const DmNode *node)
{
    return node->kind == DM_NODE_MOTION &&
           query->channels[node->is_standby ? node->broadcast_channel : node->source]
               .has_overflowed;
}

DmVector dm_import(DmWorker *worker, DmType type, const DmVector *values, uint32_t count,
                   DmArena *scratch)
{
    if (!type.local_type || count == 0)
        return *values;
    return dm_ask_host(worker, (DmHostRequest){.task = DM_HOST_IMPORT,
                                               .type = type,
                                               .args = values,
                                               .count = count,
                                               .arena = scratch});
}

/* Makes the next batch the worker's. */
static uint32_t read_batch(const Receiver *receiver, DmWorker *worker, DmReader *reader,
                           DmArena *scratch)
{
    DmVector *vectors = DM_ARRAY(scratch, DmVector, receiver->columns.count);
    uint32_t count =
        dm_batch_read(reader, receiver->wire_types, receiver->columns.count, vectors, scratch);
    for (uint32_t position = 0; position < receiver->columns.count; position++) {
        DmColumn column = receiver->columns.items[position];
        worker->columns[column] = dm_import(worker, dm_column_type(receiver->base.plan, column),
                                            &vectors[position], count, scratch);
    }
    return count;
}

static void serve_any_sender(Receiver *receiver, DmWorker *worker)
{
    DmOperator *op = &receiver->base;
    DmMessage *message = dm_mesh_receive(mesh_of(receiver), channel_of(receiver), DM_ANY_NODE);
    if (!message)
        return; /* another worker was quicker */
    DmReader reader = dm_message_reader(message);
    uint32_t outer_origin = worker->origin;
    worker->origin = dm_message_sender(message);
    while (reader.left_bytes > 0 && dm_is_wanted(op)) {
        uint32_t count = read_batch(receiver, worker, &reader, dm_fresh_scratch(op, worker));
        if (count == 0) /* see motion_send.c */
            op->query->channels[channel_of(receiver)].has_overflowed = true;
        dm_emit(op, worker, count);
    }
    worker->origin = outer_origin;
    dm_mesh_release(mesh_of(receiver), message);
}

static void refill(Receiver *receiver, DmWorker *worker, Stream *stream, uint32_t sender)
{
    DmOperator *op = &receiver->base;
    if (!stream->message) {
        stream->message = dm_mesh_receive(mesh_of(receiver), channel_of(receiver), sender);
        if (!stream->message)
            return;
        stream->reader = dm_message_reader(stream->message);
    }
    DmArena *scratch = dm_fresh_scratch(op, worker);
    uint32_t count = read_batch(receiver, worker, &stream->reader, scratch);
    dm_arena_reset(&stream->rows);
    stream->run = (DmRun){DM_ARRAY(&stream->rows, DmSortEntry, count), count};
    dm_ordering_store(receiver->ordering, worker, count,
                      dm_ordering_prefixes(receiver->ordering, op->plan, worker, count, scratch),
                      NULL, stream->run, &stream->rows, scratch);
    if (stream->reader.left_bytes == 0) {
        dm_mesh_release(mesh_of(receiver), stream->message);
        stream->message = NULL;
    }
}

static bool holds_rows(const Stream *stream)
{
    return stream->run.count > 0 || stream->message;
}

/* The next row is known only once every sender has either shown one or ended. */
static bool can_merge(const Receiver *receiver)
{
    bool has_rows = false;
    for (uint32_t member = 0; member < dm_crew_size(receiver->senders); member++) {
        uint32_t sender = dm_crew_node(receiver->senders, member);
        if (holds_rows(&receiver->streams[member]) ||
            dm_mesh_has_message(mesh_of(receiver), channel_of(receiver), sender))
            has_rows = true;
        else if (!dm_mesh_is_drained(mesh_of(receiver), channel_of(receiver), sender))
            return false;
    }
    return has_rows;
}

static void serve_in_order(Receiver *receiver, DmWorker *worker)
{
    uint32_t open_count = 0;
    for (uint32_t member = 0; member < dm_crew_size(receiver->senders); member++) {
        Stream *stream = &receiver->streams[member];
        uint32_t sender = dm_crew_node(receiver->senders, member);
        if (stream->run.count == 0)
            refill(receiver, worker, stream, sender);
        if (stream->run.count > 0)
            receiver->open_runs[open_count++] = &stream->run;
        else if (!dm_mesh_is_drained(mesh_of(receiver), channel_of(receiver), sender))
            return; /* the mesh has just failed, and the others' rows may not be the next */
    }
    if (open_count > 0)
        dm_ordering_merge(receiver->ordering, &receiver->base, worker, receiver->open_runs,
                          open_count);
}

static bool has_work(DmOperator *op)
{
    const Receiver *receiver = (Receiver *) op;
    if (dm_scope_is_stopped(op->scope))
        return false;
    return receiver->ordering
               ? can_merge(receiver)
               : dm_mesh_has_message(mesh_of(receiver), channel_of(receiver), DM_ANY_NODE);
}

static void serve(DmOperator *op, DmWorker *worker)
{
    Receiver *receiver = (Receiver *) op;
    if (receiver->ordering)
        serve_in_order(receiver, worker);
    else
        serve_any_sender(receiver, worker);
}

static bool has_passed_on_everything(DmOperator *op)
{
    const Receiver *receiver = (Receiver *) op;
    if (op->node->is_standby && !dm_has_overflowed(op->query, op->node))
        return receiver->inbox.running == 0;
    /* In this order: once the streams are drained, no more work can appear. */
    return receiver->inbox.running == 0 &&
           dm_mesh_is_drained(mesh_of(receiver), channel_of(receiver), DM_ANY_NODE) &&
           !has_work(op);
}

static void release_streams(DmOperator *op)
{
    const Receiver *receiver = (Receiver *) op;
    for (uint32_t member = 0; member < dm_crew_size(receiver->senders); member++)
        dm_arena_release(&receiver->streams[member].rows);
}

static void prepare_to_merge(Receiver *receiver)
{
    DmOperator *op = &receiver->base;
    uint32_t sender_count = dm_crew_size(receiver->senders);
    receiver->ordering = dm_ordering_create(op->plan, op->node);
    receiver->open_runs = DM_ARRAY(op->plan->arena, DmRun *, sender_count);
    receiver->streams = DM_NEW_ARRAY(op->plan->arena, Stream, sender_count);
    for (uint32_t member = 0; member < sender_count; member++)
        receiver->streams[member].rows.budget = op->locals->kept.budget;
    receiver->inbox.serial = true;
    op->close = release_streams;
}

static Receiver *create_receiver(DmSite site, const DmNode *node)
{
    const DmPlan *plan = site.config->plan;
    Receiver *receiver = dm_operator_create(site, node, sizeof *receiver);
    receiver->inbox =
        (DmInbox){.op = &receiver->base, .has_work = has_work, .serve = serve, .outer = site.inbox};
    receiver->columns = node->inputs.items[0]->outputs;
    receiver->senders = node->inputs.items[0]->crew;
    receiver->wire_types = DM_ARRAY(plan->arena, DmType, receiver->columns.count);
    for (uint32_t position = 0; position < receiver->columns.count; position++) {
        receiver->wire_types[position] = dm_column_type(plan, receiver->columns.items[position]);
        receiver->wire_types[position].local_type = 0;
    }
    dm_refuse_channel_once_stopped(site, node->source);
    if (node->order.count > 0)
        prepare_to_merge(receiver);
    return receiver;
}

/* Unless the broadcast overflowed, its join works for this node alone, and may stop with it. */
static uint32_t attach_join(DmOperator *op, DmWorker *worker)
{
    const DmChannelEnds *ends = &op->query->channels[op->node->source];
    if (!ends->has_overflowed) {
        ends->detached->is_detached = false;
        dm_spread_stops(op->query);
    }
    return 0;
}

void dm_compile_motion(DmSite site, const DmNode *node)
{
    static const DmPhaseMethods receiving = {.may_end = has_passed_on_everything,
                                             .even_if_stopped = true};
    static const DmPhaseMethods attaching = {.begin = attach_join};
    const DmNode *input = node->inputs.items[0];
    Receiver *receiver = NULL;
    if (dm_crew_includes(node->crew, site.config->segment)) {
        receiver = create_receiver(site, node);
        site.inbox = &receiver->inbox;
    }
    if (dm_crew_includes(input->crew, site.config->segment))
        dm_compile_sender(site, node);
    else
        dm_compile(site, input);
    if (receiver)
        dm_add_phase(site, &receiver->base, &receiving);
    if (receiver && site.query->channels[node->source].detached)
        dm_add_phase(site, &receiver->base, &attaching);
}
