/* A message is its kind and a guest's number, as 32 bits each. A question goes on with the room for
 * its answer and the key as a batch; an answer with batches of the table's values. */
#include "exec/hot_keys.h"

#include "exec/hot_build_keys.h"
#include "exec/join.h"
#include "exec/key_poll.h"
#include "exec/motion.h"
#include "exec/operators.h"
#include "exec/scheduler.h"
#include "plan/skew.h"
#include "vector/batch_wire.h"
#include "vector/placement.h"

#define MOST_GUESTS 256
#define GUEST_SLOTS (4 * MOST_GUESTS)
#define LEAST_ROOM_BYTES ((uint64_t) 1 << 20)
#define ROOMS_THAT_FIT_MEMORY 16

typedef enum { QUESTION, ANSWER, REFUSAL } MessageKind;
typedef enum { UNASKED, ASKED, SETTLED_HERE, REFUSED } GuestState;

/* A hot key, which this segment would like to join itself. */
typedef struct {
    uint64_t hash;
    uint32_t owner;
    char *key;     /* a row in the table's layout, of which only the keys are set */
    char *matches; /* a chain */
    _Atomic GuestState state;
} Guest;

struct DmHotKeys {
    DmOperator base; /* its consumer is the join */
    DmInbox inbox;
    DmJoinTable *table;
    DmType *wire_types; /* of the table's values */
    Guest guests[MOST_GUESTS];
    _Atomic(Guest *) slots[GUEST_SLOTS];
    atomic_uint guest_count; /* may pass the most */
    atomic_uint awaited_count;
    atomic_bool has_settled_guests;
    _Atomic int64_t room_bytes;
};

static uint32_t channel_of(const DmHotKeys *hot)
{
    return hot->base.node->hot_key_channel;
}

static DmMesh *mesh_of(const DmHotKeys *hot)
{
    return dm_query_mesh(hot->base.query);
}

/* The slot of the guest with this hash, or the free one that it would take. */
static _Atomic(Guest *) *find_slot(DmHotKeys *hot, uint64_t hash, Guest **guest)
{
    for (uint64_t slot = hash % GUEST_SLOTS;; slot = (slot + 1) % GUEST_SLOTS) {
        *guest = hot->slots[slot];
        if (!*guest || (*guest)->hash == hash)
            return &hot->slots[slot];
    }
}

/* Returns false if another worker was quicker. */
static bool enrol(DmHotKeys *hot, Guest *guest)
{
    for (;;) {
        Guest *rival;
        _Atomic(Guest *) *slot = find_slot(hot, guest->hash, &rival);
        if (rival)
            return false;
        if (atomic_compare_exchange_strong(slot, &rival, guest))
            return true;
    }
}

static void ask(DmHotKeys *hot, DmWorker *worker, uint64_t hash, DmRow row, uint32_t count,
                DmArena *scratch)
{
    DmOperator *op = &hot->base;
    DmLayout *layout = &hot->table->layout;
    Guest *guest;
    find_slot(hot, hash, &guest);
    uint32_t number = guest ? MOST_GUESTS : atomic_fetch_add(&hot->guest_count, 1);
    if (number >= MOST_GUESTS)
        return;
    guest = &hot->guests[number];
    guest->hash = hash;
    guest->owner =
        dm_crew_node(op->node->crew, dm_placement_segment(hash, op->node->crew.segment_count));
    if (!enrol(hot, guest))
        return;

    DmArena *arena = &dm_local(op, worker)->kept;
    const DmVector *keys = dm_eval_all(worker, op->node->keys, count, scratch);
    guest->key = dm_alloc_zero(arena, layout->row_bytes);
    for (uint32_t key = 0; key < hot->table->key_count; key++)
        dm_rows_store(&layout->fields.items[key], &keys[key], &row, &guest->key, 1, arena);
    int64_t room_bytes = hot->room_bytes;
    DmBuffer question = {.arena = scratch};
    dm_put_u32(&question, QUESTION);
    dm_put_u32(&question, number);
    dm_put_u64(&question, (uint64_t) DM_MAX(room_bytes, 0));
    dm_batch_write(&question, keys, hot->table->key_count, &row, 1);
    hot->awaited_count++;
    guest->state = ASKED;
    dm_send(op, worker, channel_of(hot), guest->owner, &question);
}

static void sample(DmHotKeys *hot, DmWorker *worker, const uint64_t *hashes,
                   const uint8_t *abstains, uint32_t count, DmArena *scratch)
{
    const DmNode *join = hot->base.node;
    DmLocal *local = dm_local(&hot->base, worker);
    if (!local->state) {
        local->state = DM_NEW(&local->kept, DmKeyPoll);
        DM_EACH (hash, join->hot_hashes)
            dm_key_poll_favour(local->state, *hash);
    }
    DmRow *winners = DM_ARRAY(scratch, DmRow, count);
    uint32_t winner_count =
        dm_key_poll_vote(local->state, hashes, abstains, count, join->crew.segment_count, winners);
    for (uint32_t at = 0; at < winner_count; at++)
        ask(hot, worker, hashes[winners[at]], winners[at], count, scratch);
}

/* A hash only names a candidate; the keys decide. */
static DmStayingRows find_guests(DmHotKeys *hot, DmWorker *worker, const uint64_t *hashes,
                                 uint32_t count, DmArena *scratch)
{
    DmStayingRows found = {DM_ARRAY(scratch, DmRow, count), DM_ARRAY(scratch, char *, count), 0};
    char **guest_keys = DM_ARRAY(scratch, char *, count);
    for (uint32_t row = 0; row < count; row++) {
        Guest *guest;
        find_slot(hot, hashes[row], &guest);
        if (guest && guest->state == SETTLED_HERE) {
            guest_keys[found.count] = guest->key;
            found.chains[found.count] = guest->matches;
            found.rows[found.count++] = (DmRow) row;
        }
    }
    const DmVector *keys = dm_eval_all(worker, hot->base.node->keys, count, scratch);
    uint8_t *differs = dm_alloc_zero(scratch, count);
    for (uint32_t key = 0; key < hot->table->key_count; key++)
        dm_rows_compare(&hot->table->layout.fields.items[key], &keys[key], found.rows, guest_keys,
                        found.count, differs);
    uint32_t kept = 0;
    for (uint32_t at = 0; at < found.count; at++) {
        found.rows[kept] = found.rows[at];
        found.chains[kept] = found.chains[at];
        kept += !differs[at];
    }
    found.count = kept;
    return found;
}

DmStayingRows dm_hot_keys_sort_out(DmHotKeys *hot, DmWorker *worker, const uint64_t *hashes,
                                   const uint8_t *goes_to_all, uint32_t count, DmArena *scratch)
{
    DmStayingRows staying = {0};
    if (!dm_is_wanted(hot->base.consumer))
        return staying; /* the owners may still want them */
    if (hot->has_settled_guests)
        staying = find_guests(hot, worker, hashes, count, scratch);
    uint8_t *abstains = dm_copy(scratch, goes_to_all, count);
    for (uint32_t at = 0; at < staying.count; at++)
        abstains[staying.rows[at]] = 1;
    if (hot->guest_count < MOST_GUESTS)
        sample(hot, worker, hashes, abstains, count, scratch);
    return staying;
}

void dm_hot_keys_join(DmHotKeys *hot, DmWorker *worker, DmStayingRows staying, DmArena *scratch)
{
    DmOperator *op = &hot->base;
    DmOperator *sender = dm_work_for(worker, op);
    DM_EACH (column, op->node->inputs.items[0]->outputs)
        worker->columns[*column] =
            dm_vector_gather(&worker->columns[*column], staying.rows, staying.count, scratch);
    dm_local(op, worker)->counters.hot_key_rows += staying.count;
    dm_join_probe(op->consumer, worker, staying.count, staying.chains);
    dm_work_for(worker, sender);
}

bool dm_hot_keys_are_awaited(DmHotKeys *hot)
{
    if (hot->awaited_count == 0)
        return false;
    for (const Guest *guest = hot->guests; guest < hot->guests + MOST_GUESTS; guest++) {
        if (guest->state == ASKED &&
            !dm_mesh_is_drained(mesh_of(hot), channel_of(hot), guest->owner))
            return true;
    }
    return false;
}

static void put_matches(const DmHotKeys *hot, DmWorker *worker, char *const *rows, uint32_t count,
                        DmBuffer *answer)
{
    const DmJoinTable *table = hot->table;
    DmArena *scratch = dm_fresh_scratch(&hot->base, worker);
    DmVector *vectors = DM_ARRAY(scratch, DmVector, table->values.count);
    for (uint32_t field = 0; field < table->values.count; field++) {
        DmVector values = dm_rows_load(&table->layout.fields.items[field], rows, count, scratch);
        vectors[field] = dm_export(worker, values.type, &values, count, scratch);
    }
    dm_batch_write(answer, vectors, table->values.count, NULL, count);
}

/* Returns false if they do not fit. */
static bool list_matches(const DmHotKeys *hot, DmWorker *worker, DmReader *question,
                         DmBuffer *answer)
{
    const DmJoinTable *table = hot->table;
    const DmNode *join = hot->base.node;
    uint64_t room_bytes = dm_get_u64(question);
    DmVector *keys = DM_ARRAY(answer->arena, DmVector, table->key_count);
    if (dm_batch_read(question, hot->wire_types, table->key_count, keys, answer->arena) != 1)
        dm_reader_refuse(question, "a hot key is not one row");
    bool one_is_enough = join->conditions.count == 0 &&
                         !(dm_join_outputs_left(join->join) && dm_join_outputs_right(join->join));
    char **rows = DM_ARRAY(answer->arena, char *, DM_BATCH_ROWS);
    uint32_t count = 0;
    DmRow first;
    char *row;
    if (dm_join_index_find(&table->index, keys, 1, &first, &row, answer->arena) == 0)
        return true;
    for (; row && !(one_is_enough && count > 0); row = ((const DmJoinRow *) row)->next) {
        uint8_t differs = 0;
        for (uint32_t key = 0; key < table->key_count; key++)
            dm_rows_compare(&table->layout.fields.items[key], &keys[key], &first, &row, 1,
                            &differs);
        rows[count] = row;
        count += !differs;
        if (count == DM_BATCH_ROWS) {
            put_matches(hot, worker, rows, count, answer);
            count = 0;
        }
        if (answer->length > room_bytes)
            return false;
    }
    if (count > 0)
        put_matches(hot, worker, rows, count, answer);
    return answer->length <= room_bytes;
}

static void answer_question(DmHotKeys *hot, DmWorker *worker, uint32_t asker, uint32_t number,
                            DmReader *question)
{
    DmBuffer answer = {.arena = dm_fresh_input_arena(&hot->base, worker)};
    dm_put_u32(&answer, ANSWER);
    dm_put_u32(&answer, number);
    if (!hot->table->is_complete || hot->table->has_spilled ||
        !list_matches(hot, worker, question, &answer)) {
        answer.length = 0;
        dm_put_u32(&answer, REFUSAL);
        dm_put_u32(&answer, number);
    }
    dm_send(&hot->base, worker, channel_of(hot), asker, &answer);
}

static void store_matches(DmHotKeys *hot, DmWorker *worker, Guest *guest, DmReader *answer)
{
    DmJoinTable *table = hot->table;
    DmArena *arena = &dm_local(&hot->base, worker)->kept;
    hot->room_bytes -= (int64_t) answer->left_bytes;
    while (answer->left_bytes > 0) {
        DmArena *scratch = dm_fresh_scratch(&hot->base, worker);
        DmVector *vectors = DM_ARRAY(scratch, DmVector, table->values.count);
        uint32_t count =
            dm_batch_read(answer, hot->wire_types, table->values.count, vectors, scratch);
        char *memory = dm_alloc_zero(arena, (size_t) count * table->layout.row_bytes);
        char **rows =
            dm_page_rows(&(DmPage){memory, count, count, 0}, table->layout.row_bytes, scratch);
        for (uint32_t at = 0; at < table->values.count; at++) {
            DmField *field = &table->layout.fields.items[at];
            DmVector values = dm_import(worker, field->type, &vectors[at], count, scratch);
            dm_rows_store(field, &values, NULL, rows, count, arena);
        }
        for (uint32_t row = 0; row < count; row++) {
            ((DmJoinRow *) rows[row])->next = guest->matches;
            guest->matches = rows[row];
        }
    }
    hot->has_settled_guests = true;
}

static bool has_message(DmOperator *op)
{
    return dm_mesh_has_message(mesh_of((DmHotKeys *) op), channel_of((DmHotKeys *) op),
                               DM_ANY_NODE);
}

static void serve(DmOperator *op, DmWorker *worker)
{
    DmHotKeys *hot = (DmHotKeys *) op;
    DmMessage *message = dm_mesh_receive(mesh_of(hot), channel_of(hot), DM_ANY_NODE);
    if (!message)
        return; /* the mesh has failed */
    DmReader reader = dm_message_reader(message);
    uint32_t kind = dm_get_u32(&reader);
    uint32_t number = dm_get_u32(&reader);
    if (kind == QUESTION) {
        answer_question(hot, worker, dm_message_sender(message), number, &reader);
    } else if (number < MOST_GUESTS && hot->guests[number].state == ASKED) {
        if (kind == ANSWER)
            store_matches(hot, worker, &hot->guests[number], &reader);
        hot->guests[number].state = kind == ANSWER ? SETTLED_HERE : REFUSED;
        hot->awaited_count--;
    } else {
        dm_reader_refuse(&reader, "it answers no question");
    }
    dm_mesh_release(mesh_of(hot), message);
}

static bool is_idle(DmOperator *op)
{
    return ((DmHotKeys *) op)->inbox.running == 0;
}

static uint32_t close_channel(DmOperator *op, DmWorker *worker)
{
    const DmHotKeys *hot = (DmHotKeys *) op;
    dm_mesh_stop(mesh_of(hot), channel_of(hot));
    dm_mesh_finish(mesh_of(hot), channel_of(hot));
    dm_operator_release(op);
    return 0;
}

void dm_compile_with_hot_keys(DmSite site, DmJoinTable *table)
{
    static const DmPhaseMethods settling = {.may_end = is_idle, .even_if_stopped = true};
    static const DmPhaseMethods closing = {.begin = close_channel, .even_if_stopped = true};
    const DmNode *join = table->base.node;
    const DmNode *motion = join->inputs.items[0];
    DmHotKeys *hot = dm_operator_create(site, join, sizeof *hot);
    hot->table = table;
    hot->room_bytes =
        (int64_t) DM_MIN(DM_MAX(LEAST_ROOM_BYTES, site.config->plan->broadcast_limit_bytes),
                         site.config->memory_limit_bytes / ROOMS_THAT_FIT_MEMORY);
    hot->inbox = (DmInbox){.op = &hot->base,
                           .has_work = has_message,
                           .serve = serve,
                           .serial = true,
                           .outer = site.inbox};
    hot->wire_types = DM_ARRAY(site.config->plan->arena, DmType, table->values.count);
    for (uint32_t field = 0; field < table->values.count; field++) {
        hot->wire_types[field] = table->values.items[field]->type;
        hot->wire_types[field].local_type = 0;
    }
    DmChannelEnds *probe_ends = &site.query->channels[motion->source];
    if (dm_probe_rows_can_stay(join->join, join->conditions))
        probe_ends->hot_keys = hot;
    if (dm_build_rows_can_stay(join->join) && dm_moves_between_segments(join->inputs.items[1])) {
        DmChannelEnds *build_ends = &site.query->channels[join->inputs.items[1]->source];
        build_ends->feeds_build_side = true;
        build_ends->hot_build_keys = probe_ends->hot_build_keys =
            dm_compile_hot_build_keys(site, join);
    }

    DmSite listening = site;
    listening.inbox = &hot->inbox;
    dm_compile(listening, motion);
    dm_add_phase(listening, &hot->base, &settling);
    dm_add_phase(site, &hot->base, &closing);
}
