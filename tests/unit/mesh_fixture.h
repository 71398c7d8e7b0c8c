/* mesh_fixture.h: the meshes of one query, all in this process, on the loopback address.
 *
 * Waiting sleeps until `changed` is called, and asks its question under the lock that `changed`
 * takes, as a scheduler does. So a missed call, or one at a wrong moment, hangs the test. */
#ifndef MESH_FIXTURE_H
#define MESH_FIXTURE_H

#include <pthread.h>

#include "check.h"
#include "motion/mesh.h"

enum { COORDINATOR, SEGMENT_0, SEGMENT_1, SEGMENT_2, NODE_COUNT };

static const bool only_coordinator[NODE_COUNT] = {[COORDINATOR] = true};
static const bool only_segment_0[NODE_COUNT] = {[SEGMENT_0] = true};
static const bool only_segment_1[NODE_COUNT] = {[SEGMENT_1] = true};
static const bool all_segments[NODE_COUNT] = {false, true, true, true};

/* Of the queries planned from now on. */
static DmNetwork network;

typedef struct {
    DmMesh *mesh;
    DmBudget budget;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} Node;

typedef struct {
    DmMeshConfig config;
    uint64_t memory_limit_bytes; /* of the nodes opened from now on */
    Node nodes[NODE_COUNT];
} Query;

#define WAIT_UNTIL(node, condition)                                                                \
    do {                                                                                           \
        pthread_mutex_lock(&(node)->lock);                                                         \
        while (!(condition))                                                                       \
            pthread_cond_wait(&(node)->changed, &(node)->lock);                                    \
        pthread_mutex_unlock(&(node)->lock);                                                       \
    } while (0)

static inline void announce(void *context)
{
    Node *node = context;
    pthread_mutex_lock(&node->lock);
    pthread_cond_broadcast(&node->changed);
    pthread_mutex_unlock(&node->lock);
}

static inline Query plan_query(const DmChannelShape *channels, uint32_t channel_count)
{
    return (Query){.config = {.node_count = NODE_COUNT,
                              .channel_count = channel_count,
                              .channels = channels,
                              .token = "the token of the test's query",
                              .listen_address = "127.0.0.1",
                              .coordinator_address = "127.0.0.1",
                              .network = network,
                              .changed = announce},
                   .memory_limit_bytes = UINT64_MAX};
}

static inline Node *open_node(Query *query, uint32_t self)
{
    Node *node = &query->nodes[self];
    *node = (Node){.budget.limit_bytes = query->memory_limit_bytes,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .changed = PTHREAD_COND_INITIALIZER};
    DmMeshConfig config = query->config;
    config.self = self;
    config.budget = &node->budget;
    config.context = node;
    node->mesh = dm_mesh_open(&config);
    if (self == COORDINATOR)
        query->config.coordinator_port = dm_mesh_port(node->mesh);
    return node;
}

static inline void close_node(Node *node)
{
    dm_mesh_close(node->mesh);
    node->mesh = NULL;
    CHECK(node->budget.used_bytes == 0);
}

static inline void await_leaving(Node *node)
{
    DmError error;
    WAIT_UNTIL(node, dm_mesh_has_left(node->mesh) || dm_mesh_failed(node->mesh, &error));
    CHECK(!dm_mesh_failed(node->mesh, &error));
}

static inline void leave_and_close(Node *node)
{
    dm_mesh_leave(node->mesh);
    await_leaving(node);
    close_node(node);
}

/* Ends the nodes that are still open, the coordinator last. */
static inline void end_query(Query *query)
{
    for (int self = NODE_COUNT - 1; self >= 0; self--) {
        if (query->nodes[self].mesh)
            leave_and_close(&query->nodes[self]);
    }
}

static inline void await_failure(Node *node, const char *sqlstate, const char *words)
{
    DmError error;
    WAIT_UNTIL(node, dm_mesh_failed(node->mesh, &error));
    CHECK(strcmp(error.sqlstate, sqlstate) == 0 && strstr(error.message, words));
}

/* NULL at the end of the stream. */
static inline DmMessage *await_message(Node *node, uint32_t channel, uint32_t sender)
{
    DmError error;
    WAIT_UNTIL(node, dm_mesh_has_message(node->mesh, channel, sender) ||
                         dm_mesh_is_drained(node->mesh, channel, sender) ||
                         dm_mesh_failed(node->mesh, &error));
    CHECK(!dm_mesh_failed(node->mesh, &error));
    return dm_mesh_receive(node->mesh, channel, sender);
}

/* Sends a message that its `label` and size determine. */
static inline void send_labelled(Node *node, uint32_t channel, uint32_t receiver, uint64_t label,
                                 size_t bytes)
{
    uint64_t *words = malloc(bytes + 8);
    for (size_t i = 0; i <= bytes / 8; i++)
        words[i] = label + i * 1000;
    dm_mesh_send(node->mesh, channel, receiver, words, bytes);
    free(words);
}

static inline void check_and_release(Node *node, DmMessage *message, uint64_t label, size_t bytes)
{
    CHECK(message && message->bytes == bytes && (uintptr_t) message->data % 8 == 0);
    for (size_t i = 0; i < bytes / 8; i++)
        CHECK(((const uint64_t *) message->data)[i] == label + i * 1000);
    uint64_t last = label + bytes / 8 * 1000;
    CHECK(memcmp(message->data + bytes / 8 * 8, &last, bytes % 8) == 0);
    dm_mesh_release(node->mesh, message);
}

#endif
