#include "vector/placement.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "vector/float_bits.h"
#include "vector/key_words.h"
#include "vector/numeric.h"

#define NULL_WORD UINT64_C(0x6e756c6c6e756c6c)

void dm_key_words(const DmVector *key, uint32_t count, uint64_t *restrict words)
{
    const void *values = key->values;
    switch (key->type.kind) {
    case DM_BOOL:
        for (uint32_t row = 0; row < count; row++)
            words[row] = ((const uint8_t *) values)[row];
        break;
    case DM_INT32:
        for (uint32_t row = 0; row < count; row++)
            words[row] = (uint64_t) ((const int32_t *) values)[row];
        break;
    case DM_INT64:
        memcpy(words, values, count * sizeof *words);
        break;
    case DM_FLOAT32:
        for (uint32_t row = 0; row < count; row++)
            words[row] = dm_canonical_float_bits(((const float *) values)[row]);
        break;
    case DM_FLOAT64:
        for (uint32_t row = 0; row < count; row++)
            words[row] = dm_canonical_float_bits(((const double *) values)[row]);
        break;
    case DM_DECIMAL:
        dm_decimal_residues(values, key->type.scale, count, words);
        break;
    case DM_NUMERIC:
        dm_numeric_residues(values, count, words);
        break;
    default:
        for (uint32_t row = 0; row < count; row++) {
            const DmString *string = (const DmString *) values + row;
            words[row] = XXH3_64bits(dm_string_bytes(string), string->length);
        }
    }
}

static void mark_null_words(const DmVector *key, uint32_t count, uint64_t *restrict words)
{
    const uint8_t *nulls = key->nulls;
    for (uint32_t row = 0; nulls && row < count; row++)
        words[row] ^= (words[row] ^ NULL_WORD) & -(uint64_t) nulls[row];
}

static void mix_in(const DmVector *key, uint32_t count, uint64_t *hashes)
{
    uint64_t words[DM_BATCH_ROWS];
    dm_key_words(key, count, words);
    mark_null_words(key, count, words);
    for (uint32_t row = 0; row < count; row++) {
        uint64_t x = hashes[row] + words[row] + UINT64_C(0x9e3779b97f4a7c15);
        x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
        x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
        hashes[row] = x ^ x >> 31;
    }
}

void dm_placement_hash(const DmVector *keys, uint32_t key_count, uint32_t count, uint64_t *hashes)
{
    for (uint32_t first = 0; first < count; first += DM_BATCH_ROWS) {
        uint32_t rows = DM_MIN(count - first, DM_BATCH_ROWS);
        memset(hashes + first, 0, rows * sizeof *hashes);
        for (uint32_t i = 0; i < key_count; i++) {
            DmVector key = dm_vector_skip(&keys[i], first);
            mix_in(&key, rows, hashes + first);
        }
    }
}

uint32_t dm_placement_segment(uint64_t hash, uint32_t segment_count)
{
    int64_t segment = 0;
    for (int64_t next = 0; next < segment_count;) {
        segment = next;
        hash = hash * UINT64_C(2862933555777941757) + 1;
        double stride = (double) (INT64_C(1) << 31) / (double) (int64_t) ((hash >> 33) + 1);
        next = (int64_t) ((double) (segment + 1) * stride);
    }
    return (uint32_t) segment;
}
