#include "stripe/dictionary.h"

#include <stdlib.h>

#include "vector/hash.h"

typedef struct {
    DmString value; /* first, for compare_entries */
    uint16_t arrival;
} Entry;

/* An open-addressed set. A slot holds 16 bits of the hash above its entry's number plus one. */
typedef struct {
    uint32_t *slots;
    uint32_t slot_mask;
    Entry *entries;
    uint32_t entry_count;
} Finder;

static uint16_t find_or_add(Finder *finder, const DmString *value, uint64_t hash)
{
    uint32_t tag = (uint32_t) (hash >> 48);
    for (uint32_t at = (uint32_t) hash;; at++) {
        uint32_t *slot = &finder->slots[at & finder->slot_mask];
        if (*slot == 0) {
            uint16_t arrival = (uint16_t) finder->entry_count++;
            finder->entries[arrival] = (Entry){*value, arrival};
            *slot = tag << 16 | finder->entry_count;
            return arrival;
        }
        uint16_t arrival = (uint16_t) (*slot - 1);
        if (*slot >> 16 == tag && dm_string_equal(&finder->entries[arrival].value, value))
            return arrival;
    }
}

static void add_block(Finder *finder, const DmChunk *plain, const DmBlock *block, uint16_t *codes)
{
    DmString strings[DM_BATCH_ROWS];
    uint64_t hashes[DM_BATCH_ROWS];
    DmVector vector = {.type = plain->type, .values = strings};
    dm_strings_from_list(plain->data, block->record->values_at, NULL, block->rows, strings);
    dm_hash_rows(&vector, 1, block->rows, hashes);
    for (uint32_t row = 0; row < block->rows; row++) {
        if (!block->nulls || !dm_bitmap_at(block->nulls, row))
            codes[row] = find_or_add(finder, &strings[row], hashes[row]);
    }
}

/* Each reader builds all the entries, so they must serve two rows each. Values drawn evenly from
 * that many would repeat more than one time in sixteen by the end of the second block. */
static bool is_hopeless(uint32_t entry_count, uint32_t seen_count, uint32_t rows)
{
    return entry_count > rows / 2 ||
           (seen_count >= 2 * DM_BATCH_ROWS && entry_count > seen_count - seen_count / 16);
}

static int compare_entries(const void *a, const void *b)
{
    return dm_string_compare(a, b);
}

static void sort_entries(Finder *finder, uint32_t rows, DmDictionary *dictionary, DmArena *arena)
{
    uint16_t *code_of = DM_ARRAY(arena, uint16_t, finder->entry_count);
    qsort(finder->entries, finder->entry_count, sizeof(Entry), compare_entries);
    dictionary->entries = DM_ARRAY(arena, DmString, finder->entry_count);
    dictionary->entry_count = finder->entry_count;
    for (uint32_t code = 0; code < finder->entry_count; code++) {
        dictionary->entries[code] = finder->entries[code].value;
        code_of[finder->entries[code].arrival] = (uint16_t) code;
    }
    for (uint32_t row = 0; row < rows; row++)
        dictionary->codes[row] = code_of[dictionary->codes[row]];
}

bool dm_dictionary_build(const DmChunk *plain, DmDictionary *dictionary, DmArena *arena)
{
    uint32_t most_entries = DM_MIN(plain->rows, plain->rows / 2 + DM_BATCH_ROWS);
    uint32_t slot_count = (uint32_t) dm_power_of_two(most_entries + most_entries / 2 + 1);
    Finder finder = {.slots = DM_NEW_ARRAY(arena, uint32_t, slot_count),
                     .slot_mask = slot_count - 1,
                     .entries = DM_ARRAY(arena, Entry, most_entries)};
    dictionary->codes = DM_NEW_ARRAY(arena, uint16_t, plain->rows);
    uint32_t seen_count = 0;
    for (uint32_t number = 0; number < dm_block_count(plain->rows); number++) {
        DmBlock block = dm_chunk_block(plain, number);
        if (block.record->encoding == DM_BLOCK_NULLS)
            continue;
        add_block(&finder, plain, &block, dictionary->codes + (size_t) number * DM_BATCH_ROWS);
        seen_count += block.rows - block.record->null_count;
        if (is_hopeless(finder.entry_count, seen_count, plain->rows))
            return false;
    }
    if (finder.entry_count == 0)
        return false;
    sort_entries(&finder, plain->rows, dictionary, arena);
    return true;
}
