/* stream.h: the steps of one stream, which keep its channel's counts true. Both sides of an
 * exchange are made of these. `node` is at the stream's other end. */
#ifndef DM_STREAM_H
#define DM_STREAM_H

#include "motion/exchange.h"

/* Each returns false, and does nothing, if the event is illegal. */
bool dm_out_step(DmExchange *exchange, DmChannel *channel, uint32_t node, DmOutEvent event);
bool dm_in_step(DmExchange *exchange, DmChannel *channel, uint32_t node, DmInEvent event);

void dm_out_push(DmChannel *channel, uint32_t node, DmParcel *parcel);
DmParcel *dm_out_pop(DmExchange *exchange, DmChannel *channel, uint32_t node);
void dm_in_push(DmExchange *exchange, DmChannel *channel, uint32_t node, DmParcel *parcel);
DmParcel *dm_in_pop(DmExchange *exchange, DmChannel *channel, uint32_t node);

/* Invariant 3. */
static inline bool dm_out_has_data_due(const DmOutStream *out)
{
    return out->queue.first && (out->framed_bytes > 0 || out->uncredited_cost < DM_WINDOW_BYTES);
}

static inline bool dm_out_has_end_due(const DmOutStream *out)
{
    return out->state == DM_OUT_FINISHING && !out->queue.first;
}

/* Credit is saved up to spare frames, as far as invariant 4 allows. */
static inline bool dm_in_has_credit_due(const DmInStream *in)
{
    return in->state == DM_IN_OPEN && in->released_cost > 0 &&
           (in->released_cost >= DM_WINDOW_BYTES / 4 || in->uncredited_cost >= DM_WINDOW_BYTES);
}

#endif
