#include "exec/hot_build_keys.h"

#include "exec/key_poll.h"
#include "exec/motion.h"

#define MOST_OWN_HASHES 64
#define SLOTS_PER_HASH 4

/* Zero marks a free slot, so that hash is never hot. */
typedef struct {
    _Atomic uint64_t *slots;
    uint64_t slot_count;
    atomic_uint count; /* of the attempts to add */
} HashSet;

struct DmHotBuildKeys {
    DmOperator base;
    HashSet own;
    HashSet all;
};

static void init_set(HashSet *set, uint64_t most_hashes, DmArena *arena)
{
    set->slot_count = dm_power_of_two(most_hashes * SLOTS_PER_HASH);
    set->slots = dm_alloc_zero(arena, set->slot_count * sizeof *set->slots);
}

static void add_hash(HashSet *set, uint64_t hash)
{
    if (atomic_fetch_add(&set->count, 1) >= set->slot_count / SLOTS_PER_HASH)
        return;
    for (uint64_t slot = hash;; slot++) {
        uint64_t held = 0;
        if (atomic_compare_exchange_strong(&set->slots[slot & (set->slot_count - 1)], &held,
                                           hash) ||
            held == hash)
            return;
    }
}

static uint32_t flag_members(const HashSet *set, const uint64_t *hashes, uint32_t count,
                             uint8_t *flags)
{
    uint64_t mask = set->slot_count - 1;
    uint32_t found = 0;
    if (set->count == 0)
        return 0;
    for (uint32_t row = 0; row < count; row++) {
        uint64_t slot = hashes[row];
        uint64_t held;
        do
            held = atomic_load_explicit(&set->slots[slot++ & mask], memory_order_relaxed);
        while (held != 0 && held != hashes[row]);
        flags[row] = held != 0;
        found += held != 0;
    }
    return found;
}

void dm_hot_build_keys_keep(DmHotBuildKeys *hot, DmWorker *worker, const DmVector *keys,
                            const uint64_t *hashes, uint32_t count, uint8_t *flags)
{
    const DmNode *join = hot->base.node;
    DmLocal *local = dm_local(&hot->base, worker);
    local->counters.hot_key_rows += flag_members(&hot->own, hashes, count, flags);
    if (hot->own.count >= MOST_OWN_HASHES)
        return;
    if (!local->state)
        local->state = DM_NEW(&local->kept, DmKeyPoll);
    DmRow winners[DM_BATCH_ROWS];
    uint32_t winner_count =
        dm_key_poll_vote(local->state, hashes, flags, count, join->crew.segment_count, winners);
    for (uint32_t at = 0; at < winner_count; at++) {
        bool is_null = false; /* such probe rows would be broadcast for nothing */
        for (uint32_t key = 0; key < join->inputs.items[1]->keys.count; key++)
            is_null |= dm_vector_is_null(&keys[key], winners[at]);
        if (!is_null && (at == 0 || hashes[winners[at]] != hashes[winners[at - 1]]))
            add_hash(&hot->own, hashes[winners[at]]);
    }
}

void dm_hot_build_keys_find(const DmHotBuildKeys *hot, const uint64_t *hashes, uint32_t count,
                            uint8_t *flags)
{
    flag_members(&hot->all, hashes, count, flags);
}

/* The message is the hashes, and a zero. */
static uint32_t announce(DmOperator *op, DmWorker *worker)
{
    const HashSet *own = &((DmHotBuildKeys *) op)->own;
    DmBuffer message = {.arena = dm_fresh_scratch(op, worker)};
    for (uint64_t slot = 0; slot < own->slot_count; slot++) {
        if (own->slots[slot] != 0)
            dm_put_u64(&message, own->slots[slot]);
    }
    dm_put_u64(&message, 0);
    dm_tell_crew(op, worker, op->node->hot_key_channel, &message);
    return 0;
}

static bool has_heard_from_all(DmOperator *op)
{
    return dm_has_heard_from_crew(op, op->node->hot_key_channel);
}

static uint32_t collect(DmOperator *op, DmWorker *worker)
{
    for (uint32_t member = 0; member < op->node->crew.segment_count; member++) {
        DmMessage *message = dm_hear_from(op, op->node->hot_key_channel, member);
        DmReader reader = dm_message_reader(message);
        for (uint64_t hash = dm_get_u64(&reader); hash != 0; hash = dm_get_u64(&reader))
            add_hash(&((DmHotBuildKeys *) op)->all, hash);
        dm_mesh_release(dm_query_mesh(op->query), message);
    }
    return 0;
}

DmHotBuildKeys *dm_compile_hot_build_keys(DmSite site, const DmNode *join)
{
    static const DmPhaseMethods announcing = {
        .begin = announce, .may_end = has_heard_from_all, .even_if_stopped = true};
    static const DmPhaseMethods collecting = {.begin = collect, .even_if_stopped = true};
    DmArena *arena = site.config->plan->arena;
    DmHotBuildKeys *hot = dm_operator_create(site, join, sizeof *hot);
    init_set(&hot->own, MOST_OWN_HASHES, arena);
    init_set(&hot->all, (uint64_t) MOST_OWN_HASHES * join->crew.segment_count, arena);
    dm_add_phase(site, &hot->base, &announcing);
    dm_add_phase(site, &hot->base, &collecting);
    return hot;
}
