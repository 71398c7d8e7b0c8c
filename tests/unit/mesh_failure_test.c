/* Meshes that fail, and callers that must not make them. Invariants are those of wire.h. */
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>

#include "mesh_fixture.h"
#include "motion/socket.h"

static const DmChannelShape redistribute = {all_segments, all_segments};
static const DmChannelShape gather_one = {only_segment_0, only_coordinator};

/* Returns once every link between segments is up. */
static void open_and_link_all(Query *query)
{
    for (uint32_t self = 0; self < NODE_COUNT; self++)
        open_node(query, self);
    for (uint32_t from = SEGMENT_0; from < NODE_COUNT; from++) {
        for (uint32_t to = SEGMENT_0; to < NODE_COUNT; to++) {
            send_labelled(&query->nodes[from], 0, to, 0, 8);
            CHECK(await_message(&query->nodes[to], 0, from));
        }
    }
}

/* Invariants 5 and 7. */
static void test_lost_node(uint32_t lost, const char *name)
{
    Query query = plan_query(&redistribute, 1);
    open_and_link_all(&query);
    if (lost == COORDINATOR)
        leave_and_close(&query.nodes[lost]);
    else
        close_node(&query.nodes[lost]);
    for (uint32_t self = 0; self < NODE_COUNT; self++) {
        Node *node = &query.nodes[self];
        if (self == lost)
            continue;
        /* A segment may hear first from the coordinator, which calls the query off. */
        await_failure(node, DM_PEER_LOST, self == COORDINATOR || lost == COORDINATOR ? name : "");
        CHECK(self == COORDINATOR || !dm_mesh_is_drained(node->mesh, 0, DM_ANY_NODE));
        dm_mesh_leave(node->mesh);
        CHECK(!dm_mesh_has_left(node->mesh));
    }
    for (uint32_t self = 0; self < NODE_COUNT; self++) {
        if (self != lost)
            close_node(&query.nodes[self]);
    }
}

/* Invariant 6: only the coordinator can tell those who are yet to link with this segment. */
static void test_segment_lost_while_leaving(void)
{
    DmChannelShape channels[] = {redistribute, gather_one};
    Query query = plan_query(channels, DM_LENGTH(channels));
    Node *coordinator = open_node(&query, COORDINATOR);
    Node *segment = open_node(&query, SEGMENT_0);
    dm_mesh_finish(segment->mesh, 0);
    dm_mesh_finish(segment->mesh, 1);
    dm_mesh_leave(segment->mesh);
    CHECK(!await_message(coordinator, 1, SEGMENT_0));
    close_node(segment);
    await_failure(coordinator, DM_PEER_LOST, "segment 0");
    close_node(coordinator);
}

/* The test holds the port itself, without listening on it. */
static void test_coordinator_is_not_there(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t bytes = sizeof address;
    int holder = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(holder >= 0 && bind(holder, (struct sockaddr *) &address, bytes) == 0);
    CHECK(getsockname(holder, (struct sockaddr *) &address, &bytes) == 0);
    Query query = plan_query(&gather_one, 1);
    query.config.coordinator_port = ntohs(address.sin_port);
    Node *segment = open_node(&query, SEGMENT_0);
    await_failure(segment, DM_PEER_LOST, "the coordinator");
    close_node(segment);
    close(holder);
}

static void open_on_a_name(void *argument)
{
    Query query = plan_query(&gather_one, 1);
    query.config.listen_address = "not numeric";
    open_node(&query, COORDINATOR);
}

static void send_too_much(void *argument)
{
    static const char data[100000];
    dm_mesh_send(argument, 0, COORDINATOR, data, sizeof data);
}

static void test_memory_limit(void)
{
    Query query = plan_query(&gather_one, 1);
    Node *coordinator = open_node(&query, COORDINATOR);
    Node *segment = open_node(&query, SEGMENT_0);
    segment->budget.limit_bytes = 50000;
    CHECK(raises(send_too_much, segment->mesh, DM_OUT_OF_MEMORY));
    dm_mesh_finish(segment->mesh, 0);
    CHECK(!await_message(coordinator, 0, SEGMENT_0));
    end_query(&query);

    query.memory_limit_bytes = 50000;
    open_node(&query, COORDINATOR);
    query.memory_limit_bytes = UINT64_MAX;
    send_too_much(open_node(&query, SEGMENT_0)->mesh);
    await_failure(coordinator, DM_OUT_OF_MEMORY, "memory");
    close_node(coordinator);
    close_node(segment);
}

static void test_leaving_unfinished(void)
{
    DmChannelShape channel = {only_coordinator, only_segment_0};
    Query query = plan_query(&channel, 1);
    Node *coordinator = open_node(&query, COORDINATOR);
    dm_mesh_leave(coordinator->mesh);
    await_failure(coordinator, DM_INTERNAL_ERROR, "unfinished");
    close_node(coordinator);
}

/* A blocking connection to the query's coordinator, on which `data` has been sent. */
static int call_coordinator(const Query *query, const void *data, size_t bytes)
{
    int descriptor =
        dm_socket_connect(&(DmAddress){.port = query->config.coordinator_port, .host = "127.0.0.1"},
                          &query->config.network);
    CHECK(descriptor >= 0 && fcntl(descriptor, F_SETFL, 0) == 0);
    CHECK(send(descriptor, data, bytes, MSG_NOSIGNAL) == (ssize_t) bytes);
    return descriptor;
}

static DmHello make_hello(const Query *query)
{
    DmHello hello = {.version = DM_WIRE_VERSION, .caller.node = SEGMENT_0};
    memcpy(hello.magic, DM_WIRE_MAGIC, sizeof hello.magic);
    memcpy(hello.token, query->config.token, sizeof hello.token);
    return hello;
}

/* Invariant 1. */
static void test_strangers_disturb_nothing(void)
{
    Query query = plan_query(&gather_one, 1);
    Node *coordinator = open_node(&query, COORDINATOR);
    DmHello hellos[5];
    for (size_t i = 0; i < DM_LENGTH(hellos); i++)
        hellos[i] = make_hello(&query);
    hellos[0].token[DM_MESH_TOKEN_BYTES - 1] ^= 1;
    hellos[1].caller.node = SEGMENT_1; /* which takes no part */
    hellos[2].caller.node = UINT32_MAX;
    hellos[3].callee = SEGMENT_1;
    memset(&hellos[4], 'x', sizeof hellos[4]);
    for (size_t i = 0; i < DM_LENGTH(hellos); i++) {
        char reply;
        int descriptor = call_coordinator(&query, &hellos[i], sizeof hellos[i]);
        CHECK(read(descriptor, &reply, 1) <= 0);
        close(descriptor);
    }
    int silent[40];
    for (size_t i = 0; i < DM_LENGTH(silent); i++)
        silent[i] = call_coordinator(&query, hellos, i);
    close(call_coordinator(&query, hellos, 9));

    Node *segment = open_node(&query, SEGMENT_0);
    send_labelled(segment, 0, COORDINATOR, 1, 100);
    dm_mesh_finish(segment->mesh, 0);
    check_and_release(coordinator, await_message(coordinator, 0, SEGMENT_0), 1, 100);
    end_query(&query);
    for (size_t i = 0; i < DM_LENGTH(silent); i++)
        close(silent[i]);
}

/* Plays segment 0 by hand, a byte at a time, and expects the coordinator to refuse it. */
static void check_refused(uint32_t version, const DmFrame *frames, size_t frame_count)
{
    Query query = plan_query(&gather_one, 1);
    Node *coordinator = open_node(&query, COORDINATOR);
    DmHello hello = make_hello(&query);
    hello.version = version;
    int descriptor = call_coordinator(&query, &hello, sizeof hello);
    for (size_t at = 0; at < frame_count * sizeof *frames; at++)
        CHECK(send(descriptor, (const char *) frames + at, 1, MSG_NOSIGNAL) == 1);
    await_failure(coordinator, DM_PROTOCOL_VIOLATION, frame_count ? "segment 0" : "version");
    close_node(coordinator);
    close(descriptor);
}

static void test_peer_that_breaks_the_protocol(void)
{
    static const DmFrame singles[] = {
        {.type = 0},
        {.type = 99},
        {.type = DM_FRAME_DATA, .channel = 1},
        {.type = DM_FRAME_DATA, .payload_bytes = 2, .amount = 1},
        {.type = DM_FRAME_DATA, .payload_bytes = DM_FRAME_PAYLOAD_BYTES + 1, .amount = 1 << 20},
        {.type = DM_FRAME_DATA, .amount = UINT32_MAX},
        {.type = DM_FRAME_END, .payload_bytes = 1},
        {.type = DM_FRAME_CREDIT},
        {.type = DM_FRAME_STOP},
        {.type = DM_FRAME_ADDRESS, .payload_bytes = sizeof(DmAddress)},
        {.type = DM_FRAME_LEAVE},
        {.type = DM_FRAME_FAREWELL},
    };
    static const DmFrame pairs[][2] = {
        {{.type = DM_FRAME_END}, {.type = DM_FRAME_DATA}},
        {{.type = DM_FRAME_END}, {.type = DM_FRAME_END}},
        {{.type = DM_FRAME_DATA, .amount = 5}, {.type = DM_FRAME_END}},
        {{.type = DM_FRAME_DATA, .amount = 5}, {.type = DM_FRAME_DATA, .amount = 6}},
    };
    check_refused(DM_WIRE_VERSION + 1, NULL, 0);
    for (size_t i = 0; i < DM_LENGTH(singles); i++)
        check_refused(DM_WIRE_VERSION, &singles[i], 1);
    for (size_t i = 0; i < DM_LENGTH(pairs); i++)
        check_refused(DM_WIRE_VERSION, pairs[i], 2);
    DmFrame past_window[257]; /* invariant 3 */
    for (size_t i = 0; i < DM_LENGTH(past_window); i++)
        past_window[i] = (DmFrame){.type = DM_FRAME_DATA};
    check_refused(DM_WIRE_VERSION, past_window, DM_LENGTH(past_window));
}

static void test_wrong_token_under_tls(void)
{
    Query query = plan_query(&gather_one, 1);
    Node *coordinator = open_node(&query, COORDINATOR);
    DmHello plain = make_hello(&query);
    int descriptor = call_coordinator(&query, &plain, sizeof plain);
    for (char alert; read(descriptor, &alert, 1) > 0;)
        continue;
    close(descriptor);

    query.config.token[0] ^= 1;
    Node *segment = open_node(&query, SEGMENT_0);
    await_failure(segment, DM_PEER_LOST, "the coordinator");
    close_node(segment);

    query.config.token[0] ^= 1;
    dm_mesh_finish(open_node(&query, SEGMENT_0)->mesh, 0);
    CHECK(!await_message(coordinator, 0, SEGMENT_0));
    end_query(&query);
}

/* Stands between segment 0 and the coordinator until one hangs up, and damages the byte at
 * `damaged_offset` of what the segment sends. Returns how much of that it has put in `seen`. */
static size_t relay(Query *query, int listener, size_t damaged_offset, char *seen, size_t room)
{
    CHECK(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, -1) == 1);
    struct pollfd ends[] = {{.fd = accept(listener, NULL, NULL), .events = POLLIN},
                            {.fd = call_coordinator(query, "", 0), .events = POLLIN}};
    size_t seen_bytes = 0;
    for (ssize_t got = 1; got > 0;) {
        char reply[1000];
        CHECK(poll(ends, 2, -1) > 0 && seen_bytes < room);
        int from = ends[0].revents ? 0 : 1;
        char *data = from == 0 ? seen + seen_bytes : reply;
        got = read(ends[from].fd, data, DM_MIN(sizeof reply, room - seen_bytes));
        if (got > 0 && from == 0) {
            if (damaged_offset - seen_bytes < (size_t) got)
                seen[damaged_offset] ^= 1;
            seen_bytes += (size_t) got;
        }
        got = got > 0 ? send(ends[1 - from].fd, data, (size_t) got, MSG_NOSIGNAL) : got;
    }
    close(ends[0].fd);
    close(ends[1].fd);
    return seen_bytes;
}

static void test_tls_hides_rows_and_notices_damage(void)
{
    static const char secret[] = "a secret row";
    static char seen[100000];
    Query query = plan_query(&gather_one, 1);
    Node *coordinator = open_node(&query, COORDINATOR);
    DmAddress address = {.host = "127.0.0.1"};
    int listener = dm_socket_listen(&address, &network);
    query.config.coordinator_port = address.port;
    Node *segment = open_node(&query, SEGMENT_0);
    query.config.coordinator_port = dm_mesh_port(coordinator->mesh);
    dm_mesh_send(segment->mesh, 0, COORDINATOR, secret, sizeof secret);
    send_labelled(segment, 0, COORDINATOR, 1, 50000);
    dm_mesh_finish(segment->mesh, 0);

    size_t bytes = relay(&query, listener, 40000, seen, sizeof seen);
    CHECK(bytes > 40000 && !memmem(seen, bytes, secret, strlen(secret)) &&
          !memmem(seen, bytes, query.config.token, DM_MESH_TOKEN_BYTES));
    await_failure(coordinator, DM_PEER_LOST, "segment 0");
    CHECK(!dm_mesh_is_drained(coordinator->mesh, 0, SEGMENT_0));
    close_node(coordinator);
    close_node(segment);
    close(listener);
}

int main(void)
{
    int descriptor_count = count_descriptors();
    test_lost_node(SEGMENT_1, "segment 1");
    test_lost_node(COORDINATOR, "the coordinator");
    test_segment_lost_while_leaving();
    test_coordinator_is_not_there();
    CHECK(raises(open_on_a_name, NULL, DM_IO_ERROR));
    test_memory_limit();
    test_leaving_unfinished();
    test_strangers_disturb_nothing();
    test_peer_that_breaks_the_protocol();
    network.encrypts = true;
    test_lost_node(SEGMENT_1, "segment 1");
    test_lost_node(COORDINATOR, "the coordinator");
    test_segment_lost_while_leaving();
    test_coordinator_is_not_there();
    test_wrong_token_under_tls();
    test_tls_hides_rows_and_notices_damage();
    CHECK(count_descriptors() == descriptor_count);
    return 0;
}
