/* key_set.h: the values of one of a join's build keys, as a filter for the scans on its probe side.
 * It may let other values through, NULL among them, but never drops one of its own.
 *
 * Ownership: the bits live in the arena that shaped the set.
 * Threads:   one shapes; then many add; then one completes; then many select. */
#ifndef DM_KEY_SET_H
#define DM_KEY_SET_H

#include "exec/query.h"

typedef struct {
    DmKind kind;
    bool is_integer;     /* so that the range holds for any column that the key equals */
    double scanned_rows; /* estimated, of the scans that apply it */
    int64_t low;         /* of an integral key; above `high` if there are none */
    int64_t high;
    DmKeyForm form;
    _Atomic uint64_t *words; /* of a bitmap or a Bloom filter */
    uint64_t word_count;
    bool is_complete;
} DmKeySet;

/* An empty one for each key. */
DmKeySet *dm_key_sets_create(DmArena *arena, DmExprList keys);

/* How many values lie between the ends, if that is at most `most`; else 0. */
uint64_t dm_key_span(const DmKeySet *set, uint64_t most);

/* Picks the form, once the range is known. `room_bytes` is UINT64_MAX for a set that stays on its
 * node. Equal arguments give equal shapes on every node. */
void dm_key_set_shape(DmKeySet *set, uint64_t row_count, uint64_t room_bytes, DmArena *arena);

/* Adds the picked ones of `row_count` values. None of those may be NULL. */
void dm_key_set_add(DmKeySet *set, const DmVector *key, uint32_t row_count, const DmRow *picks,
                    uint32_t count);

static inline DmKeyForm dm_key_form(const DmKeySet *set)
{
    return set->is_complete ? set->form : DM_KEYS_UNKNOWN;
}

/* False if it is sure to have no key within the range. */
bool dm_key_set_may_overlap(const DmKeySet *set, int64_t low, int64_t high);

/* `values` are dense, and `selection` only names their rows for `kept`, which may be the same
 * array. Their type may be a wider or narrower one than the key's. The form must be known. */
uint32_t dm_key_set_select(const DmKeySet *set, const DmVector *values, const DmRow *selection,
                           uint32_t count, DmRow *kept);

DM_INLINE int64_t dm_integer_at(const void *values, bool is_narrow, uint32_t row)
{
    return is_narrow ? ((const int32_t *) values)[row] : ((const int64_t *) values)[row];
}

#endif
