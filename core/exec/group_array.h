/* group_array.h: pointers to groups, indexed by an integer key that stays within a narrow range.
 *
 * Ownership: it lives in the given arena. A zeroed one is valid, and covers nothing.
 * Threads:   one at a time. */
#ifndef DM_GROUP_ARRAY_H
#define DM_GROUP_ARRAY_H

#include "vector/vector.h"

typedef struct {
    char **slots; /* NULL where a key has no group yet */
    uint64_t slot_count;
    uint64_t low; /* the first slot's key; arithmetic on keys wraps */
    bool has_forgotten;
} DmGroupArray;

typedef struct {
    double expected_groups;
    uint64_t most_bytes;
    bool may_forget; /* its groups, so as to follow keys that come in order */
} DmGroupArrayLimits;

/* Gives each of the keys a slot, or returns false and changes nothing. */
bool dm_group_array_cover(DmGroupArray *array, const DmVector *key, uint32_t count,
                          DmGroupArrayLimits limits, DmArena *arena);

#endif
