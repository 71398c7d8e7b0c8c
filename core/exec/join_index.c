#include "exec/join_index.h"

#include "base/homes.h"
#include "vector/hash.h"

/* A slot is a pointer whose top 16 bits, unused on x86-64 and Arm, hold a tiny Bloom filter of the
 * chain's hashes. Most misses end there, without touching a row. */
#define POINTER_BITS 48
#define POINTER_MASK (((uintptr_t) 1 << POINTER_BITS) - 1)

/* A dense directory may have this many slots for each row, and always this many in all. */
#define DENSE_SLOTS_PER_ROW 8
#define SMALL_DIRECTORY_SLOTS ((uint64_t) 1 << 18)

#define CLEARED_SLOTS ((uint64_t) 1 << 15) /* in one task */
#define PREFETCH_DISTANCE 16

static uintptr_t tag_of(uint64_t hash)
{
    return (uintptr_t) 1 << (POINTER_BITS + (hash & 15));
}

static char *row_in(uintptr_t slot)
{
    return (char *) (slot & POINTER_MASK); /* NOLINT(performance-no-int-to-ptr) */
}

/* Lists the rows in which no key is NULL. */
static uint32_t pick_complete_keys(const DmVector *keys, uint32_t key_count, uint32_t count,
                                   DmRow *picks)
{
    for (uint32_t row = 0; row < count; row++)
        picks[row] = (DmRow) row;
    for (uint32_t key = 0; key < key_count; key++) {
        if (!keys[key].nulls)
            continue;
        uint32_t kept = 0;
        for (uint32_t at = 0; at < count; at++) {
            picks[kept] = picks[at];
            kept += !keys[key].nulls[picks[at]];
        }
        count = kept;
    }
    return count;
}

DmKeyBatch dm_key_batch(const DmVector *keys, uint32_t key_count, uint32_t row_count,
                        DmArena *scratch)
{
    DmRow *picks = DM_ARRAY(scratch, DmRow, row_count);
    return (DmKeyBatch){keys, row_count, picks,
                        pick_complete_keys(keys, key_count, row_count, picks)};
}

static uint64_t hashed_slot_count(uint64_t row_count)
{
    return dm_power_of_two(row_count * 2 + 2);
}

uint64_t dm_directory_bytes(uint64_t row_count)
{
    return dm_block_size(hashed_slot_count(row_count) * sizeof(uintptr_t) + 1);
}

uint32_t dm_join_index_size(DmJoinIndex *index, const DmKeySet *range, uint64_t room_bytes,
                            DmArena *arena)
{
    uint64_t rows = index->row_count;
    uint64_t wanted_slots = DM_MAX(SMALL_DIRECTORY_SLOTS, rows * DENSE_SLOTS_PER_ROW);
    uint64_t allowed_slots = DM_MAX(room_bytes / sizeof(uintptr_t), hashed_slot_count(rows));
    if (index->key_count == 1) {
        index->low = range->low;
        index->slot_count = dm_key_span(range, DM_MIN(wanted_slots, allowed_slots));
    }
    index->is_dense = index->slot_count > 0;
    if (!index->is_dense) {
        index->slot_count = index->key_count > 0 ? hashed_slot_count(rows) : 2;
        index->hash_shift = 64 - (uint32_t) __builtin_ctzll(index->slot_count);
    }
    index->directory = (index->is_shared ? dm_alloc_interleaved
                                         : dm_alloc)(arena, index->slot_count * sizeof(uintptr_t));
    return (uint32_t) ((index->slot_count + CLEARED_SLOTS - 1) / CLEARED_SLOTS);
}

void dm_join_index_clear(DmJoinIndex *index, uint32_t part)
{
    uint64_t first = part * CLEARED_SLOTS;
    memset((void *) (index->directory + first), 0,
           DM_MIN(CLEARED_SLOTS, index->slot_count - first) * sizeof(uintptr_t));
}

static DmKeyBatch load_keys(const DmJoinIndex *index, char *const *rows, uint32_t count,
                            DmArena *scratch)
{
    DmVector *keys = DM_ARRAY(scratch, DmVector, index->key_count);
    for (uint32_t key = 0; key < index->key_count; key++)
        keys[key] = dm_rows_load(&index->layout->fields.items[key], rows, count, scratch);
    return dm_key_batch(keys, index->key_count, count, scratch);
}

DmKeyBatch dm_join_index_keys(const DmJoinIndex *index, uint32_t page, DmArena *scratch)
{
    const DmPage *rows = &index->pages.items[page];
    return load_keys(index, dm_page_rows(rows, index->layout->row_bytes, scratch), rows->count,
                     scratch);
}

/* Returns whether the slot already had a row. Nothing follows a chain until the phase has ended. */
static bool link_row(_Atomic(uintptr_t) *slot, char *row, uintptr_t tag)
{
    uintptr_t old = atomic_load_explicit(slot, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(slot, &old,
                                                  (uintptr_t) row | (old & ~POINTER_MASK) | tag,
                                                  memory_order_relaxed, memory_order_relaxed)) {
    }
    ((DmJoinRow *) row)->next = row_in(old);
    return old != 0;
}

DmKeyBatch dm_join_index_insert(DmJoinIndex *index, uint32_t page, DmArena *scratch)
{
    char **rows = dm_page_rows(&index->pages.items[page], index->layout->row_bytes, scratch);
    DmKeyBatch batch = load_keys(index, rows, index->pages.items[page].count, scratch);
    const DmRow *picks = batch.picks;
    uint32_t count = batch.count;
    bool has_chains = false;
    if (index->merge) {
        dm_merge_add_page(index->merge, page, batch.keys, rows, picks, count, scratch);
    } else if (index->is_dense) {
        bool is_narrow = batch.keys->type.kind == DM_INT32;
        for (uint32_t at = 0; at < count; at++) {
            int64_t slot = dm_integer_at(batch.keys->values, is_narrow, picks[at]) - index->low;
            has_chains |= link_row(&index->directory[slot], rows[picks[at]], 0);
        }
    } else {
        uint64_t *hashes = DM_ARRAY(scratch, uint64_t, batch.row_count);
        dm_hash_rows_seeded(index->seed, batch.keys, index->key_count, batch.row_count, hashes);
        for (uint32_t at = 0; at < count; at++) {
            uint64_t ahead = hashes[picks[DM_MIN(at + PREFETCH_DISTANCE, count - 1)]];
            uint64_t hash = hashes[picks[at]];
            __builtin_prefetch(&index->directory[ahead >> index->hash_shift], 1);
            has_chains |= link_row(&index->directory[hash >> index->hash_shift], rows[picks[at]],
                                   tag_of(hash));
        }
    }
    if (has_chains && !index->has_chains)
        index->has_chains = true;
    return batch;
}

DM_INLINE uint32_t find_dense(const DmJoinIndex *index, const DmVector *key, bool is_narrow,
                              uint32_t count, DmRow *restrict picks, char **restrict chains)
{
    const uintptr_t *directory = (const uintptr_t *) index->directory;
    const void *values = key->values;
    const uint8_t *nulls = key->nulls;
    uint64_t low = (uint64_t) index->low;
    uint64_t slot_count = index->slot_count;
    uint32_t found = 0;
    for (uint32_t row = 0; row < count; row++) {
        uint64_t slot = (uint64_t) dm_integer_at(values, is_narrow, row) - low;
        bool is_inside = slot < slot_count;
        char *chain = row_in(directory[is_inside ? slot : 0]);
        picks[found] = (DmRow) row;
        chains[found] = chain;
        found += is_inside & (chain != NULL) & !(nulls && nulls[row]);
    }
    return found;
}

uint32_t dm_join_index_find(const DmJoinIndex *index, const DmVector *keys, uint32_t count,
                            DmRow *picks, char **chains, DmArena *scratch)
{
    if (index->merge)
        return dm_merge_find(index->merge, keys, picks,
                             pick_complete_keys(keys, index->key_count, count, picks), chains);
    if (index->is_dense)
        return keys->type.kind == DM_INT32 ? find_dense(index, keys, true, count, picks, chains)
                                           : find_dense(index, keys, false, count, picks, chains);
    const uintptr_t *directory = (const uintptr_t *) index->directory;
    uint32_t shift = index->hash_shift;
    uint64_t *hashes = DM_ARRAY(scratch, uint64_t, count);
    dm_hash_rows_seeded(index->seed, keys, index->key_count, count, hashes);
    count = pick_complete_keys(keys, index->key_count, count, picks);
    uint32_t found = 0;
    for (uint32_t at = 0; at < count; at++) {
        DmRow row = picks[at];
        uintptr_t slot = directory[hashes[row] >> shift];
        picks[found] = row;
        chains[found] = row_in(slot);
        found += (slot & tag_of(hashes[row])) != 0;
    }
    return found;
}
