/* join_index.h: finds a join's build rows by their keys.
 *
 * The rows come first. The directory is then sized exactly, and filled with pointers by
 * compare-and-swap. Rows of one slot form a chain. If a single integer key is dense, the directory
 * is indexed by the key itself, and nothing is hashed or compared.
 *
 * Ownership: everything lives in the caller's arenas.
 * Threads:   one sizes; then many clear; then many insert; then many find. */
#ifndef DM_JOIN_INDEX_H
#define DM_JOIN_INDEX_H

#include "exec/join_merge.h"
#include "exec/key_set.h"
#include "exec/rows.h"

/* The start of each row. */
typedef struct {
    char *next;
} DmJoinRow;

typedef struct {
    const DmLayout *layout; /* the keys come first */
    uint32_t key_count;
    uint64_t seed;
    bool is_shared; /* by all workers */
    DmRowStore pages;
    uint64_t row_count;

    _Atomic(uintptr_t) *directory;
    DmMerge *merge; /* instead, in a merge join that has not spilled */
    bool is_dense;
    int64_t low; /* of a dense key */
    uint64_t slot_count;
    uint32_t hash_shift;
    atomic_bool has_chains; /* some slot holds more than one row */
} DmJoinIndex;

/* Some rows' keys, with a list of the rows in which none is NULL. */
typedef struct {
    const DmVector *keys;
    uint32_t row_count;
    DmRow *picks;
    uint32_t count;
} DmKeyBatch;

DmKeyBatch dm_key_batch(const DmVector *keys, uint32_t key_count, uint32_t row_count,
                        DmArena *scratch);

/* What a hashed directory for so many rows takes from an arena. */
uint64_t dm_directory_bytes(uint64_t row_count);

/* `range` covers the first key. A dense directory takes at most `room_bytes`, or as much as a
 * hashed one would. Returns the number of its parts, each of which is then to be cleared. */
uint32_t dm_join_index_size(DmJoinIndex *index, const DmKeySet *range, uint64_t room_bytes,
                            DmArena *arena);
void dm_join_index_clear(DmJoinIndex *index, uint32_t part);

DmKeyBatch dm_join_index_keys(const DmJoinIndex *index, uint32_t page, DmArena *scratch);

/* Returns the page's keys. */
DmKeyBatch dm_join_index_insert(DmJoinIndex *index, uint32_t page, DmArena *scratch);

/* Lists the rows of a batch that may have a match, each with the first row of its chain. */
uint32_t dm_join_index_find(const DmJoinIndex *index, const DmVector *keys, uint32_t count,
                            DmRow *picks, char **chains, DmArena *scratch);

#endif
