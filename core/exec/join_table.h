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

#include "exec/join_merge.h"
#include "exec/key_set.h"
#include "exec/operator.h"
#include "exec/rows.h"

/* The start of each row. */
typedef struct {
    char *next;
} DmJoinRow;

typedef struct {
    DmOperator base; /* the sink of the build side */
    DmLayout layout; /* the keys come first */
    uint32_t key_count;
    DmExprList values;       /* of each field but the flag below */
    uint32_t matched_offset; /* of a flag, if the join needs to know which rows found a match */
    DmKeySet *key_sets;      /* of this node's rows */
    DmKeySet *far_key_sets;  /* of all segments' rows; NULL unless they are exchanged */

    DmRowStore pages; /* of all workers */
    uint64_t row_count;
    _Atomic(uintptr_t) *directory;
    DmMerge *merge; /* instead, in a merge join */
    bool is_dense;
    uint64_t slot_count;
    uint32_t hash_shift;
    atomic_bool has_null_key;
    atomic_bool has_chains; /* some slot holds more than one row */
    bool is_complete;
} DmJoinTable;

/* Compiles the build side of `join`, up to the complete table. */
DmJoinTable *dm_join_table_compile(DmSite site, const DmNode *join);

/* Adds the phases that make `far_key_sets`. */
void dm_compile_key_exchange(DmSite site, DmJoinTable *table);

/* The set that a scan is to apply, or NULL if the join runs on other nodes only. */
const DmKeySet *dm_keys_for_filter(DmSite site, const DmRuntimeFilter *filter);

/* Adds the keys of one page's rows to those of `sets` that have bits. */
void dm_join_table_add_keys(const DmJoinTable *table, uint32_t page, DmKeySet *sets,
                            DmArena *scratch);

/* The field that holds a column of the build side. */
const DmField *dm_join_table_field(const DmJoinTable *table, DmColumn column);

/* Lists the rows of a batch that may have a match, each with the first row of its chain. */
uint32_t dm_join_table_find(const DmJoinTable *table, const DmVector *keys, uint32_t count,
                            DmRow *picks, char **chains, DmArena *scratch);

#endif
