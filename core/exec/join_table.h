/* join_table.h: the table that a join builds once and then only reads.
 *
 * Workers first collect rows, each into a store of its own. The directory is then sized exactly,
 * and filled with pointers by compare-and-swap. Rows of one slot form a chain. If a single integer
 * key is dense, the directory is indexed by the key itself, and nothing is hashed or compared.
 *
 * Ownership: everything lives in the operator's arenas.
 * Threads:   many add; then one sizes; then many insert; then many probe. */
#ifndef DM_JOIN_TABLE_H
#define DM_JOIN_TABLE_H

#include "exec/operator.h"
#include "exec/rows.h"

/* The start of each row. */
typedef struct {
    char *next;
} DmJoinRow;

/* The values of one integer key, for the scans on the probe side. */
typedef struct {
    int64_t low; /* above `high` if there are none */
    int64_t high;
    _Atomic uint64_t
        *bits; /* one for each value from `low` to `high` + 1; NULL if they are too many */
    bool wanted;
} DmKeySet;

typedef struct {
    DmOperator base; /* the sink of the build side */
    DmLayout layout; /* the keys come first */
    uint32_t key_count;
    DmExprList values;       /* of each field but the flag below */
    uint32_t matched_offset; /* of a flag, if the join needs to know which rows found a match */
    DmKeySet *key_sets;

    DmRowStore pages; /* of all workers */
    uint64_t row_count;
    _Atomic(uintptr_t) *directory;
    bool is_dense;
    uint64_t slot_count;
    uint32_t hash_shift;
    atomic_bool has_null_key;
    atomic_bool has_chains; /* some slot holds more than one row */
    bool is_complete;
} DmJoinTable;

/* Compiles the build side of `join`, up to the complete table. */
DmJoinTable *dm_join_table_compile(DmSite site, const DmNode *join);

/* The field that holds a column of the build side. */
const DmField *dm_join_table_field(const DmJoinTable *table, DmColumn column);

/* Lists the rows of a batch that may have a match, each with the first row of its chain. */
uint32_t dm_join_table_find(const DmJoinTable *table, const DmVector *keys, uint32_t count,
                            DmRow *picks, char **chains, DmArena *scratch);

#endif
