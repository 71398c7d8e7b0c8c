#include "vector/hash.h"

#include <gmp.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "vector/kernels.h"
#include "vector/key_words.h"
#include "vector/numeric_layout.h"

/* A limb holds more than 19 digits. */
#define MOST_LIMBS ((DM_NUMERIC_MAX_INTEGER_DIGITS + DM_NUMERIC_MAX_SCALE) / 19 + 2)

/* Two words as one. The factor hides what a change in `first` does, so `second` cannot undo it. */
static uint64_t fold(uint64_t seed, uint64_t first, uint64_t second)
{
    DmUint128 product = (DmUint128) (first ^ seed) * ((seed * DM_HASH_FIRST_FACTOR) | 1);
    return (uint64_t) product ^ (uint64_t) (product >> 64) ^ second;
}

static void string_words(uint64_t seed, const DmString *strings, uint32_t count, uint64_t *words)
{
    for (uint32_t row = 0; row < count; row++) {
        const DmString *string = &strings[row];
        words[row] = string->length > DM_STRING_INLINE_BYTES
                         ? XXH3_64bits_withSeed(string->pointer, string->length, seed)
                         : fold(seed, string->words[0], string->words[1]);
    }
}

/* Of a value that has no trailing zeros after the point. */
static uint64_t trimmed_word(uint64_t seed, const uint64_t *limbs, uint32_t limb_count,
                             bool is_negative, uint32_t scale)
{
    uint64_t magnitude =
        limb_count > 1 ? XXH3_64bits_withSeed(limbs, limb_count * sizeof *limbs, seed) : limbs[0];
    return fold(seed, scale * 2 + is_negative, magnitude);
}

static uint64_t wide_numeric_word(uint64_t seed, const uint64_t *magnitude, uint32_t limb_count,
                                  bool is_negative, uint32_t scale)
{
    uint64_t limbs[MOST_LIMBS];
    assert(limb_count <= MOST_LIMBS);
    limbs[0] = 0;
    memcpy(limbs, magnitude, limb_count * sizeof *limbs);
    for (uint32_t digits = 16; digits > 0; digits /= 4) {
        uint64_t divisor = (uint64_t) dm_powers_of_ten[digits];
        for (; scale >= digits && mpn_mod_1(limbs, limb_count, divisor) == 0; scale -= digits)
            mpn_divexact_1(limbs, limbs, DM_MAX(limb_count, 1), divisor);
    }
    while (limb_count > 1 && limbs[limb_count - 1] == 0)
        limb_count--;
    return trimmed_word(seed, limbs, limb_count, is_negative, scale);
}

/* The placement hash's residues would be simpler, but anyone can list values that share one. */
static uint64_t numeric_word(uint64_t seed, DmNumeric value)
{
    if (dm_numeric_is_special(value))
        return fold(~seed, dm_numeric_tag(value), 0);
    uint32_t scale = dm_numeric_scale(value);
    if (!dm_numeric_is_small(value)) {
        const DmLargeNumeric *large = dm_large(value);
        return wide_numeric_word(seed, large->limbs, dm_large_limb_count(large), large->size < 0,
                                 scale);
    }
    DmInt128 unscaled = dm_small_unscaled(value);
    DmUint128 magnitude = dm_magnitude(unscaled);
    uint64_t limbs[2] = {(uint64_t) magnitude, (uint64_t) (magnitude >> 64)};
    if (limbs[1] != 0)
        return wide_numeric_word(seed, limbs, 2, unscaled < 0, scale);
    for (; scale >= 4 && limbs[0] % 10000 == 0; scale -= 4)
        limbs[0] /= 10000;
    for (; scale > 0 && limbs[0] % 10 == 0; scale--)
        limbs[0] /= 10;
    return trimmed_word(seed, limbs, 1, unscaled < 0, scale);
}

static void key_words(uint64_t seed, const DmVector *key, uint32_t count, uint64_t *restrict words)
{
    DmKind kind = key->type.kind;
    const uint8_t *nulls = key->nulls;
    if (kind == DM_STRING) {
        string_words(seed, key->values, count, words);
    } else if (kind == DM_NUMERIC) {
        for (uint32_t row = 0; row < count; row++)
            words[row] = numeric_word(seed, ((const DmNumeric *) key->values)[row]);
    } else if (kind == DM_DECIMAL) {
        memcpy(words, key->values, count * sizeof *words);
    } else {
        dm_key_words(key, count, words);
    }
    uint64_t null_word = fold(~seed, 0, DM_HASH_SECOND_FACTOR);
    for (uint32_t row = 0; nulls && row < count; row++)
        words[row] ^= (words[row] ^ null_word) & -(uint64_t) nulls[row];
}

static void mix_in(uint64_t seed, const DmVector *key, uint32_t count, bool is_first,
                   uint64_t *hashes)
{
    DmKind kind = key->type.kind;
    const uint64_t *start = is_first ? &seed : NULL;
    uint64_t words[DM_BATCH_ROWS];
    if (!dm_kind_is_integral(kind) || key->nulls) {
        key_words(seed, key, count, words);
        dm_kernels()->hash64(words, count, start, hashes);
    } else if (kind == DM_INT32) {
        dm_kernels()->hash32(key->values, count, start, hashes);
    } else {
        dm_kernels()->hash64(key->values, count, start, hashes);
    }
}

void dm_hash_rows_seeded(uint64_t seed, const DmVector *keys, uint32_t key_count, uint32_t count,
                         uint64_t *hashes)
{
    seed = (seed ^ DM_HASH_SEED) * DM_HASH_SECOND_FACTOR; /* so that small ones do as well */
    for (uint32_t first = 0; first < count; first += DM_BATCH_ROWS) {
        uint32_t rows = DM_MIN(count - first, DM_BATCH_ROWS);
        if (key_count == 0)
            memset(hashes + first, 0, rows * sizeof *hashes);
        for (uint32_t i = 0; i < key_count; i++) {
            DmVector key = dm_vector_skip(&keys[i], first);
            mix_in(seed, &key, rows, i == 0, hashes + first);
        }
    }
}

void dm_hash_rows(const DmVector *keys, uint32_t key_count, uint32_t count, uint64_t *hashes)
{
    dm_hash_rows_seeded(0, keys, key_count, count, hashes);
}
