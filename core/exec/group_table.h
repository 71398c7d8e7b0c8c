/* group_table.h: one worker's groups, found by their keys.
 *
 * Rows go straight into the partition that their hash names, and the directory only points at
 * them. It can therefore be emptied to stay in the CPU's cache; a group may then get several rows,
 * which the merge of its partition combines. While a lone integer key stays within a narrow range,
 * an array stands in for the directory.
 *
 * Threads: one, until all input has been seen. */
#ifndef DM_GROUP_TABLE_H
#define DM_GROUP_TABLE_H

#include "exec/group_array.h"
#include "exec/rows.h"

#define DM_PARTITION_BITS 6
#define DM_PARTITION_COUNT (1 << DM_PARTITION_BITS)

/* The start of each row. */
typedef struct {
    uint64_t hash;
} DmGroupRow;

typedef struct {
    DmLayout *layout; /* the keys come first */
    uint32_t key_count;
    const char *blank_row;
    double expected_groups;
    uint64_t seed;
    uint64_t most_array_bytes;
} DmGroupShape;

typedef struct {
    const DmGroupShape *shape;
    DmArena *arena;
    DmArena *directory_arena; /* holds nothing else */
    DmRowStore partitions[DM_PARTITION_COUNT];
    uint64_t row_count;
    bool has_duplicates;
    uintptr_t *directory;
    uint64_t slot_count;
    uint64_t used_slots;
    /* The groups of combinations of dictionary codes, while the dictionaries stay the same. */
    char **by_codes;
    uint64_t *dictionary_ids;
    DmGroupArray array;
} DmGroupTable;

/* The row of each input row's group, which is made if there is none. */
char **dm_group_table_find(DmGroupTable *table, const DmVector *keys, uint32_t count,
                           DmArena *scratch);

/* What it will hold once it has made room for another batch, beyond what any table needs. */
uint64_t dm_group_table_bytes(const DmGroupTable *table);

/* Forgets all groups, and releases both arenas. */
void dm_group_table_clear(DmGroupTable *table);

#endif
