#include "motion/stream.h"

static bool is_congested(const DmOutStream *out)
{
    return out->queued_cost >= DM_WINDOW_BYTES;
}

static void lighten(DmExchange *exchange, DmChannel *channel, DmOutStream *out, uint64_t cost)
{
    bool was_congested = is_congested(out);
    out->queued_cost -= cost;
    out->framed_bytes = 0;
    if (was_congested && !is_congested(out) && --channel->congested_count == 0)
        exchange->answers_changed = true;
}

void dm_out_push(DmChannel *channel, uint32_t node, DmParcel *parcel)
{
    DmOutStream *out = &channel->out[node];
    bool was_congested = is_congested(out);
    dm_parcel_push(&out->queue, parcel);
    out->queued_cost += dm_message_cost(parcel->message.bytes);
    if (!was_congested && is_congested(out))
        channel->congested_count++;
}

DmParcel *dm_out_pop(DmExchange *exchange, DmChannel *channel, uint32_t node)
{
    DmOutStream *out = &channel->out[node];
    DmParcel *parcel = dm_parcel_remove(&out->queue, out->queue.first);
    lighten(exchange, channel, out, dm_message_cost(parcel->message.bytes));
    return parcel;
}

bool dm_out_step(DmExchange *exchange, DmChannel *channel, uint32_t node, DmOutEvent event)
{
    DmOutStream *out = &channel->out[node];
    DmOutState next = dm_out_next[out->state][event];
    if (next == DM_OUT_ILLEGAL)
        return false;
    if (next == DM_OUT_STOPPED && out->state != DM_OUT_STOPPED) {
        dm_parcel_clear(&out->queue);
        lighten(exchange, channel, out, out->queued_cost);
        if (--channel->wanted_count == 0)
            exchange->answers_changed = true;
    }
    out->state = next;
    return true;
}

void dm_in_push(DmExchange *exchange, DmChannel *channel, uint32_t node, DmParcel *parcel)
{
    parcel->channel = (uint32_t) (channel - exchange->channels);
    parcel->sender = node;
    dm_parcel_push(&channel->in[node].queue, parcel);
    channel->pending_count++;
    channel->waiting_count++;
    exchange->answers_changed = true;
}

DmParcel *dm_in_pop(DmExchange *exchange, DmChannel *channel, uint32_t node)
{
    DmInStream *in = &channel->in[node];
    DmParcel *parcel = dm_parcel_remove(&in->queue, in->queue.first);
    channel->waiting_count--;
    channel->pending_count--;
    if (!in->queue.first && in->state != DM_IN_OPEN)
        exchange->answers_changed = true;
    return parcel;
}

bool dm_in_step(DmExchange *exchange, DmChannel *channel, uint32_t node, DmInEvent event)
{
    DmInStream *in = &channel->in[node];
    DmInState next = dm_in_next[in->state][event];
    if (next == DM_IN_ILLEGAL)
        return false;
    uint32_t dropped_count = event == DM_IN_STOP ? dm_parcel_clear(&in->queue) : 0;
    uint32_t settled_count = dropped_count + (in->state == DM_IN_OPEN && next != DM_IN_OPEN);
    if (settled_count > 0) {
        channel->waiting_count -= dropped_count;
        channel->pending_count -= settled_count;
        exchange->answers_changed = true;
    }
    in->state = next;
    return true;
}
