#include "exec/group_table.h"

#include "exec/key_set.h"
#include "vector/hash.h"

/* A slot is a pointer with 16 bits of the hash on top, which settle most comparisons. */
#define POINTER_MASK (((uintptr_t) 1 << 48) - 1)

#define FIRST_SLOTS ((uint64_t) 4 * DM_BATCH_ROWS)
#define CACHED_SLOTS ((uint64_t) 1 << 15)

/* Up to this many groups, a directory that holds them all is worth its cache misses. */
#define FEW_GROUPS 500000.0

#define MOST_CODE_COMBINATIONS 4096
#define PREFETCH_DISTANCE 12

static char *row_in(uintptr_t slot)
{
    return (char *) (slot & POINTER_MASK); /* NOLINT(performance-no-int-to-ptr) */
}

/* The hash's top bits are the partition's, and its low bits are the slot's. */
static uintptr_t salt_of(uint64_t hash)
{
    return (hash << DM_PARTITION_BITS) & ~POINTER_MASK;
}

static void resize_directory(DmGroupTable *table, uint64_t slot_count)
{
    dm_arena_release(table->directory_arena);
    table->directory = DM_NEW_ARRAY(table->directory_arena, uintptr_t, slot_count);
    table->slot_count = slot_count;
    table->used_slots = 0;
    for (uint32_t partition = 0; partition < DM_PARTITION_COUNT; partition++) {
        DM_EACH (page, table->partitions[partition]) {
            for (uint32_t at = 0; at < page->count; at++) {
                char *row = page->rows + (size_t) at * table->shape->layout->row_bytes;
                uint64_t hash = ((const DmGroupRow *) row)->hash;
                uint64_t slot = hash & (slot_count - 1);
                while (table->directory[slot])
                    slot = (slot + 1) & (slot_count - 1);
                table->directory[slot] = (uintptr_t) row | salt_of(hash);
            }
            table->used_slots += page->count;
        }
    }
}

static bool has_room(const DmGroupTable *table, uint32_t count)
{
    return (table->used_slots + count) * 2 <= table->slot_count;
}

/* Starting afresh suits many groups that are each seen briefly. Once there are more rows than
 * there should be groups, the same ones are coming back, and memory matters more than the cache. */
static bool may_forget_groups(const DmGroupTable *table)
{
    double expected = table->shape->expected_groups;
    return expected > FEW_GROUPS && (double) table->row_count < expected * 2;
}

static bool starts_afresh(const DmGroupTable *table)
{
    return table->slot_count == CACHED_SLOTS && may_forget_groups(table);
}

static uint64_t grown_slot_count(const DmGroupTable *table, uint32_t count)
{
    uint64_t needed = dm_power_of_two((table->row_count + count) * 2);
    return DM_MAX(needed, DM_MAX(FIRST_SLOTS, table->slot_count * 4));
}

static void make_room(DmGroupTable *table, uint32_t count)
{
    if (has_room(table, count))
        return;
    if (starts_afresh(table)) {
        memset(table->directory, 0, table->slot_count * sizeof *table->directory);
        table->used_slots = 0;
        table->has_duplicates = true;
    } else {
        resize_directory(table, grown_slot_count(table, count));
    }
}

uint64_t dm_group_table_bytes(const DmGroupTable *table)
{
    bool grows = (table->directory || !table->array.slots) && !has_room(table, DM_BATCH_ROWS) &&
                 !starts_afresh(table);
    uint64_t slot_count = grows ? grown_slot_count(table, DM_BATCH_ROWS) : table->slot_count;
    return table->arena->held_bytes +
           (slot_count > FIRST_SLOTS ? dm_block_size(slot_count * sizeof(uintptr_t) + 1) : 0);
}

void dm_group_table_clear(DmGroupTable *table)
{
    dm_arena_release(table->arena);
    dm_arena_release(table->directory_arena);
    *table = (DmGroupTable){table->shape, table->arena, .directory_arena = table->directory_arena};
}

typedef struct {
    DmRow *picks;
    char **rows;
    uint32_t count;
} Picked;

static Picked picked_create(DmArena *scratch, uint32_t capacity)
{
    return (Picked){DM_ARRAY(scratch, DmRow, capacity), DM_ARRAY(scratch, char *, capacity), 0};
}

static char *add_group(DmGroupTable *table, uint64_t hash)
{
    uint32_t row_bytes = table->shape->layout->row_bytes;
    char *row = dm_row_store_add(&table->partitions[hash >> (64 - DM_PARTITION_BITS)], row_bytes,
                                 table->arena);
    for (uint32_t offset = sizeof(DmGroupRow); offset < row_bytes; offset += 8)
        memcpy(row + offset, table->shape->blank_row + offset, 8);
    ((DmGroupRow *) row)->hash = hash;
    return row;
}

/* Moves each pending row on to an empty slot, which it takes, or to a row that may be its group's.
 */
static void probe(DmGroupTable *table, const uint64_t *hashes, uint64_t *slots, Picked *pending,
                  Picked *added)
{
    uintptr_t *directory = table->directory;
    uint64_t mask = table->slot_count - 1;
    uint32_t count = pending->count;
    bool is_cached = table->slot_count <= CACHED_SLOTS;
    added->count = 0;
    for (uint32_t at = 0; at < count; at++) {
        DmRow pick = pending->picks[at];
        uintptr_t salt = salt_of(hashes[pick]);
        uint64_t slot = slots[pick] & mask;
        if (!is_cached && at + PREFETCH_DISTANCE < count)
            __builtin_prefetch(&directory[slots[pending->picks[at + PREFETCH_DISTANCE]] & mask]);
        while (directory[slot] && (directory[slot] & ~POINTER_MASK) != salt)
            slot = (slot + 1) & mask;
        if (!directory[slot]) {
            added->picks[added->count] = pick;
            added->rows[added->count] = add_group(table, hashes[pick]);
            directory[slot] = (uintptr_t) added->rows[added->count++] | salt;
        }
        slots[pick] = slot + 1;
        pending->rows[at] = row_in(directory[slot]);
    }
    table->used_slots += added->count;
    table->row_count += added->count;
}

static char **find_by_hash(DmGroupTable *table, const DmVector *keys, uint32_t count,
                           DmArena *scratch)
{
    const DmGroupShape *shape = table->shape;
    DmField *fields = shape->layout->fields.items;
    uint64_t *hashes = DM_ARRAY(scratch, uint64_t, count);
    uint8_t *differs = DM_ARRAY(scratch, uint8_t, count);
    Picked pending = picked_create(scratch, count);
    Picked added = picked_create(scratch, count);
    char **groups = pending.rows; /* the first round has every row, and most are then right */
    make_room(table, count);
    dm_hash_rows_seeded(shape->seed, keys, shape->key_count, count, hashes);
    uint64_t *slots = dm_copy(scratch, hashes, count * sizeof *hashes);
    for (; pending.count < count; pending.count++)
        pending.picks[pending.count] = (DmRow) pending.count;

    while (pending.count > 0) {
        probe(table, hashes, slots, &pending, &added);
        memset(differs, 0, pending.count);
        for (uint32_t key = 0; key < shape->key_count; key++) {
            dm_rows_store(&fields[key], &keys[key], added.picks, added.rows, added.count,
                          table->arena);
            dm_rows_compare(&fields[key], &keys[key], pending.picks, pending.rows, pending.count,
                            differs);
        }
        for (uint32_t at = 0; pending.rows != groups && at < pending.count; at++)
            groups[pending.picks[at]] = pending.rows[at];
        if (!memchr(differs, 1, pending.count))
            break;
        uint32_t unsettled = 0;
        for (uint32_t at = 0; at < pending.count; at++) {
            pending.picks[unsettled] = pending.picks[at];
            unsettled += differs[at];
        }
        pending.count = unsettled;
        pending.rows = DM_ARRAY(scratch, char *, unsettled);
    }
    return groups;
}

/* Whether the keys' codes make few enough combinations. Forgets those of other dictionaries. */
static bool can_find_by_codes(DmGroupTable *table, const DmVector *keys)
{
    uint32_t key_count = table->shape->key_count;
    uint64_t combinations = 1;
    for (uint32_t key = 0; key < key_count; key++) {
        combinations *= keys[key].code_count;
        if (!keys[key].codes || combinations > MOST_CODE_COMBINATIONS)
            return false;
    }
    if (!table->by_codes) {
        table->dictionary_ids = DM_NEW_ARRAY(table->arena, uint64_t, key_count);
        table->by_codes = DM_NEW_ARRAY(table->arena, char *, MOST_CODE_COMBINATIONS);
    }
    for (uint32_t key = 0; key < key_count; key++) {
        if (table->dictionary_ids[key] != keys[key].dictionary_id)
            memset(table->by_codes, 0, combinations * sizeof *table->by_codes);
        table->dictionary_ids[key] = keys[key].dictionary_id;
    }
    return true;
}

static char **find_by_codes(DmGroupTable *table, const DmVector *keys, uint32_t count,
                            DmArena *scratch)
{
    uint32_t key_count = table->shape->key_count;
    uint16_t *restrict combined = dm_copy(scratch, keys[0].codes, count * sizeof *combined);
    for (uint32_t key = 1; key < key_count; key++) {
        const uint16_t *codes = keys[key].codes;
        uint16_t code_count = (uint16_t) keys[key].code_count;
        for (uint32_t row = 0; row < count; row++)
            combined[row] = (uint16_t) (combined[row] * code_count + codes[row]);
    }
    char **restrict groups = DM_ARRAY(scratch, char *, count);
    char **by_codes = table->by_codes;
    DmVector *one_row = DM_ARRAY(scratch, DmVector, key_count);
    for (uint32_t row = 0; row < count; row++) {
        if (DM_UNLIKELY(!by_codes[combined[row]])) {
            for (uint32_t key = 0; key < key_count; key++)
                one_row[key] = dm_vector_skip(&keys[key], row);
            by_codes[combined[row]] = *find_by_hash(table, one_row, 1, scratch);
        }
        groups[row] = by_codes[combined[row]];
    }
    return groups;
}

static bool can_find_in_array(DmGroupTable *table, const DmVector *key, uint32_t count)
{
    const DmGroupShape *shape = table->shape;
    DmGroupArrayLimits limits = {shape->expected_groups, shape->most_array_bytes,
                                 may_forget_groups(table)};
    return shape->key_count == 1 &&
           dm_group_array_cover(&table->array, key, count, limits, table->arena);
}

/* Only a new group's key is hashed, for its partition. */
DM_INLINE char **find_in_array(DmGroupTable *table, const DmVector *key, bool is_narrow,
                               uint32_t count, DmArena *scratch)
{
    char taken;
    char *ignored;
    char **slots = table->array.slots;
    uint64_t low = table->array.low;
    const void *values = key->values;
    char **restrict groups = DM_ARRAY(scratch, char *, count);
    uint32_t known = 0;
    while (known < count &&
           (groups[known] = slots[(uint64_t) dm_integer_at(values, is_narrow, known) - low]))
        known++;
    if (known == count)
        return groups;
    Picked added = picked_create(scratch, count);
    for (uint32_t row = known; row < count; row++) {
        char **slot = &slots[(uint64_t) dm_integer_at(values, is_narrow, row) - low];
        added.picks[added.count] = (DmRow) row;
        bool is_new = !*slot;
        added.count += is_new;
        *(is_new ? slot : &ignored) = &taken; /* a branch would often be mispredicted */
    }
    DmVector new_keys = dm_vector_gather(key, added.picks, added.count, scratch);
    uint64_t *hashes = DM_ARRAY(scratch, uint64_t, added.count);
    dm_hash_rows_seeded(table->shape->seed, &new_keys, 1, added.count, hashes);
    for (uint32_t at = 0; at < added.count; at++)
        slots[(uint64_t) dm_integer_at(new_keys.values, is_narrow, at) - low] = added.rows[at] =
            add_group(table, hashes[at]);
    dm_rows_store(table->shape->layout->fields.items, &new_keys, NULL, added.rows, added.count,
                  NULL);
    table->row_count += added.count;
    for (uint32_t row = known; row < count; row++)
        groups[row] = slots[(uint64_t) dm_integer_at(values, is_narrow, row) - low];
    return groups;
}

static char **find_by_keys(DmGroupTable *table, const DmVector *keys, uint32_t count,
                           DmArena *scratch)
{
    if (can_find_by_codes(table, keys))
        return find_by_codes(table, keys, count, scratch);
    if (!can_find_in_array(table, keys, count))
        return find_by_hash(table, keys, count, scratch);
    return keys->type.kind == DM_INT32 ? find_in_array(table, keys, true, count, scratch)
                                       : find_in_array(table, keys, false, count, scratch);
}

char **dm_group_table_find(DmGroupTable *table, const DmVector *keys, uint32_t count,
                           DmArena *scratch)
{
    if (table->shape->key_count > 0) {
        char **groups = find_by_keys(table, keys, count, scratch);
        table->has_duplicates |=
            table->array.has_forgotten || (table->array.slots && table->directory);
        return groups;
    }
    if (table->row_count == 0)
        add_group(table, 0);
    table->row_count = 1;
    char **groups = DM_ARRAY(scratch, char *, count);
    for (uint32_t row = 0; row < count; row++)
        groups[row] = table->partitions[0].items->rows;
    return groups;
}
