#include "exec/key_set.h"

#include "base/homes.h"
#include "vector/hash.h"
#include "vector/placement.h"

/* A bitmap may have this many bits for each row, and always this many in all. One that is sent to
 * every segment must be leaner. */
#define BITMAP_BITS_PER_ROW 128
#define SMALL_BITMAP_BITS ((uint64_t) 1 << 26)
#define SENT_BITMAP_BITS_PER_ROW 32
#define SMALL_SENT_BITMAP_BITS ((uint64_t) 1 << 20)

/* Each key sets four bits of one word, which lets about one stranger in a hundred through. */
#define BLOOM_KEYS_PER_WORD 5

/* Hashing or sending more keys than these pays only if the scans have several rows for each. */
#define FEW_KEYS 4096
#define SCANNED_ROWS_PER_KEY 3

/* A longer stretch of a bitmap is taken to have a key. */
#define MOST_SEARCHED_BITS ((uint64_t) 1 << 18)

DmKeySet *dm_key_sets_create(DmArena *arena, DmExprList keys)
{
    DmKeySet *sets = DM_ARRAY(arena, DmKeySet, keys.count);
    for (uint32_t key = 0; key < keys.count; key++) {
        DmKind kind = keys.items[key]->type.kind;
        sets[key] = (DmKeySet){.kind = kind,
                               .is_integer = kind == DM_INT32 || kind == DM_INT64,
                               .low = INT64_MAX,
                               .high = INT64_MIN};
    }
    return sets;
}

uint64_t dm_key_span(const DmKeySet *set, uint64_t most)
{
    uint64_t distance = (uint64_t) set->high - (uint64_t) set->low;
    return set->low <= set->high && distance < most ? distance + 1 : 0;
}

static uint64_t bitmap_words(const DmKeySet *set, uint64_t row_count, bool is_sent)
{
    uint64_t most_bits = is_sent
                             ? DM_MAX(SMALL_SENT_BITMAP_BITS, row_count * SENT_BITMAP_BITS_PER_ROW)
                             : DM_MAX(SMALL_BITMAP_BITS, row_count * BITMAP_BITS_PER_ROW);
    uint64_t span = set->is_integer ? dm_key_span(set, most_bits) : 0;
    return span > 0 ? span / 64 + 1 : 0; /* with a spare bit, for all values outside the range */
}

void dm_key_set_shape(DmKeySet *set, uint64_t row_count, uint64_t room_bytes, DmArena *arena)
{
    if (set->scanned_rows == 0)
        return;
    if (row_count == 0 || (set->is_integer && set->low > set->high)) {
        set->form = DM_KEYS_NONE;
        return;
    }
    bool is_sent = room_bytes < UINT64_MAX;
    bool pays =
        row_count <= FEW_KEYS || (double) row_count * SCANNED_ROWS_PER_KEY <= set->scanned_rows;
    uint64_t word_count = bitmap_words(set, row_count, is_sent);
    set->form = word_count > 0 ? DM_KEYS_BITMAP : DM_KEYS_BLOOM;
    if (set->form == DM_KEYS_BLOOM)
        word_count = dm_power_of_two(row_count / BLOOM_KEYS_PER_WORD + 2);
    bool is_cheap = set->form == DM_KEYS_BITMAP && !is_sent;
    if (!(pays || is_cheap) || word_count > room_bytes / sizeof *set->words) {
        set->form = set->is_integer ? DM_KEYS_RANGE : DM_KEYS_UNKNOWN;
        return;
    }
    set->word_count = word_count;
    size_t bytes = word_count * sizeof *set->words;
    set->words = memset(dm_alloc_interleaved(arena, bytes), 0, bytes);
}

/* Only the slower hash is the same for a decimal and the numeric that it equals. */
static void hash_values(const DmKeySet *set, const DmVector *values, uint32_t count,
                        uint64_t *hashes)
{
    if (set->is_integer || set->kind == DM_STRING)
        dm_hash_rows(values, 1, count, hashes);
    else
        dm_placement_hash(values, 1, count, hashes);
}

static uint64_t bloom_bits(uint64_t hash)
{
    return UINT64_C(1) << (hash & 63) | UINT64_C(1) << (hash >> 6 & 63) |
           UINT64_C(1) << (hash >> 12 & 63) | UINT64_C(1) << (hash >> 18 & 63);
}

static uint64_t bloom_word(uint64_t hash, uint64_t word_count)
{
    return hash >> 24 & (word_count - 1);
}

static void set_bits(_Atomic uint64_t *word, uint64_t bits)
{
    if (~atomic_load_explicit(word, memory_order_relaxed) & bits)
        atomic_fetch_or_explicit(word, bits, memory_order_relaxed);
}

/* Neighbouring rows often share a word, and then share one atomic operation. */
static void add_to_bitmap(DmKeySet *set, const DmVector *key, const DmRow *picks, uint32_t count)
{
    bool is_narrow = key->type.kind == DM_INT32;
    const void *values = key->values;
    for (uint32_t at = 0; at < count;) {
        uint64_t word = (uint64_t) (dm_integer_at(values, is_narrow, picks[at]) - set->low) / 64;
        uint64_t bits = 0;
        for (; at < count; at++) {
            uint64_t bit = (uint64_t) (dm_integer_at(values, is_narrow, picks[at]) - set->low);
            if (bit / 64 != word)
                break;
            bits |= UINT64_C(1) << bit % 64;
        }
        set_bits(&set->words[word], bits);
    }
}

void dm_key_set_add(DmKeySet *set, const DmVector *key, uint32_t row_count, const DmRow *picks,
                    uint32_t count)
{
    if (set->form == DM_KEYS_BITMAP)
        add_to_bitmap(set, key, picks, count);
    if (set->form != DM_KEYS_BLOOM)
        return;
    uint64_t hashes[DM_BATCH_ROWS];
    hash_values(set, key, row_count, hashes);
    for (uint32_t at = 0; at < count; at++) {
        uint64_t hash = hashes[picks[at]];
        set_bits(&set->words[bloom_word(hash, set->word_count)], bloom_bits(hash));
    }
}

static bool has_bit_between(const DmKeySet *set, uint64_t first, uint64_t last)
{
    const uint64_t *words = (const uint64_t *) set->words;
    uint64_t bits = words[first / 64] & UINT64_MAX << first % 64;
    for (uint64_t word = first / 64; word < last / 64; bits = words[++word]) {
        if (bits)
            return true;
    }
    return bits & UINT64_MAX >> (63 - last % 64);
}

bool dm_key_set_may_overlap(const DmKeySet *set, int64_t low, int64_t high)
{
    DmKeyForm form = dm_key_form(set);
    if (form == DM_KEYS_UNKNOWN || form == DM_KEYS_NONE || !set->is_integer)
        return form != DM_KEYS_NONE;
    low = DM_MAX(low, set->low);
    high = DM_MIN(high, set->high);
    return low <= high &&
           (form != DM_KEYS_BITMAP || (uint64_t) (high - low) > MOST_SEARCHED_BITS ||
            has_bit_between(set, (uint64_t) (low - set->low), (uint64_t) (high - set->low)));
}

DM_INLINE uint32_t select_in_bitmap(const DmKeySet *set, const void *values, bool is_narrow,
                                    const DmRow *selection, uint32_t count, DmRow *kept)
{
    const uint64_t *words = (const uint64_t *) set->words;
    uint64_t low = (uint64_t) set->low;
    uint64_t spare = (uint64_t) set->high - low + 1;
    uint32_t kept_count = 0;
    for (uint32_t at = 0; at < count; at++) {
        uint64_t bit = DM_MIN((uint64_t) dm_integer_at(values, is_narrow, at) - low, spare);
        kept[kept_count] = selection ? selection[at] : (DmRow) at;
        kept_count += (words[bit / 64] >> bit % 64) & 1;
    }
    return kept_count;
}

static uint32_t select_in_bloom(const DmKeySet *set, const DmVector *values, const DmRow *selection,
                                uint32_t count, DmRow *kept)
{
    const uint64_t *words = (const uint64_t *) set->words;
    uint64_t word_count = set->word_count;
    uint64_t hashes[DM_BATCH_ROWS];
    uint32_t kept_count = 0;
    hash_values(set, values, count, hashes);
    for (uint32_t at = 0; at < count; at++) {
        kept[kept_count] = selection ? selection[at] : (DmRow) at;
        kept_count += (~words[bloom_word(hashes[at], word_count)] & bloom_bits(hashes[at])) == 0;
    }
    return kept_count;
}

static uint32_t select_in_range(const DmKeySet *set, const DmVector *values, const DmRow *selection,
                                uint32_t count, DmRow *kept)
{
    uint32_t kept_count = 0;
    for (uint32_t at = 0; at < count; at++) {
        int64_t value = dm_integer_at(values->values, values->type.kind == DM_INT32, at);
        kept[kept_count] = selection ? selection[at] : (DmRow) at;
        kept_count += (value >= set->low) & (value <= set->high);
    }
    return kept_count;
}

uint32_t dm_key_set_select(const DmKeySet *set, const DmVector *values, const DmRow *selection,
                           uint32_t count, DmRow *kept)
{
    switch (set->form) {
    case DM_KEYS_BITMAP:
        return values->type.kind == DM_INT32
                   ? select_in_bitmap(set, values->values, true, selection, count, kept)
                   : select_in_bitmap(set, values->values, false, selection, count, kept);
    case DM_KEYS_BLOOM:
        return select_in_bloom(set, values, selection, count, kept);
    case DM_KEYS_RANGE:
        return select_in_range(set, values, selection, count, kept);
    default:
        assert(set->form == DM_KEYS_NONE);
        return 0;
    }
}
