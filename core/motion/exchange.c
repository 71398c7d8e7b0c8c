/* The side of an exchange that faces the node's own threads. */
#include "motion/exchange.h"

#include <stdio.h>

#include "motion/stream.h"

DmNodeName dm_node_name(uint32_t node)
{
    DmNodeName name = {"the coordinator"};
    if (node != DM_COORDINATOR_NODE)
        (void) snprintf(name.text, sizeof name.text, "segment %u", node - 1);
    return name;
}

static bool takes_part(const DmMeshConfig *config, uint32_t node)
{
    for (uint32_t channel = 0; channel < config->channel_count; channel++) {
        if (config->channels[channel].senders[node] || config->channels[channel].receivers[node])
            return true;
    }
    return false;
}

static bool need_link(const DmMeshConfig *config, uint32_t lower, uint32_t higher)
{
    if (lower == DM_COORDINATOR_NODE)
        return takes_part(config, higher);
    for (uint32_t channel = 0; channel < config->channel_count; channel++) {
        const DmChannelShape *shape = &config->channels[channel];
        if ((shape->senders[lower] && shape->receivers[higher]) ||
            (shape->senders[higher] && shape->receivers[lower]))
            return true;
    }
    return false;
}

static void init_peer(DmPeer *peer, const DmMeshConfig *config, uint32_t node, DmArena *arena)
{
    uint32_t self = config->self;
    peer->linked = node != self && need_link(config, DM_MIN(node, self), DM_MAX(node, self));
    if (self != DM_COORDINATOR_NODE || !peer->linked)
        return;
    peer->to_introduce = DM_ARRAY(arena, uint32_t, node);
    for (uint32_t lower = 1; lower < node; lower++) {
        if (need_link(config, lower, node))
            peer->to_introduce[peer->to_introduce_count++] = lower;
    }
}

static void init_channel(DmChannel *channel, const DmMeshConfig *config,
                         const DmChannelShape *shape, DmArena *arena)
{
    channel->out = DM_NEW_ARRAY(arena, DmOutStream, config->node_count);
    channel->in = DM_NEW_ARRAY(arena, DmInStream, config->node_count);
    for (uint32_t node = 0; node < config->node_count; node++) {
        if (shape->senders[config->self] && shape->receivers[node]) {
            channel->out[node].state = DM_OUT_OPEN;
            channel->wanted_count++;
        }
        if (shape->senders[node] && shape->receivers[config->self]) {
            channel->in[node].state = DM_IN_OPEN;
            channel->pending_count++;
        }
    }
}

void dm_exchange_init(DmExchange *exchange, const DmMeshConfig *config, DmArena *arena)
{
    DmChannel *channels = DM_NEW_ARRAY(arena, DmChannel, config->channel_count);
    DmPeer *peers = DM_NEW_ARRAY(arena, DmPeer, config->node_count);
    for (uint32_t channel = 0; channel < config->channel_count; channel++)
        init_channel(&channels[channel], config, &config->channels[channel], arena);
    for (uint32_t node = 0; node < config->node_count; node++)
        init_peer(&peers[node], config, node, arena);
    *exchange = (DmExchange){.self = config->self,
                             .node_count = config->node_count,
                             .channel_count = config->channel_count,
                             .budget = config->budget,
                             .channels = channels,
                             .peers = peers};
}

void dm_exchange_free_parcels(DmExchange *exchange)
{
    dm_parcel_clear(&exchange->lent);
    for (uint32_t number = 0; number < exchange->channel_count; number++) {
        DmChannel *channel = &exchange->channels[number];
        for (uint32_t node = 0; node < exchange->node_count; node++) {
            dm_parcel_clear(&channel->out[node].queue);
            dm_parcel_clear(&channel->in[node].queue);
            dm_parcel_unref(channel->in[node].arriving);
        }
    }
}

void dm_exchange_fail(DmExchange *exchange, const DmError *error)
{
    if (exchange->failed)
        return;
    exchange->error = *error;
    exchange->failed = true;
    exchange->answers_changed = true;
}

static void fail_misuse(DmExchange *exchange, uint32_t channel, const char *what)
{
    DmError error;
    dm_error_set(&error, DM_INTERNAL_ERROR, "motion channel %u %s", channel, what);
    dm_exchange_fail(exchange, &error);
}

/* Does at once what frames would do between two nodes (invariant 8). */
static void run_own_stream(DmExchange *exchange, DmChannel *channel)
{
    uint32_t self = exchange->self;
    DmOutStream *out = &channel->out[self];
    DmInStream *in = &channel->in[self];
    if (dm_in_step(exchange, channel, self, DM_IN_STOP_SENT))
        dm_out_step(exchange, channel, self, DM_OUT_GOT_STOP);
    out->uncredited_cost -= in->released_cost;
    in->released_cost = 0;
    while (dm_out_has_data_due(out)) {
        DmParcel *parcel = dm_out_pop(exchange, channel, self);
        out->uncredited_cost += dm_message_cost(parcel->message.bytes);
        dm_in_push(exchange, channel, self, parcel);
    }
    if (dm_out_has_end_due(out)) {
        dm_out_step(exchange, channel, self, DM_OUT_END_SENT);
        dm_in_step(exchange, channel, self, DM_IN_GOT_END);
    }
}

static void advance(DmExchange *exchange, DmChannel *channel, uint32_t node)
{
    const DmOutStream *out = &channel->out[node];
    const DmInStream *in = &channel->in[node];
    if (node == exchange->self)
        run_own_stream(exchange, channel);
    else if (dm_out_has_data_due(out) || dm_out_has_end_due(out) || dm_in_has_credit_due(in) ||
             in->state == DM_IN_STOPPING)
        exchange->frames_due = true;
}

void dm_exchange_send(DmExchange *exchange, uint32_t channel, uint32_t receiver, DmParcel *parcel)
{
    DmChannel *streams = &exchange->channels[channel];
    if (!dm_out_step(exchange, streams, receiver, DM_OUT_SEND))
        fail_misuse(exchange, channel, "has no open stream to send on");
    if (exchange->failed || streams->out[receiver].state == DM_OUT_STOPPED) {
        dm_parcel_unref(parcel);
        return;
    }
    dm_out_push(streams, receiver, parcel);
    advance(exchange, streams, receiver);
}

void dm_exchange_finish(DmExchange *exchange, uint32_t channel)
{
    DmChannel *streams = &exchange->channels[channel];
    for (uint32_t node = 0; node < exchange->node_count && !exchange->failed; node++) {
        if (dm_out_step(exchange, streams, node, DM_OUT_FINISH))
            advance(exchange, streams, node);
    }
}

void dm_exchange_stop(DmExchange *exchange, uint32_t channel)
{
    DmChannel *streams = &exchange->channels[channel];
    for (uint32_t node = 0; node < exchange->node_count && !exchange->failed; node++) {
        if (dm_in_step(exchange, streams, node, DM_IN_STOP))
            advance(exchange, streams, node);
    }
}

DmParcel *dm_exchange_receive(DmExchange *exchange, uint32_t channel, uint32_t sender)
{
    DmChannel *streams = &exchange->channels[channel];
    if (exchange->failed || streams->waiting_count == 0)
        return NULL;
    if (sender == DM_ANY_NODE) {
        do {
            sender = streams->next_sender;
            streams->next_sender = (sender + 1) % exchange->node_count;
        } while (!streams->in[sender].queue.first);
    }
    if (!streams->in[sender].queue.first)
        return NULL;
    DmParcel *parcel = dm_in_pop(exchange, streams, sender);
    dm_parcel_push(&exchange->lent, parcel);
    return parcel;
}

void dm_exchange_release(DmExchange *exchange, DmParcel *parcel)
{
    DmChannel *streams = &exchange->channels[parcel->channel];
    uint32_t sender = parcel->sender;
    streams->in[sender].released_cost += dm_message_cost(parcel->message.bytes);
    dm_parcel_unref(dm_parcel_remove(&exchange->lent, parcel));
    advance(exchange, streams, sender);
}

void dm_exchange_leave(DmExchange *exchange)
{
    for (uint32_t channel = 0; channel < exchange->channel_count; channel++) {
        dm_exchange_stop(exchange, channel);
        /* Ending such a stream here would pass a part of its rows off as all (invariant 5). */
        for (uint32_t node = 0; node < exchange->node_count; node++) {
            if (exchange->channels[channel].out[node].state == DM_OUT_OPEN)
                fail_misuse(exchange, channel, "is left unfinished");
        }
    }
    exchange->leaving = true;
    exchange->frames_due = true;
    dm_exchange_check_left(exchange);
}

static bool is_done_with(const DmPeer *peer)
{
    return !peer->linked || peer->got_farewell || peer->hung_up;
}

bool dm_exchange_is_done_with_segments(const DmExchange *exchange)
{
    for (uint32_t node = 1; node < exchange->node_count; node++) {
        if (!is_done_with(&exchange->peers[node]))
            return false;
    }
    return true;
}

void dm_exchange_check_left(DmExchange *exchange)
{
    if (exchange->leaving && !exchange->left && !exchange->failed &&
        is_done_with(&exchange->peers[DM_COORDINATOR_NODE]) &&
        dm_exchange_is_done_with_segments(exchange)) {
        exchange->left = true;
        exchange->answers_changed = true;
    }
}
