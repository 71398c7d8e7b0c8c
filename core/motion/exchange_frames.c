/* The side of an exchange that faces its peers: which frame goes next, and what each one does. */
#include <errno.h>
#include <stdio.h>

#include "motion/stream.h"

static bool next_feedback(DmExchange *exchange, uint32_t node, DmFrame *frame)
{
    for (uint32_t number = 0; number < exchange->channel_count; number++) {
        DmChannel *channel = &exchange->channels[number];
        DmInStream *in = &channel->in[node];
        if (dm_in_step(exchange, channel, node, DM_IN_STOP_SENT)) {
            *frame = (DmFrame){.type = DM_FRAME_STOP, .channel = number};
            return true;
        }
        if (dm_in_has_credit_due(in)) {
            *frame = (DmFrame){
                .type = DM_FRAME_CREDIT, .channel = number, .amount = (uint32_t) in->released_cost};
            in->uncredited_cost -= in->released_cost;
            in->released_cost = 0;
            return true;
        }
    }
    return false;
}

static bool next_address(DmExchange *exchange, DmPeer *peer, DmOutgoingFrame *out)
{
    for (uint32_t i = 0; i < peer->to_introduce_count; i++) {
        const DmPeer *other = &exchange->peers[peer->to_introduce[i]];
        if (!other->address_known)
            continue;
        peer->to_introduce[i] = peer->to_introduce[--peer->to_introduce_count];
        out->frame = (DmFrame){.type = DM_FRAME_ADDRESS, .payload_bytes = sizeof(DmAddress)};
        out->payload = &other->address;
        return true;
    }
    return false;
}

static void cut_data(DmExchange *exchange, uint32_t number, uint32_t node, DmOutgoingFrame *out)
{
    DmChannel *channel = &exchange->channels[number];
    DmOutStream *stream = &channel->out[node];
    DmParcel *parcel = stream->queue.first;
    uint32_t bytes = (uint32_t) parcel->message.bytes;
    uint32_t piece_bytes = DM_MIN(bytes - stream->framed_bytes, DM_FRAME_PAYLOAD_BYTES);
    *out = (DmOutgoingFrame){.frame = {DM_FRAME_DATA, number, piece_bytes, bytes},
                             .payload = parcel->message.data + stream->framed_bytes,
                             .parcel = parcel};
    if (stream->framed_bytes == 0)
        stream->uncredited_cost += dm_message_cost(bytes);
    stream->framed_bytes += piece_bytes;
    if (stream->framed_bytes == bytes)
        dm_out_pop(exchange, channel, node);
    else
        parcel->references++;
}

static bool next_of_streams(DmExchange *exchange, uint32_t node, DmOutgoingFrame *out)
{
    DmPeer *peer = &exchange->peers[node];
    for (uint32_t tried = 0; tried < exchange->channel_count; tried++) {
        uint32_t number = peer->next_channel;
        DmChannel *channel = &exchange->channels[number];
        peer->next_channel = (number + 1) % exchange->channel_count;
        if (dm_out_has_data_due(&channel->out[node])) {
            cut_data(exchange, number, node, out);
            return true;
        }
        if (dm_out_has_end_due(&channel->out[node])) {
            dm_out_step(exchange, channel, node, DM_OUT_END_SENT);
            out->frame = (DmFrame){.type = DM_FRAME_END, .channel = number};
            return true;
        }
    }
    return false;
}

/* Invariant 6. Any STOP has gone before, as feedback comes first. */
static bool has_leave_due(const DmExchange *exchange, uint32_t node)
{
    const DmPeer *peer = &exchange->peers[node];
    if (!exchange->leaving || peer->leave_sent || peer->to_introduce_count > 0)
        return false;
    for (uint32_t number = 0; number < exchange->channel_count; number++) {
        if (exchange->channels[number].out[node].state == DM_OUT_FINISHING)
            return false;
    }
    return node != DM_COORDINATOR_NODE || dm_exchange_is_done_with_segments(exchange);
}

bool dm_exchange_next_frame(DmExchange *exchange, uint32_t node, DmOutgoingFrame *out)
{
    DmPeer *peer = &exchange->peers[node];
    *out = (DmOutgoingFrame){0};
    if (exchange->failed)
        return false;
    if (next_feedback(exchange, node, &out->frame) || next_address(exchange, peer, out) ||
        next_of_streams(exchange, node, out))
        return true;
    if (peer->got_leave && !peer->farewell_sent) {
        peer->farewell_sent = true;
        out->frame.type = DM_FRAME_FAREWELL;
    } else if (has_leave_due(exchange, node)) {
        peer->leave_sent = true;
        out->frame.type = DM_FRAME_LEAVE;
    }
    return out->frame.type != 0;
}

static void refuse(DmExchange *exchange, uint32_t node, const DmFrame *frame)
{
    DmError error;
    dm_error_set(&error, DM_PROTOCOL_VIOLATION, "%s broke the interconnect's protocol",
                 dm_node_name(node).text);
    (void) snprintf(error.detail, sizeof error.detail,
                    "It sent an unexpected frame of type %u for channel %u.", frame->type,
                    frame->channel);
    dm_exchange_fail(exchange, &error);
}

static bool is_well_formed(const DmExchange *exchange, uint32_t node, const DmFrame *frame)
{
    switch (frame->type) {
    case DM_FRAME_DATA:
        return frame->channel < exchange->channel_count && frame->amount <= DM_MESSAGE_MAX_BYTES &&
               frame->payload_bytes <= DM_FRAME_PAYLOAD_BYTES;
    case DM_FRAME_END:
    case DM_FRAME_CREDIT:
    case DM_FRAME_STOP:
        return frame->channel < exchange->channel_count && frame->payload_bytes == 0;
    case DM_FRAME_ADDRESS:
        return node == DM_COORDINATOR_NODE && frame->payload_bytes == sizeof(DmAddress);
    case DM_FRAME_LEAVE:
    case DM_FRAME_FAREWELL:
        return frame->payload_bytes == 0;
    default:
        return false;
    }
}

static bool continues_stream(const DmInStream *in, const DmFrame *frame)
{
    if (!in->arriving)
        return in->uncredited_cost < DM_WINDOW_BYTES && frame->payload_bytes <= frame->amount;
    return frame->amount == in->arriving->message.bytes &&
           frame->payload_bytes <= frame->amount - in->arrived_bytes;
}

static void *begin_data(DmExchange *exchange, uint32_t node, const DmFrame *frame)
{
    DmChannel *channel = &exchange->channels[frame->channel];
    DmInStream *in = &channel->in[node];
    bool wanted = in->state == DM_IN_OPEN;
    if (!dm_in_step(exchange, channel, node, DM_IN_GOT_DATA) ||
        (wanted && !continues_stream(in, frame))) {
        refuse(exchange, node, frame);
        return NULL;
    }
    if (!wanted)
        return NULL;
    if (!in->arriving) {
        DmError error;
        in->arriving = dm_parcel_create(exchange->budget, frame->amount, &error);
        if (!in->arriving) {
            dm_exchange_fail(exchange, &error);
            return NULL;
        }
        in->arrived_bytes = 0;
        in->uncredited_cost += dm_message_cost(frame->amount);
    }
    return dm_parcel_data(in->arriving) + in->arrived_bytes;
}

void *dm_exchange_begin_frame(DmExchange *exchange, uint32_t node, const DmFrame *frame)
{
    if (!is_well_formed(exchange, node, frame)) {
        refuse(exchange, node, frame);
        return NULL;
    }
    if (frame->type == DM_FRAME_DATA)
        return begin_data(exchange, node, frame);
    return frame->type == DM_FRAME_ADDRESS ? &exchange->peers[node].arriving_address : NULL;
}

static bool take_data(DmExchange *exchange, uint32_t node, const DmFrame *frame)
{
    DmChannel *channel = &exchange->channels[frame->channel];
    DmInStream *in = &channel->in[node];
    in->arrived_bytes += frame->payload_bytes;
    if (in->state != DM_IN_OPEN)
        dm_parcel_unref(in->arriving);
    else if (in->arrived_bytes == frame->amount)
        dm_in_push(exchange, channel, node, in->arriving);
    else
        return true;
    in->arriving = NULL;
    return true;
}

static bool take_end(DmExchange *exchange, uint32_t node, const DmFrame *frame)
{
    DmChannel *channel = &exchange->channels[frame->channel];
    return !channel->in[node].arriving && dm_in_step(exchange, channel, node, DM_IN_GOT_END);
}

static bool take_credit(DmExchange *exchange, uint32_t node, const DmFrame *frame)
{
    DmChannel *channel = &exchange->channels[frame->channel];
    if (frame->amount > channel->out[node].uncredited_cost)
        return false;
    channel->out[node].uncredited_cost -= frame->amount;
    return dm_out_step(exchange, channel, node, DM_OUT_GOT_CREDIT);
}

static bool take_stop(DmExchange *exchange, uint32_t node, const DmFrame *frame)
{
    return dm_out_step(exchange, &exchange->channels[frame->channel], node, DM_OUT_GOT_STOP);
}

static bool take_address(DmExchange *exchange, uint32_t node, const DmFrame *frame)
{
    const DmAddress *address = &exchange->peers[node].arriving_address;
    if (address->node == DM_COORDINATOR_NODE || address->node >= exchange->self)
        return false;
    DmPeer *other = &exchange->peers[address->node];
    if (!other->linked || other->address_known)
        return false;
    other->address = *address;
    other->address_known = true;
    return true;
}

static bool take_leave(DmExchange *exchange, uint32_t node, const DmFrame *frame)
{
    for (uint32_t number = 0; number < exchange->channel_count; number++) {
        DmChannel *channel = &exchange->channels[number];
        if (channel->in[node].state != DM_IN_ILLEGAL &&
            !dm_in_step(exchange, channel, node, DM_IN_GOT_LEAVE))
            return false;
        dm_out_step(exchange, channel, node, DM_OUT_GOT_STOP);
    }
    exchange->peers[node].got_leave = true;
    return true;
}

static bool take_farewell(DmExchange *exchange, uint32_t node, const DmFrame *frame)
{
    if (!exchange->peers[node].leave_sent)
        return false;
    exchange->peers[node].got_farewell = true;
    dm_exchange_check_left(exchange);
    return true;
}

void dm_exchange_end_frame(DmExchange *exchange, uint32_t node, const DmFrame *frame)
{
    static bool (*const takers[])(DmExchange *, uint32_t, const DmFrame *) = {
        [DM_FRAME_DATA] = take_data,         [DM_FRAME_END] = take_end,
        [DM_FRAME_CREDIT] = take_credit,     [DM_FRAME_STOP] = take_stop,
        [DM_FRAME_ADDRESS] = take_address,   [DM_FRAME_LEAVE] = take_leave,
        [DM_FRAME_FAREWELL] = take_farewell,
    };
    if (!exchange->failed && !takers[frame->type](exchange, node, frame))
        refuse(exchange, node, frame);
}

/* Invariant 7. A coordinator that has left still reports a lost segment, which calls off the rest.
 */
static bool may_hang_up(const DmExchange *exchange, uint32_t node)
{
    if (exchange->self != DM_COORDINATOR_NODE && exchange->left)
        return true;
    return node != DM_COORDINATOR_NODE && exchange->peers[node].got_leave;
}

/* What a peer causes by closing its mesh, whose port another query may have taken since. */
static bool may_be_echo(int reason)
{
    return reason == 0 || reason == ECONNRESET || reason == EPIPE || reason == ECONNREFUSED ||
           reason == EPROTO;
}

void dm_exchange_hang_up(DmExchange *exchange, uint32_t node, int reason)
{
    if (!may_hang_up(exchange, node)) {
        DmError error;
        char words[100];
        dm_error_set(&error, may_be_echo(reason) ? DM_PEER_LOST : DM_CONNECTION_FAILURE,
                     "lost the interconnect to %s", dm_node_name(node).text);
        if (reason != 0)
            (void) snprintf(error.detail, sizeof error.detail, "The connection failed: %s.",
                            strerror_r(reason, words, sizeof words));
        dm_exchange_fail(exchange, &error);
    }
    exchange->peers[node].hung_up = true;
    exchange->frames_due = true;
    dm_exchange_check_left(exchange);
}
