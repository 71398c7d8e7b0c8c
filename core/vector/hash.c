#include "vector/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "vector/kernels.h"
#include "vector/key_words.h"

static void string_words(const DmString *strings, uint32_t count, uint64_t *words)
{
    for (uint32_t row = 0; row < count; row++) {
        const DmString *string = &strings[row];
        if (string->length > DM_STRING_INLINE_BYTES) {
            words[row] = XXH3_64bits(string->pointer, string->length);
        } else {
            DmUint128 product = (DmUint128) string->words[0] * DM_HASH_FIRST_FACTOR;
            words[row] = (uint64_t) product ^ (uint64_t) (product >> 64) ^ string->words[1];
        }
    }
}

static void mix_in(const DmVector *key, uint32_t count, bool is_first, uint64_t *hashes)
{
    DmKind kind = key->type.kind;
    if (dm_kind_is_integral(kind) && !key->nulls) {
        if (kind == DM_INT32)
            dm_kernels()->hash32(key->values, count, is_first, hashes);
        else
            dm_kernels()->hash64(key->values, count, is_first, hashes);
        return;
    }
    uint64_t words[DM_BATCH_ROWS];
    if (kind == DM_STRING)
        string_words(key->values, count, words);
    else if (kind == DM_DECIMAL)
        memcpy(words, key->values, count * sizeof *words);
    else
        dm_key_words(key, count, words);
    dm_mark_null_words(key, count, words);
    dm_kernels()->hash64(words, count, is_first, hashes);
}

void dm_hash_rows(const DmVector *keys, uint32_t key_count, uint32_t count, uint64_t *hashes)
{
    for (uint32_t first = 0; first < count; first += DM_BATCH_ROWS) {
        uint32_t rows = DM_MIN(count - first, DM_BATCH_ROWS);
        if (key_count == 0)
            memset(hashes + first, 0, rows * sizeof *hashes);
        for (uint32_t i = 0; i < key_count; i++) {
            DmVector key = dm_vector_skip(&keys[i], first);
            mix_in(&key, rows, i == 0, hashes + first);
        }
    }
}
