#include "exec/group_array.h"

#include "exec/key_set.h"

#define LEAST_SLOTS ((uint64_t) 1 << 10)
#define MOST_SLOTS ((uint64_t) 1 << 20)
#define SLIDING_SLOTS ((uint64_t) 1 << 15)
#define SLOTS_PER_GROUP 16

/* So many rows are enough to rule out keys that are far apart. */
#define FEW_ROWS 16

typedef struct {
    int64_t low;
    int64_t high;
} Range;

static Range range_of(const DmVector *key, uint32_t count)
{
    const int32_t *narrow = key->values;
    const int64_t *wide = key->values;
    if (key->type.kind == DM_INT32) {
        int32_t low = INT32_MAX;
        int32_t high = INT32_MIN;
        for (uint32_t row = 0; row < count; row++) {
            low = DM_MIN(low, narrow[row]);
            high = DM_MAX(high, narrow[row]);
        }
        return (Range){low, high};
    }
    Range range = {INT64_MAX, INT64_MIN};
    for (uint32_t row = 0; row < count; row++)
        range = (Range){DM_MIN(range.low, wide[row]), DM_MAX(range.high, wide[row])};
    return range;
}

/* The slots are a power of two, so the bits of all offsets together tell. */
DM_INLINE bool covers(const DmGroupArray *array, const void *values, bool is_narrow, uint32_t count)
{
    uint64_t bits = 0;
    for (uint32_t row = 0; row < count; row++)
        bits |= (uint64_t) dm_integer_at(values, is_narrow, row) - array->low;
    return bits < array->slot_count;
}

static void slide(DmGroupArray *array, uint64_t low, DmArena *arena)
{
    array->has_forgotten |= array->slots != NULL;
    if (!array->slots || array->slot_count != SLIDING_SLOTS)
        array->slots = DM_ARRAY(arena, char *, SLIDING_SLOTS);
    memset(array->slots, 0, SLIDING_SLOTS * sizeof *array->slots);
    array->slot_count = SLIDING_SLOTS;
    array->low = low;
}

/* The old slots and the keys from `low` to `low + width` end up in the middle. */
static bool grow(DmGroupArray *array, uint64_t low, uint64_t width, uint64_t most_slots,
                 DmArena *arena)
{
    DmGroupArray old = *array;
    if (old.slots) {
        uint64_t start = (int64_t) (low - old.low) < 0 ? low : old.low;
        if (low - start >= most_slots || old.low - start >= most_slots)
            return false;
        width = DM_MAX(low - start + width, old.low - start + old.slot_count - 1);
        low = start;
    }
    uint64_t slot_count = DM_MAX(dm_power_of_two(width + width / 8 + 1), LEAST_SLOTS);
    if (slot_count > most_slots)
        return false;
    array->slots = DM_NEW_ARRAY(arena, char *, slot_count);
    array->slot_count = slot_count;
    array->low = low - (slot_count - width - 1) / 2;
    if (old.slots)
        memcpy(array->slots + (old.low - array->low), old.slots,
               old.slot_count * sizeof *old.slots);
    return true;
}

static uint64_t width_of(Range range)
{
    return (uint64_t) range.high - (uint64_t) range.low;
}

bool dm_group_array_cover(DmGroupArray *array, const DmVector *key, uint32_t count,
                          DmGroupArrayLimits limits, DmArena *arena)
{
    DmKind kind = key->type.kind;
    if (key->nulls || (kind != DM_INT32 && kind != DM_INT64))
        return false;
    double wanted_slots = limits.expected_groups * SLOTS_PER_GROUP + LEAST_SLOTS;
    uint64_t most_slots = DM_MIN(dm_power_of_two((uint64_t) DM_MIN(wanted_slots, MOST_SLOTS)),
                                 limits.most_bytes / sizeof *array->slots);
    if (width_of(range_of(key, DM_MIN(count, FEW_ROWS))) >= most_slots)
        return false;
    if (kind == DM_INT32 ? covers(array, key->values, true, count)
                         : covers(array, key->values, false, count))
        return true;
    Range range = range_of(key, count);
    uint64_t width = width_of(range);
    if (limits.may_forget && width < SLIDING_SLOTS / 2 && array->slot_count <= SLIDING_SLOTS &&
        SLIDING_SLOTS <= most_slots) {
        slide(array, (uint64_t) range.low, arena);
        return true;
    }
    return width < most_slots && grow(array, (uint64_t) range.low, width, most_slots, arena);
}
