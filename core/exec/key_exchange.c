/* key_exchange.c: makes the key sets of a join whose build side is spread over the segments.
 *
 * Each segment tells all the others its row count and its keys' ranges. From the totals they all
 * pick the same shapes; each then sends the bits of its own keys, and ORs together what it gets.
 * A segment whose join has stopped wants no rows and adds no keys, but it still takes part. */
#include "exec/join_table.h"
#include "exec/motion.h"
#include "exec/scheduler.h"

/* What all the segments' bits for one key may come to. */
#define MOST_EXCHANGED_BYTES ((uint64_t) 64 << 20)
#define EXCHANGES_THAT_FIT_MEMORY 16

static bool has_heard_from_all(DmOperator *op)
{
    return dm_has_heard_from_crew(op, op->node->key_set_channel);
}

static uint32_t send_summary(DmOperator *op, DmWorker *worker)
{
    const DmJoinTable *table = (DmJoinTable *) op;
    DmBuffer message = {.arena = dm_fresh_scratch(op, worker)};
    dm_put_u64(&message, table->is_complete ? table->row_count : 0);
    dm_put_u64(&message, op->query->config.memory_limit_bytes / EXCHANGES_THAT_FIT_MEMORY);
    for (uint32_t key = 0; key < table->key_count; key++) {
        dm_put_u64(&message, (uint64_t) table->key_sets[key].low);
        dm_put_u64(&message, (uint64_t) table->key_sets[key].high);
    }
    dm_tell_crew(op, worker, op->node->key_set_channel, &message);
    return 0;
}

static bool has_bits(const DmJoinTable *table)
{
    for (uint32_t key = 0; key < table->key_count; key++) {
        if (table->far_key_sets[key].word_count > 0)
            return true;
    }
    return false;
}

static uint32_t shape_sets(DmOperator *op, DmWorker *worker)
{
    const DmJoinTable *table = (DmJoinTable *) op;
    uint32_t member_count = dm_crew_size(op->node->crew);
    uint64_t row_count = 0;
    uint64_t room_bytes = MOST_EXCHANGED_BYTES;
    for (uint32_t member = 0; member < member_count; member++) {
        DmMessage *message = dm_hear_from(op, op->node->key_set_channel, member);
        DmReader reader = dm_message_reader(message);
        row_count += dm_get_u64(&reader);
        uint64_t its_room_bytes = dm_get_u64(&reader);
        room_bytes = DM_MIN(room_bytes, its_room_bytes);
        for (uint32_t key = 0; key < table->key_count; key++) {
            DmKeySet *set = &table->far_key_sets[key];
            int64_t low = (int64_t) dm_get_u64(&reader);
            int64_t high = (int64_t) dm_get_u64(&reader);
            set->low = DM_MIN(set->low, low);
            set->high = DM_MAX(set->high, high);
        }
        dm_mesh_release(dm_query_mesh(op->query), message);
    }
    for (uint32_t key = 0; key < table->key_count; key++)
        dm_key_set_shape(&table->far_key_sets[key], row_count, room_bytes / member_count,
                         &dm_local(op, worker)->kept);
    return table->is_complete && has_bits(table) ? dm_join_table_piece_count(table) : 0;
}

static void add_piece(DmOperator *op, DmWorker *worker, uint32_t piece)
{
    DmJoinTable *table = (DmJoinTable *) op;
    dm_join_table_add_keys(table, worker, piece, table->far_key_sets);
}

static uint32_t send_bits(DmOperator *op, DmWorker *worker)
{
    const DmJoinTable *table = (DmJoinTable *) op;
    DmBuffer message = {.arena = dm_fresh_scratch(op, worker)};
    for (uint32_t key = 0; key < table->key_count; key++) {
        const DmKeySet *set = &table->far_key_sets[key];
        if (set->word_count > 0)
            dm_put_bytes(&message, (const void *) set->words, set->word_count * sizeof(uint64_t));
    }
    if (message.length > 0)
        dm_tell_crew(op, worker, op->node->key_set_channel, &message);
    dm_mesh_finish(dm_query_mesh(op->query), op->node->key_set_channel);
    return 0;
}

static bool has_all_bits(DmOperator *op)
{
    return !has_bits((DmJoinTable *) op) || has_heard_from_all(op);
}

static uint32_t merge_bits(DmOperator *op, DmWorker *worker)
{
    const DmJoinTable *table = (DmJoinTable *) op;
    for (uint32_t member = 0; has_bits(table) && member < op->node->crew.segment_count; member++) {
        DmMessage *message = dm_hear_from(op, op->node->key_set_channel, member);
        DmReader reader = dm_message_reader(message);
        for (uint32_t key = 0; key < table->key_count; key++) {
            uint64_t *words = (uint64_t *) table->far_key_sets[key].words;
            uint64_t word_count = table->far_key_sets[key].word_count;
            const uint64_t *theirs = dm_get_bytes(&reader, word_count * sizeof *theirs);
            for (uint64_t word = 0; word < word_count; word++)
                words[word] |= theirs[word];
        }
        dm_mesh_release(dm_query_mesh(op->query), message);
    }
    for (uint32_t key = 0; key < table->key_count; key++)
        table->far_key_sets[key].is_complete = true;
    return 0;
}

void dm_compile_key_exchange(DmSite site, DmJoinTable *table)
{
    static const DmPhaseMethods phases[] = {
        {.begin = send_summary, .may_end = has_heard_from_all, .even_if_stopped = true},
        {.begin = shape_sets, .run = add_piece, .even_if_stopped = true},
        {.begin = send_bits, .may_end = has_all_bits, .even_if_stopped = true},
        {.begin = merge_bits, .even_if_stopped = true},
    };
    for (size_t phase = 0; phase < DM_LENGTH(phases); phase++)
        dm_add_phase(site, &table->base, &phases[phase]);
}
