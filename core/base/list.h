/* list.h: growable arrays in an arena. A zeroed list is empty. Copying a list shares its items. */
#ifndef DM_LIST_H
#define DM_LIST_H

#include "base/arena.h"

#define DM_LIST(Item)                                                                              \
    struct {                                                                                       \
        Item *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        uint32_t count;                                                                            \
        uint32_t capacity;                                                                         \
    }

static inline void *dm_list_make_room(DmArena *arena, void *items, uint32_t count,
                                      uint32_t *capacity, size_t item_bytes)
{
    if (count < *capacity)
        return items;
    uint32_t larger_capacity = DM_MAX(count * 2, 4);
    void *larger = dm_alloc(arena, larger_capacity * item_bytes);
    *capacity = larger_capacity;
    return items ? memcpy(larger, items, count * item_bytes) : larger;
}

/* The item is evaluated first, so it may itself append to the list. */
#define DM_APPEND(arena, list, ...)                                                                \
    do {                                                                                           \
        __typeof__(*(list).items) appended_ = (__VA_ARGS__);                                       \
        (list).items = dm_list_make_room(arena, (list).items, (list).count, &(list).capacity,      \
                                         sizeof(__typeof__(appended_)));                           \
        (list).items[(list).count++] = appended_;                                                  \
    } while (0)

/* `item` points at each element in turn. The list must not grow meanwhile. */
#define DM_EACH(item, list)                                                                        \
    for (__auto_type item = (list).items; /* NOLINT(bugprone-macro-parentheses) */                 \
         (item) && (item) < (list).items + (list).count; (item)++)

#endif
