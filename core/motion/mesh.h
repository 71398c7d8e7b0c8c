/* mesh.h: one query's interconnect, as one node sees it.
 *
 * Nodes are numbered with the coordinator first: it is node 0, and segment s is node s + 1.
 * A channel is one Motion. It has a stream from each of its senders to each of its receivers,
 * which keeps its order and has credits of its own, so that no stream holds up another.
 *
 * The coordinator opens its mesh first, and sends its port and the token along with the plan.
 * Segments call it, learn each other's addresses from it, and link up where a channel needs it.
 * A caller without the token is dropped, and disturbs nothing. A segment that listens on a loopback
 * address shares the coordinator's host, so other hosts call it at the coordinator's address.
 *
 * Ownership: messages are copied in. A received one is the caller's until it is released.
 * Threads:   the mesh has one thread of its own, which does all I/O. No call but dm_mesh_close
 *            waits for it. Any thread may call, except as noted.
 * Failure:   a broken link fails the mesh. Calls then do nothing, and dm_mesh_failed says why:
 *            DM_PEER_LOST if the peer hung up, and DM_CONNECTION_FAILURE if the network failed. */
#ifndef DM_MESH_H
#define DM_MESH_H

#include "base/error.h"
#include "base/memory.h"

#define DM_MESH_TOKEN_BYTES 32
#define DM_ANY_NODE UINT32_MAX

/* Each has a flag per node. A node may be both a sender and a receiver. */
typedef struct {
    const bool *senders;
    const bool *receivers;
} DmChannelShape;

/* How a node's links are made. All zeros suit a query whose nodes share one host. */
typedef struct {
    bool encrypts;           /* the same on each node */
    bool listens_everywhere; /* since the others reach this node by several addresses */
    uint16_t first_port;     /* 0 leaves the port to the system */
    uint16_t last_port;
    uint32_t patience_ms; /* with a host that has gone silent, or 0 for half a minute */
} DmNetwork;

/* All but the last group are the same on each node. The mesh copies what it needs. */
typedef struct {
    uint32_t node_count;
    uint32_t channel_count;
    const DmChannelShape *channels; /* a segment that is in none takes no part */
    uint8_t token[DM_MESH_TOKEN_BYTES];

    uint32_t self;
    const char *listen_address;      /* numeric; where the other nodes can reach this one */
    const char *coordinator_address; /* on segments, as is the port */
    uint16_t coordinator_port;
    DmNetwork network;
    DmBudget *budget; /* charged for queued messages */
    /* Called from any thread, with no lock held, when an answer below may have changed.
     * Functions that only answer a question never call it. */
    void (*changed)(void *context);
    void *context;
} DmMeshConfig;

typedef struct {
    const char *data; /* aligned to 8 bytes */
    size_t bytes;
} DmMessage;

typedef struct DmMesh DmMesh;

/* Returns at once; messages queue until the links are up. Raises if it cannot listen. */
DmMesh *dm_mesh_open(const DmMeshConfig *config);
uint16_t dm_mesh_port(const DmMesh *mesh);
bool dm_mesh_failed(DmMesh *mesh, DmError *error);

/* Queues a message, whatever the credits; it is dropped if `receiver` has stopped the channel.
 * A sender bounds the queue by pausing while dm_mesh_is_congested. May raise DM_OUT_OF_MEMORY. */
void dm_mesh_send(DmMesh *mesh, uint32_t channel, uint32_t receiver, const void *data,
                  size_t bytes);
bool dm_mesh_is_congested(DmMesh *mesh, uint32_t channel);

/* Whether every receiver has stopped the channel, so that producing more is pointless. */
bool dm_mesh_is_unwanted(DmMesh *mesh, uint32_t channel);

/* Ends this node's streams, after what is queued. */
void dm_mesh_finish(DmMesh *mesh, uint32_t channel);

/* For these three, `sender` may be DM_ANY_NODE. The first returns NULL if nothing is waiting. */
DmMessage *dm_mesh_receive(DmMesh *mesh, uint32_t channel, uint32_t sender);
bool dm_mesh_has_message(DmMesh *mesh, uint32_t channel, uint32_t sender);
/* Whether all has been received: the streams have ended and are empty, or were stopped. */
bool dm_mesh_is_drained(DmMesh *mesh, uint32_t channel, uint32_t sender);

uint32_t dm_message_sender(const DmMessage *message);

/* Frees a message and gives its credit back. A stream stalls while its unreleased messages fill
 * the window, which one large message can do: release one before waiting for the next. */
void dm_mesh_release(DmMesh *mesh, DmMessage *message);

/* Tells the senders that this node wants no more, and drops what is waiting. Idempotent. */
void dm_mesh_stop(DmMesh *mesh, uint32_t channel);

/* Starts an orderly end, once this node has finished or stopped all its channels. When
 * dm_mesh_has_left, all that it sent has arrived, and closing fails no peer. Leaving does not
 * wait for the peers' own work, except that they must open their meshes and take what is still
 * queued for them. The coordinator is the exception: its closing fails each segment that has not
 * left, so it closes a successful query only after the segments have replied. */
void dm_mesh_leave(DmMesh *mesh);
bool dm_mesh_has_left(DmMesh *mesh);

/* Joins the thread, closes the sockets and frees everything, unreleased messages too. If the node
 * has not left, its peers fail with DM_PEER_LOST. No other call may be running. */
void dm_mesh_close(DmMesh *mesh);

#endif
