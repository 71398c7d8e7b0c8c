/* The interconnect's frames. An input is a query's shape, and then the schedule of its nodes' calls
 * and frames, some of which it may damage. Invariants are those of motion/wire.h.
 *
 * Undisturbed, every schedule must deliver all and end. A lost link must never pass for a short
 * stream. After a damaged frame only the errors and the memory are judged. */
#include "fuzz.h"
#include "motion/exchange.h"

enum { MOST_NODES = 4, MOST_CHANNELS = 3, MOST_QUEUED_FRAMES = 8, MOST_SENT_BYTES = 6 << 20 };

typedef enum {
    SEND,
    FINISH,
    STOP,
    RECEIVE,
    RELEASE,
    LEAVE,
    CLOSE,
    WRITE,
    READ,
    FLOW,
    CUT,
    DAMAGE,
    STEP_COUNT
} Step;

/* One direction of a link. */
typedef struct {
    DmOutgoingFrame frames[MOST_QUEUED_FRAMES];
    uint32_t count;
    bool has_begun; /* the first frame */
    char *room;     /* for its payload */
    bool is_cut;
} Pipe;

typedef struct {
    DmExchange exchange;
    bool has_finished[MOST_CHANNELS];
    bool has_stopped[MOST_CHANNELS];
    uint64_t sent[MOST_CHANNELS][MOST_NODES];
    uint64_t received[MOST_CHANNELS][MOST_NODES];
    Pipe pipes[MOST_NODES];
} Node;

typedef struct {
    Node nodes[MOST_NODES];
    bool senders[MOST_CHANNELS][MOST_NODES];
    bool receivers[MOST_CHANNELS][MOST_NODES];
    uint32_t node_count;
    uint32_t channel_count;
    size_t sent_bytes;
    bool is_cut;
    bool is_damaged;
} Query;

static Query query;

void make_seeds(uint64_t *seed)
{
    static const uint8_t steps[] = {SEND,  SEND, SEND, RECEIVE, RECEIVE, RELEASE, WRITE, WRITE,
                                    WRITE, READ, READ, READ,    FLOW,    FLOW,    FLOW};
    for (int number = 0; number < 40; number++) {
        uint8_t input[2 + MOST_CHANNELS + 4 * 60];
        for (size_t at = 0; at < sizeof input; at++)
            input[at] = (uint8_t) next_random(seed);
        for (size_t at = 2 + MOST_CHANNELS; at < sizeof input; at += 4)
            input[at] = input[at] % 8 ? steps[input[at] % sizeof steps] : input[at] / 8 % CUT;
        keep_seed(input, sizeof input);
    }
}

static void open_query(Bytes *input)
{
    DmChannelShape shapes[MOST_CHANNELS];
    query = (Query){.node_count = 2 + take_choice(input, MOST_NODES - 1)};
    query.channel_count = 1 + take_choice(input, MOST_CHANNELS);
    for (uint32_t channel = 0; channel < MOST_CHANNELS; channel++) {
        uint32_t bits = take_choice(input, 256);
        for (uint32_t node = 0; node < MOST_NODES; node++) {
            query.senders[channel][node] = bits >> node & 1;
            query.receivers[channel][node] = bits >> (MOST_NODES + node) & 1;
        }
        shapes[channel] = (DmChannelShape){query.senders[channel], query.receivers[channel]};
    }
    for (uint32_t self = 0; self < query.node_count; self++) {
        DmExchange *exchange = &query.nodes[self].exchange;
        DmMeshConfig config = {.node_count = query.node_count,
                               .channel_count = query.channel_count,
                               .channels = shapes,
                               .self = self,
                               .budget = fuzz_arena.budget};
        dm_exchange_init(exchange, &config, &fuzz_arena);
        exchange->peers[DM_COORDINATOR_NODE].address_known = true;
    }
}

static void drop_first_frame(Pipe *pipe)
{
    dm_parcel_unref(pipe->frames->parcel);
    memmove(pipe->frames, pipe->frames + 1, --pipe->count * sizeof *pipe->frames);
    pipe->has_begun = false;
}

static void close_query(void)
{
    for (Node *node = query.nodes; node < query.nodes + query.node_count; node++) {
        for (Pipe *pipe = node->pipes; pipe < node->pipes + MOST_NODES; pipe++) {
            while (pipe->count > 0)
                drop_first_frame(pipe);
        }
        dm_exchange_free_parcels(&node->exchange);
    }
}

/* A link is up once the higher node knows where to call. Its hello names its own address. */
static bool is_up(uint32_t from, uint32_t to)
{
    uint32_t lower = DM_MIN(from, to);
    uint32_t higher = DM_MAX(from, to);
    DmPeer *callee = &query.nodes[higher].exchange.peers[lower];
    DmPeer *caller = &query.nodes[lower].exchange.peers[higher];
    if (!callee->linked || !callee->address_known || query.nodes[from].pipes[to].is_cut)
        return false;
    caller->address = (DmAddress){.node = higher};
    return caller->address_known = true;
}

static void cut(uint32_t from, uint32_t to)
{
    if (!is_up(from, to))
        return;
    query.nodes[from].pipes[to].is_cut = query.nodes[to].pipes[from].is_cut = true;
    dm_exchange_hang_up(&query.nodes[from].exchange, to, 0);
    dm_exchange_hang_up(&query.nodes[to].exchange, from, 0);
}

static bool write_frame(uint32_t from, uint32_t to)
{
    Pipe *pipe = &query.nodes[from].pipes[to];
    if (!is_up(from, to) || pipe->count == MOST_QUEUED_FRAMES ||
        !dm_exchange_next_frame(&query.nodes[from].exchange, to, &pipe->frames[pipe->count]))
        return false;
    pipe->count++;
    return true;
}

/* Takes a frame's header, or else its payload. */
static bool read_frame(uint32_t from, uint32_t to)
{
    Pipe *pipe = &query.nodes[from].pipes[to];
    DmExchange *exchange = &query.nodes[to].exchange;
    const DmOutgoingFrame *out = pipe->frames;
    if (pipe->count == 0 || pipe->is_cut || exchange->failed)
        return false;
    if (!pipe->has_begun) {
        pipe->room = dm_exchange_begin_frame(exchange, from, &out->frame);
        return pipe->has_begun = true;
    }
    if (pipe->room && out->payload)
        memcpy(pipe->room, out->payload, out->frame.payload_bytes);
    else if (pipe->room)
        memset(pipe->room, 0, out->frame.payload_bytes);
    if (pipe->room && !out->payload && out->frame.type == DM_FRAME_ADDRESS)
        ((DmAddress *) pipe->room)->node = out->frame.amount;
    dm_exchange_end_frame(exchange, from, &out->frame);
    drop_first_frame(pipe);
    return true;
}

static bool flow(uint32_t from, uint32_t to)
{
    bool has_moved = false;
    while (read_frame(from, to) || write_frame(from, to))
        has_moved = true;
    return has_moved;
}

/* Overwrites one field of the newest frame, or of a blank one if none is on its way. */
static void damage(uint32_t from, uint32_t to, uint32_t field, Bytes *input)
{
    Pipe *pipe = &query.nodes[from].pipes[to];
    uint32_t value = 0;
    for (int byte = 0; byte < 4; byte++)
        value |= take_choice(input, 256) << 8 * byte;
    if (!is_up(from, to))
        return;
    if (pipe->count == pipe->has_begun)
        pipe->frames[pipe->count++] = (DmOutgoingFrame){.frame.type = DM_FRAME_DATA};
    DmOutgoingFrame *out = &pipe->frames[pipe->count - 1];
    memcpy((char *) &out->frame + field % 4 * sizeof value, &value, sizeof value);
    out->payload = NULL;
    query.is_damaged = true;
}

/* A message starts and ends with its number, if it has the room. */
static void send(uint32_t from, uint32_t channel, uint32_t to, uint32_t choice)
{
    static const uint32_t sizes[] = {
        0, 16, 16, 100, 5000, 70000, DM_FRAME_PAYLOAD_BYTES + 16, DM_WINDOW_BYTES};
    Node *node = &query.nodes[from];
    size_t bytes = sizes[choice % DM_LENGTH(sizes)];
    if (!query.senders[channel][from] || !query.receivers[channel][to] ||
        node->has_finished[channel])
        return;
    for (int left = choice >= 248 ? 130 : 1; left > 0 && query.sent_bytes < MOST_SENT_BYTES;
         left--) {
        DmError error;
        uint64_t number = node->sent[channel][to];
        DmParcel *parcel = dm_parcel_create(fuzz_arena.budget, bytes, &error);
        if (!parcel)
            return;
        for (size_t at = 0; at < bytes; at += bytes - sizeof number)
            memcpy(dm_parcel_data(parcel) + at, &number, sizeof number);
        query.sent_bytes += dm_message_cost(bytes);
        node->sent[channel][to]++;
        dm_exchange_send(&node->exchange, channel, to, parcel);
    }
}

static bool receive(Node *node, uint32_t channel, uint32_t sender)
{
    const DmParcel *parcel = dm_exchange_receive(&node->exchange, channel, sender);
    if (!parcel)
        return false;
    uint64_t number = node->received[channel][parcel->sender]++;
    const DmMessage *message = &parcel->message;
    for (size_t at = 0; !query.is_damaged && at < message->bytes;
         at += message->bytes - sizeof number)
        CHECK(memcmp(message->data + at, &number, sizeof number) == 0);
    return true;
}

static bool release(Node *node)
{
    DmParcel *oldest = node->exchange.lent.first;
    if (oldest)
        dm_exchange_release(&node->exchange, oldest);
    return oldest != NULL;
}

static void finish(Node *node, uint32_t channel)
{
    if (!node->has_finished[channel])
        dm_exchange_finish(&node->exchange, channel);
    node->has_finished[channel] = true;
}

static void leave(Node *node)
{
    for (uint32_t channel = 0; channel < query.channel_count; channel++) {
        finish(node, channel);
        node->has_stopped[channel] = true;
    }
    if (!node->exchange.leaving)
        dm_exchange_leave(&node->exchange);
}

static void take_step(Bytes *input)
{
    Step step = take_choice(input, STEP_COUNT);
    uint32_t pair = take_choice(input, 256);
    uint32_t self = pair % query.node_count;
    uint32_t other = pair / 16 % query.node_count;
    uint32_t channel = take_choice(input, query.channel_count);
    uint32_t detail = take_choice(input, 256);
    Node *node = &query.nodes[self];
    switch (step) {
    case SEND:
        send(self, channel, other, detail);
        break;
    case FINISH:
        finish(node, channel);
        break;
    case STOP:
        node->has_stopped[channel] = true;
        dm_exchange_stop(&node->exchange, channel);
        break;
    case RECEIVE:
        receive(node, channel, detail % 2 ? other : DM_ANY_NODE);
        break;
    case RELEASE:
        release(node);
        break;
    case LEAVE:
        leave(node);
        break;
    case CLOSE:
        if (self != DM_COORDINATOR_NODE && node->exchange.left)
            cut(self, other);
        break;
    case WRITE:
        write_frame(self, other);
        break;
    case READ:
        read_frame(self, other);
        break;
    case FLOW:
        flow(self, other);
        break;
    case CUT:
        query.is_cut = true;
        cut(self, other);
        break;
    default:
        damage(self, other, detail, input);
    }
}

static void run_until_quiet(void)
{
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (uint32_t self = 0; self < query.node_count; self++) {
            Node *node = &query.nodes[self];
            for (uint32_t other = 0; other < query.node_count; other++)
                has_moved |= flow(self, other);
            for (uint32_t channel = 0; channel < query.channel_count; channel++) {
                while (release(node) || receive(node, channel, DM_ANY_NODE))
                    has_moved = true;
            }
        }
    }
}

/* Invariants 4 and 5. */
static void check_streams(uint32_t self)
{
    const Node *node = &query.nodes[self];
    for (uint32_t channel = 0; channel < query.channel_count; channel++) {
        bool is_drained = node->exchange.channels[channel].pending_count == 0;
        CHECK(is_drained || query.is_cut);
        if (!is_drained || node->has_stopped[channel])
            continue;
        for (uint32_t sender = 0; sender < query.node_count; sender++)
            CHECK(node->received[channel][sender] == query.nodes[sender].sent[channel][self]);
    }
}

/* Invariants 6 and 7. */
static void check_ending(const DmExchange *exchange)
{
    if (!query.is_cut && !query.is_damaged)
        CHECK(exchange->left && !exchange->failed);
    else if (exchange->failed && !query.is_damaged)
        CHECK(strcmp(exchange->error.sqlstate, DM_PEER_LOST) == 0);
    else if (exchange->failed)
        CHECK(
            strstr(DM_PEER_LOST DM_PROTOCOL_VIOLATION DM_OUT_OF_MEMORY, exchange->error.sqlstate));
}

void fuzz(Bytes input)
{
    open_query(&input);
    while (input.bytes > 0)
        take_step(&input);
    for (uint32_t at = 0; at < query.node_count * query.channel_count; at++)
        finish(&query.nodes[at % query.node_count], at / query.node_count);
    run_until_quiet();
    for (uint32_t self = 0; self < query.node_count && !query.is_damaged; self++)
        check_streams(self);
    for (uint32_t self = 0; self < query.node_count; self++)
        leave(&query.nodes[self]);
    run_until_quiet();
    for (uint32_t self = 0; self < query.node_count; self++)
        check_ending(&query.nodes[self].exchange);
    close_query();
}
