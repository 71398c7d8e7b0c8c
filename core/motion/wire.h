/* wire.h: what travels on a link. A link is one TCP connection between two nodes, opened by the
 * higher-numbered one. It starts with the caller's DmHello; after that both ends send frames.
 * Between hosts, all of that is inside TLS: see tls.h.
 *
 * Invariants:
 *  1. Nothing that a caller sends has any effect until its hello has shown the token.
 *  2. A node always reads its links, so TCP never holds a stream up for another's sake. Messages
 *     are cut into bounded frames, and the streams of a link take turns.
 *  3. A message starts only while less than a window of its stream is not yet credited. So a
 *     receiver holds less than a window and one message per stream, and it refuses more.
 *  4. Credit is returned at the latest when the sender may have stalled for the lack of it.
 *  5. A stream's END follows all its messages. Nothing but END makes a wanted stream drained, so a
 *     lost peer never looks like a short result.
 *  6. LEAVE follows every END, STOP and ADDRESS that the peer is owed. A node has left when each
 *     peer has answered FAREWELL, or has itself left and closed. All that it sent has then been
 *     read, so the reset that closing may cause can lose nothing. A segment takes leave of the
 *     coordinator last, so the coordinator notices the death of one that others still wait for.
 *  7. A link that ends before the peer's LEAVE fails the mesh. The link to the coordinator fails a
 *     segment that has not left even after a LEAVE, which is how a query is called off. A
 *     coordinator that has lost one segment ends its other links at once.
 *  8. A stream from a node to itself obeys the same rules, without a socket. */
#ifndef DM_WIRE_H
#define DM_WIRE_H

#include "motion/mesh.h"

#define DM_WIRE_MAGIC "DMMOTION"
#define DM_WIRE_VERSION 1

#define DM_COORDINATOR_NODE 0
#define DM_FRAME_PAYLOAD_BYTES ((uint32_t) 256 << 10) /* at most */
#define DM_MESSAGE_MAX_BYTES ((uint32_t) 3 << 30)
#define DM_WINDOW_BYTES ((uint64_t) 1 << 20)

/* What a message takes of the window. Even an empty one occupies a page of memory. */
static inline uint64_t dm_message_cost(size_t bytes)
{
    return bytes + 4096;
}

/* Where a node listens. */
typedef struct {
    uint32_t node;
    uint16_t port;
    char host[66]; /* numeric, and ended by a zero */
} DmAddress;

/* Its size and its first three fields are the same in every version. */
typedef struct {
    char magic[8];
    uint8_t token[DM_MESH_TOKEN_BYTES];
    uint32_t version;
    uint32_t callee;
    DmAddress caller;
} DmHello;

typedef enum {
    DM_FRAME_DATA = 1,    /* a piece of a message; `amount` is the size of the whole */
    DM_FRAME_END = 2,     /* the stream has no more messages */
    DM_FRAME_CREDIT = 3,  /* `amount` of the window is free again */
    DM_FRAME_STOP = 4,    /* the receiver wants no more */
    DM_FRAME_ADDRESS = 5, /* from the coordinator: the DmAddress of a segment to call */
    DM_FRAME_LEAVE = 6,
    DM_FRAME_FAREWELL = 7 /* the answer to LEAVE */
} DmFrameType;

typedef struct {
    uint32_t type;
    uint32_t channel;
    uint32_t payload_bytes; /* which follow */
    uint32_t amount;
} DmFrame;

_Static_assert(sizeof(DmHello) == 120 && sizeof(DmFrame) == 16, "records have no padding");

#endif
