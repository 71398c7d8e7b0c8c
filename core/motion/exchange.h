/* exchange.h: the protocol of one node, with no sockets, locks or threads. Calls come in on one
 * side (exchange.c), and frames go in and out on the other (exchange_frames.c).
 *
 * Threads: one at a time, except for reading the atomic fields.
 * Failure: only dm_exchange_init raises. Otherwise the first error is kept in `error`. */
#ifndef DM_EXCHANGE_H
#define DM_EXCHANGE_H

#include "base/arena.h"
#include "motion/parcel.h"
#include "motion/stream_state.h"
#include "motion/wire.h"

typedef struct {
    DmOutState state;
    DmParcelQueue queue;
    uint64_t queued_cost;
    uint64_t uncredited_cost; /* of the messages that have started */
    uint32_t framed_bytes;    /* of the first in the queue */
} DmOutStream;

typedef struct {
    DmInState state;
    DmParcelQueue queue;
    uint64_t uncredited_cost;
    uint64_t released_cost; /* the part of that which can be credited */
    DmParcel *arriving;     /* only frames free it, since a socket may be filling it */
    uint32_t arrived_bytes;
} DmInStream;

/* The streams are indexed by the node at their other end. The counts let the questions that are
 * asked for every batch be answered without a lock. */
typedef struct {
    DmOutStream *out;
    DmInStream *in;
    uint32_t next_sender; /* senders take turns */
    _Atomic uint32_t congested_count;
    _Atomic uint32_t wanted_count;  /* outgoing streams that are not stopped */
    _Atomic uint32_t waiting_count; /* messages */
    _Atomic uint32_t pending_count; /* those, and incoming streams that are open */
} DmChannel;

typedef struct {
    bool linked;
    bool hung_up;
    bool leave_sent;
    bool got_farewell;
    bool got_leave;
    bool farewell_sent;
    uint32_t next_channel; /* streams take turns */
    bool address_known;
    DmAddress address;
    /* On the coordinator: the segments whose addresses this one is still owed. */
    uint32_t *to_introduce;
    uint32_t to_introduce_count;
    DmAddress arriving_address;
} DmPeer;

typedef struct {
    uint32_t self;
    uint32_t node_count;
    uint32_t channel_count;
    DmBudget *budget;
    DmChannel *channels;
    DmPeer *peers;
    DmParcelQueue lent; /* received, and not yet released */
    bool leaving;
    _Atomic bool left;
    _Atomic bool failed; /* set after `error`, which then never changes */
    DmError error;

    /* For the owner to act on and clear. */
    bool answers_changed;
    bool frames_due;
} DmExchange;

void dm_exchange_init(DmExchange *exchange, const DmMeshConfig *config, DmArena *arena);
void dm_exchange_free_parcels(DmExchange *exchange);
void dm_exchange_fail(DmExchange *exchange, const DmError *error);

/* These are the calls of mesh.h. Sending takes over the parcel's reference. */
void dm_exchange_send(DmExchange *exchange, uint32_t channel, uint32_t receiver, DmParcel *parcel);
void dm_exchange_finish(DmExchange *exchange, uint32_t channel);
DmParcel *dm_exchange_receive(DmExchange *exchange, uint32_t channel, uint32_t sender);
void dm_exchange_release(DmExchange *exchange, DmParcel *parcel);
void dm_exchange_stop(DmExchange *exchange, uint32_t channel);
void dm_exchange_leave(DmExchange *exchange);

/* Invariant 6. The second sets `left` if its time has come. */
bool dm_exchange_is_done_with_segments(const DmExchange *exchange);
void dm_exchange_check_left(DmExchange *exchange);

typedef struct {
    DmFrame frame;
    const void *payload;
    DmParcel *parcel; /* a reference that keeps the payload alive, or NULL */
} DmOutgoingFrame;

/* The next frame for `node`, which counts as sent. False if there is none for now. */
bool dm_exchange_next_frame(DmExchange *exchange, uint32_t node, DmOutgoingFrame *out);

/* A frame arrives in two steps. The first checks it and says where its payload goes: NULL means
 * to throw it away. The second comes when the payload is there, unless the exchange has failed. */
void *dm_exchange_begin_frame(DmExchange *exchange, uint32_t node, const DmFrame *frame);
void dm_exchange_end_frame(DmExchange *exchange, uint32_t node, const DmFrame *frame);

/* The link has ended, or could not be made. `reason` is an errno, or 0 if the peer closed it. */
void dm_exchange_hang_up(DmExchange *exchange, uint32_t node, int reason);

/* "the coordinator" or "segment 2". */
typedef struct {
    char text[24];
} DmNodeName;
DmNodeName dm_node_name(uint32_t node);

#endif
