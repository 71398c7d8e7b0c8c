#include "stripe/symbols.h"

#include <stdlib.h>

#define ROUNDS 6
#define MOST_SINGLE_BYTES 200
#define LEAST_REPEATS 3
#define SLOT_BITS 9
#define UNCHECKED_CODES 256

_Static_assert(DM_EXPANSION_SLACK_BYTES >= (UNCHECKED_CODES + 1) * DM_SYMBOL_BYTES, "see expand");

/* Symbols are found by a hash of their start, in one table for each range of lengths. A table has
 * at most one for each hash, so that a lookup does not loop. */
static const uint32_t least_lengths[] = {2, 3, 6};
#define TABLE_COUNT DM_LENGTH(least_lengths)

typedef struct {
    uint64_t bytes;
    uint64_t mask;
    uint64_t choice; /* its length above its code, so that the greatest is the best; 0 for none */
    uint64_t unused; /* makes the size a power of two */
} Slot;

struct DmCoder {
    DmSymbols symbols;
    uint32_t single_count; /* they have the first codes */
    uint32_t count;
    uint8_t single_codes[256];
    Slot slots[TABLE_COUNT][1 << SLOT_BITS];
};

typedef struct {
    uint64_t bytes;
    uint32_t length;
    uint32_t gain;
} Candidate;

DM_INLINE uint32_t slot_of(uint64_t word, uint32_t length)
{
    uint64_t factor = UINT64_C(0x9e3779b97f4a7c15) << (64 - 8 * length); /* drops the other bytes */
    return (uint32_t) (word * factor >> (64 - SLOT_BITS));
}

DM_INLINE void code_next(const DmCoder *coder, DmCoding *coding)
{
    uint64_t word;
    memcpy(&word, coding->text, sizeof word);
    uint64_t best = 1 << 8 | coder->single_codes[(uint8_t) word];
    for (size_t table = 0; table < TABLE_COUNT; table++) {
        const Slot *slot = &coder->slots[table][slot_of(word, least_lengths[table])];
        uint64_t matches = (word & slot->mask) == slot->bytes;
        best = DM_MAX(best, slot->choice & -matches);
    }
    if (DM_UNLIKELY(best >> 8 > (size_t) (coding->end - coding->text)))
        best = 1 << 8 | coder->single_codes[(uint8_t) word];
    *coding->codes++ = (uint8_t) best;
    coding->text += best >> 8;
}

void dm_coder_compress(const DmCoder *coder, DmCoding *first, DmCoding *second)
{
    DmCoding one = *first;
    DmCoding other = *second;
    while (one.text < one.end && other.text < other.end) {
        code_next(coder, &one);
        code_next(coder, &other);
    }
    while (one.text < one.end)
        code_next(coder, &one);
    while (other.text < other.end)
        code_next(coder, &other);
    *first = one;
    *second = other;
}

static size_t compress_sample(const DmCoder *coder, const char *sample, size_t bytes,
                              uint8_t *codes)
{
    size_t half = bytes / 2;
    DmCoding first = {sample, sample + half, codes};
    DmCoding second = {sample + half, sample + bytes, codes + half};
    dm_coder_compress(coder, &first, &second);
    size_t second_count = (size_t) (second.codes - codes) - half;
    memmove(first.codes, codes + half, second_count);
    return (size_t) (first.codes - codes) + second_count;
}

static void keep_only_singles(DmCoder *coder)
{
    coder->count = coder->single_count;
    memset(coder->slots, 0, sizeof coder->slots);
    for (uint32_t code = coder->count; code < DM_SYMBOL_COUNT; code++)
        coder->symbols.bytes[code] = coder->symbols.lengths[code] = 0;
}

static void add_symbol(DmCoder *coder, const Candidate *symbol)
{
    size_t table = TABLE_COUNT - 1;
    while (table > 0 && least_lengths[table] > symbol->length)
        table--;
    Slot *slot = &coder->slots[table][slot_of(symbol->bytes, least_lengths[table])];
    if (slot->choice != 0)
        return;
    *slot = (Slot){.bytes = symbol->bytes,
                   .mask = UINT64_MAX >> (64 - 8 * symbol->length),
                   .choice = symbol->length << 8 | coder->count};
    coder->symbols.bytes[coder->count] = symbol->bytes;
    coder->symbols.lengths[coder->count++] = (uint8_t) symbol->length;
}

static int by_gain(const void *left, const void *right)
{
    const Candidate *a = left;
    const Candidate *b = right;
    if (a->gain != b->gain)
        return a->gain > b->gain ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

typedef struct {
    uint8_t *codes; /* of the sample */
    size_t code_count;
    uint16_t *pairs; /* all 0 between rounds */
    Candidate *candidates;
} Training;

/* Bytes covered alone would favour long symbols, which leave the text around them ragged. */
static uint32_t gain_of(uint32_t uses, uint32_t length)
{
    return uses * (length + 2);
}

/* Each symbol that the sample used competes with each two that it used in a row. */
static size_t list_candidates(const DmCoder *coder, const Training *training)
{
    const DmSymbols *symbols = &coder->symbols;
    const uint8_t *codes = training->codes;
    uint32_t uses[DM_SYMBOL_COUNT] = {0};
    size_t count = 0;
    for (size_t at = 1; at < training->code_count; at++) {
        uses[codes[at]]++;
        training->pairs[codes[at - 1] << 8 | codes[at]]++;
    }
    for (uint32_t code = coder->single_count; code < coder->count; code++)
        training->candidates[count++] = (Candidate){symbols->bytes[code], symbols->lengths[code],
                                                    gain_of(uses[code], symbols->lengths[code])};
    for (size_t at = 1; at < training->code_count; at++) {
        uint16_t *repeats = &training->pairs[codes[at - 1] << 8 | codes[at]];
        uint32_t first_length = symbols->lengths[codes[at - 1]];
        uint32_t length = first_length + symbols->lengths[codes[at]];
        if (*repeats >= LEAST_REPEATS && length <= DM_SYMBOL_BYTES) {
            training->candidates[count++] = (Candidate){
                symbols->bytes[codes[at - 1]] | symbols->bytes[codes[at]] << 8 * first_length,
                length, gain_of(*repeats, length)};
        }
        *repeats = 0;
    }
    return count;
}

static void improve(DmCoder *coder, const Training *training)
{
    size_t count = list_candidates(coder, training);
    qsort(training->candidates, count, sizeof(Candidate), by_gain);
    keep_only_singles(coder);
    for (size_t at = 0; at < count && coder->count < DM_SYMBOL_COUNT; at++)
        add_symbol(coder, &training->candidates[at]);
}

DmCoder *dm_coder_train(const uint8_t present[256], const char *sample, size_t bytes,
                        DmArena *arena)
{
    assert(bytes <= UINT16_MAX);
    DmCoder *coder = DM_NEW(arena, DmCoder);
    for (uint32_t byte = 0; byte < 256; byte++) {
        if (!present[byte])
            continue;
        coder->single_codes[byte] = (uint8_t) coder->single_count;
        coder->symbols.bytes[coder->single_count] = byte;
        coder->symbols.lengths[coder->single_count++] = 1;
    }
    if (coder->single_count > MOST_SINGLE_BYTES)
        return NULL;
    keep_only_singles(coder);
    Training training = {.codes = dm_alloc(arena, bytes),
                         .pairs = DM_NEW_ARRAY(arena, uint16_t, DM_SYMBOL_COUNT * DM_SYMBOL_COUNT),
                         .candidates =
                             DM_ARRAY(arena, Candidate, DM_SYMBOL_COUNT + bytes / LEAST_REPEATS)};
    DmCoder *best = DM_ARRAY(arena, DmCoder, 1);
    size_t fewest_codes = SIZE_MAX;
    for (int round = 0; round <= ROUNDS; round++) {
        if (round > 0)
            improve(coder, &training);
        training.code_count = compress_sample(coder, sample, bytes, training.codes);
        if (training.code_count < fewest_codes) {
            fewest_codes = training.code_count;
            *best = *coder;
        }
    }
    return fewest_codes <= bytes / 3 * 2 ? best : NULL;
}

const DmSymbols *dm_coder_symbols(const DmCoder *coder)
{
    return &coder->symbols;
}

bool dm_symbols_expand(const DmSymbols *restrict symbols, const uint8_t *restrict codes,
                       size_t count, char *restrict text, size_t bytes)
{
    size_t made_bytes = 0;
    size_t at = 0;
    while (at < count && made_bytes <= bytes) {
#pragma GCC unroll 8
        for (size_t stop = DM_MIN(count, at + UNCHECKED_CODES); at < stop; at++) {
            memcpy(text + made_bytes, &symbols->bytes[codes[at]], DM_SYMBOL_BYTES);
            made_bytes += symbols->lengths[codes[at]];
        }
    }
    return made_bytes == bytes;
}
