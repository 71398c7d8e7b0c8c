/* Meshes that work: order, flow control, stopping and leaving. Invariants are those of wire.h. */
#include "mesh_fixture.h"
#include "motion/socket.h"

enum { REDISTRIBUTE, GATHER };
enum { PIECE_BYTES = 100000 };

static const DmChannelShape shuffle[] = {
    [REDISTRIBUTE] = {all_segments, all_segments}, [GATHER] = {all_segments, only_coordinator}};

typedef struct {
    Query *query;
    uint32_t self;
    uint32_t message_count;
} Work;

static size_t size_of_message(uint64_t label)
{
    static const size_t limits[] = {1, 100, 5000, 70000, 700000};
    uint64_t random = next_random(&label);
    return random % limits[(random >> 32) % DM_LENGTH(limits)];
}

static uint64_t label_of(uint32_t sender, uint32_t receiver, uint32_t number)
{
    return number * 100 + sender * 10 + receiver;
}

static void receive_what_waits(Node *node, uint32_t self, uint32_t *received)
{
    for (uint32_t sender = SEGMENT_0; sender < NODE_COUNT; sender++) {
        DmMessage *message;
        while ((message = dm_mesh_receive(node->mesh, REDISTRIBUTE, sender))) {
            uint64_t label = label_of(sender, self, received[sender]++);
            check_and_release(node, message, label, size_of_message(label));
        }
    }
}

/* Sends to every segment while receiving from all, reports to the coordinator, and closes. */
static void *run_segment(void *argument)
{
    const Work *work = argument;
    Node *node = open_node(work->query, work->self);
    DmMesh *mesh = node->mesh;
    uint32_t received[NODE_COUNT] = {0};
    for (uint32_t number = 0; number < work->message_count;) {
        WAIT_UNTIL(node, !dm_mesh_is_congested(mesh, REDISTRIBUTE) ||
                             dm_mesh_has_message(mesh, REDISTRIBUTE, DM_ANY_NODE));
        receive_what_waits(node, work->self, received);
        if (dm_mesh_is_congested(mesh, REDISTRIBUTE))
            continue;
        for (uint32_t receiver = SEGMENT_0; receiver < NODE_COUNT; receiver++) {
            uint64_t label = label_of(work->self, receiver, number);
            send_labelled(node, REDISTRIBUTE, receiver, label, size_of_message(label));
        }
        number++;
    }
    dm_mesh_finish(mesh, REDISTRIBUTE);
    while (!dm_mesh_is_drained(mesh, REDISTRIBUTE, DM_ANY_NODE)) {
        WAIT_UNTIL(node, dm_mesh_is_drained(mesh, REDISTRIBUTE, DM_ANY_NODE) ||
                             dm_mesh_has_message(mesh, REDISTRIBUTE, DM_ANY_NODE));
        receive_what_waits(node, work->self, received);
    }
    for (uint32_t sender = SEGMENT_0; sender < NODE_COUNT; sender++)
        CHECK(received[sender] == work->message_count);
    send_labelled(node, GATHER, COORDINATOR, 5, 50);
    dm_mesh_finish(mesh, GATHER);
    leave_and_close(node);
    return NULL;
}

static void run_shuffle(const char *address, uint32_t message_count)
{
    Query query = plan_query(shuffle, DM_LENGTH(shuffle));
    query.config.listen_address = query.config.coordinator_address = address;
    Node *coordinator = open_node(&query, COORDINATOR);
    pthread_t threads[NODE_COUNT];
    Work works[NODE_COUNT];
    for (uint32_t self = SEGMENT_0; self < NODE_COUNT; self++) {
        works[self] = (Work){&query, self, message_count};
        CHECK(pthread_create(&threads[self], NULL, run_segment, &works[self]) == 0);
    }
    for (uint32_t self = SEGMENT_0; self < NODE_COUNT; self++)
        check_and_release(coordinator, await_message(coordinator, GATHER, DM_ANY_NODE), 5, 50);
    CHECK(!await_message(coordinator, GATHER, DM_ANY_NODE));
    dm_mesh_leave(coordinator->mesh);
    for (uint32_t self = SEGMENT_0; self < NODE_COUNT; self++)
        pthread_join(threads[self], NULL);
    end_query(&query);
}

static void test_streams_keep_their_order(void)
{
    run_shuffle("127.0.0.1", 100);
    /* Short queries are all set-up and leaving, where the races are. */
    for (uint32_t round = 0; round < (network.encrypts ? 20 : 100); round++)
        run_shuffle("127.0.0.1", round % 3);
    int listener = dm_socket_listen(&(DmAddress){.host = "::1"}, &network);
    if (listener >= 0)
        run_shuffle("::1", 2);
    dm_socket_close(&listener);
}

/* Invariants 2, 3 and 8: a stream that nobody reads holds little, and holds up no other. */
static void test_backpressure(const bool *receivers, uint32_t receiver)
{
    DmChannelShape channels[] = {{only_segment_0, receivers}, {only_segment_0, receivers}};
    Query query = plan_query(channels, DM_LENGTH(channels));
    for (uint32_t self = 0; self < NODE_COUNT; self++)
        open_node(&query, self);
    Node *from = &query.nodes[SEGMENT_0];
    Node *to = &query.nodes[receiver];
    for (uint32_t number = 0; number < 100; number++)
        send_labelled(from, 0, receiver, number, PIECE_BYTES);
    dm_mesh_finish(from->mesh, 0);
    for (uint32_t number = 0; number < 50; number++) {
        send_labelled(from, 1, receiver, number, PIECE_BYTES);
        check_and_release(to, await_message(to, 1, SEGMENT_0), number, PIECE_BYTES);
    }
    dm_mesh_finish(from->mesh, 1);
    CHECK(dm_mesh_is_congested(from->mesh, 0) && !dm_mesh_is_congested(from->mesh, 1));

    DmMessage *held[100];
    uint32_t held_count = 0;
    while ((held[held_count] = dm_mesh_receive(to->mesh, 0, SEGMENT_0)))
        held_count++;
    CHECK(held_count == DM_WINDOW_BYTES / dm_message_cost(PIECE_BYTES) + 1);
    /* Invariant 4: one release is enough to go on. */
    check_and_release(to, held[0], 0, PIECE_BYTES);
    for (uint32_t number = held_count; number < 100; number++)
        check_and_release(to, await_message(to, 0, SEGMENT_0), number, PIECE_BYTES);
    CHECK(!await_message(to, 0, SEGMENT_0) && !dm_mesh_is_congested(from->mesh, 0));
    end_query(&query);
}

static void test_message_larger_than_the_window(void)
{
    DmChannelShape channel = {only_coordinator, only_segment_1};
    Query query = plan_query(&channel, 1);
    Node *from = open_node(&query, COORDINATOR);
    size_t sizes[] = {20000001, 0, DM_FRAME_PAYLOAD_BYTES, DM_FRAME_PAYLOAD_BYTES + 1};
    for (size_t i = 0; i < DM_LENGTH(sizes); i++)
        send_labelled(from, 0, SEGMENT_1, i, sizes[i]);
    dm_mesh_finish(from->mesh, 0);
    Node *to = open_node(&query, SEGMENT_1);
    for (size_t i = 0; i < DM_LENGTH(sizes); i++)
        check_and_release(to, await_message(to, 0, DM_ANY_NODE), i, sizes[i]);
    end_query(&query);
}

static void test_stop(void)
{
    DmChannelShape channel = {only_segment_0, all_segments};
    Query query = plan_query(&channel, 1);
    for (uint32_t self = 0; self < NODE_COUNT; self++)
        open_node(&query, self);
    Node *from = &query.nodes[SEGMENT_0];
    for (uint32_t receiver = SEGMENT_0; receiver < NODE_COUNT; receiver++) {
        Node *to = &query.nodes[receiver];
        send_labelled(from, 0, receiver, 0, 10);
        for (int i = 0; i < 2; i++)
            send_labelled(from, 0, receiver, 1, 5000000);
        CHECK(await_message(to, 0, SEGMENT_0)); /* never released */
        CHECK(!dm_mesh_is_unwanted(from->mesh, 0));
        dm_mesh_stop(to->mesh, 0);
        dm_mesh_stop(to->mesh, 0);
        CHECK(dm_mesh_is_drained(to->mesh, 0, DM_ANY_NODE));
        WAIT_UNTIL(from, !dm_mesh_is_congested(from->mesh, 0));
        send_labelled(from, 0, receiver, 2, 10);
        CHECK(!dm_mesh_receive(to->mesh, 0, DM_ANY_NODE));
    }
    WAIT_UNTIL(from, dm_mesh_is_unwanted(from->mesh, 0));
    end_query(&query);
}

/* Invariant 6: each node starts to leave before the next has opened, in either order. */
static void test_leaving_before_a_peer_opens(uint32_t early, uint32_t late)
{
    Query query = plan_query(shuffle, DM_LENGTH(shuffle));
    Node *coordinator = open_node(&query, COORDINATOR);
    dm_mesh_leave(coordinator->mesh);
    uint32_t order[] = {early, SEGMENT_1};
    for (size_t i = 0; i < DM_LENGTH(order); i++) {
        Node *node = open_node(&query, order[i]);
        send_labelled(node, REDISTRIBUTE, late, order[i], PIECE_BYTES);
        dm_mesh_finish(node->mesh, REDISTRIBUTE);
        WAIT_UNTIL(node, dm_mesh_is_unwanted(node->mesh, GATHER));
        dm_mesh_leave(node->mesh);
        CHECK(!dm_mesh_has_left(node->mesh));
    }
    Node *last = open_node(&query, late);
    await_leaving(coordinator);
    for (size_t i = 0; i < DM_LENGTH(order); i++)
        leave_and_close(&query.nodes[order[i]]);
    for (size_t i = 0; i < DM_LENGTH(order); i++) {
        check_and_release(last, await_message(last, REDISTRIBUTE, order[i]), order[i], PIECE_BYTES);
        CHECK(!await_message(last, REDISTRIBUTE, order[i]));
        send_labelled(last, REDISTRIBUTE, order[i], 0, PIECE_BYTES);
    }
    dm_mesh_finish(last->mesh, REDISTRIBUTE);
    end_query(&query);
}

static void test_links_are_made_only_where_needed(void)
{
    Query query = plan_query(&shuffle[GATHER], 1);
    int before = count_descriptors();
    Node *coordinator = open_node(&query, COORDINATOR);
    for (uint32_t self = SEGMENT_0; self < NODE_COUNT; self++) {
        Node *node = open_node(&query, self);
        CHECK(dm_mesh_port(node->mesh) == 0);
        dm_mesh_finish(node->mesh, 0);
    }
    CHECK(!await_message(coordinator, 0, DM_ANY_NODE));
    CHECK(count_descriptors() == before + NODE_COUNT + 3 * 2); /* doorbells, and both ends */
    end_query(&query);
}

static void open_coordinator(void *query)
{
    open_node(query, COORDINATOR);
}

/* A port is free again once its callers have come, though their links stay. */
static void test_range_of_ports(void)
{
    Query first = plan_query(&shuffle[GATHER], 1);
    DmAddress address = {.host = "127.0.0.1"};
    int probe = dm_socket_listen(&address, &network);
    dm_socket_close(&probe);
    first.config.network.first_port = first.config.network.last_port = address.port;
    Query second = first;
    Node *coordinator = open_node(&first, COORDINATOR);
    CHECK(dm_mesh_port(coordinator->mesh) == address.port);
    CHECK(raises(open_coordinator, &second, DM_INSUFFICIENT_RESOURCES));
    for (uint32_t self = SEGMENT_0; self < NODE_COUNT; self++)
        dm_mesh_finish(open_node(&first, self)->mesh, 0);
    CHECK(!await_message(coordinator, 0, DM_ANY_NODE));
    close_node(open_node(&second, COORDINATOR));
    end_query(&first);
}

static void test_all(void)
{
    test_streams_keep_their_order();
    test_backpressure(only_segment_0, SEGMENT_0);
    test_backpressure(only_segment_1, SEGMENT_1);
    test_backpressure(only_coordinator, COORDINATOR);
    test_message_larger_than_the_window();
    test_stop();
    test_leaving_before_a_peer_opens(SEGMENT_0, SEGMENT_2);
    test_leaving_before_a_peer_opens(SEGMENT_2, SEGMENT_0);
    test_links_are_made_only_where_needed();
    test_range_of_ports();
}

int main(void)
{
    int descriptor_count = count_descriptors();
    test_all();
    network.encrypts = true;
    test_all();
    CHECK(count_descriptors() == descriptor_count);
    return 0;
}
