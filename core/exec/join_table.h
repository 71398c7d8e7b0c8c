/* join_table.h: the build side of a join, which is made once and then only read.
 *
 * Workers collect rows, each into a store of its own, and then index them all together.
 *
 * If the rows outgrow their room, all go to tapes instead, partitioned by their keys' hash. As many
 * partitions as fit are then read back and indexed. The others *wait* for join_spill.c. A join
 * without keys has one partition.
 *
 * Ownership: everything but the tapes lives in the operator's arenas.
 * Threads:   many add; then one sizes; then many insert; then many probe. */
#ifndef DM_JOIN_TABLE_H
#define DM_JOIN_TABLE_H

#include "exec/join_index.h"
#include "exec/operator.h"
#include "exec/tape.h"

typedef struct {
    DmOperator base; /* the sink of the build side */
    DmLayout layout; /* the keys come first */
    uint32_t key_count;
    DmExprList values;       /* of each field but the flag below */
    DmType *types;           /* of the values */
    uint32_t matched_offset; /* of a flag, if the join needs to know which rows found a match */
    DmKeySet *key_sets;      /* of this node's rows */
    DmKeySet *far_key_sets;  /* of all segments' rows; NULL unless they are exchanged */

    uint64_t row_count; /* the spilled ones included */
    DmJoinIndex index;  /* of those in memory */
    atomic_bool has_null_key;
    bool is_complete;

    atomic_bool has_spilled;
    DmTape partitions[DM_DEALT_TAPES]; /* of the values */
    bool waits[DM_DEALT_TAPES];
} DmJoinTable;

/* Compiles the build side of `join`, up to the complete table. */
DmJoinTable *dm_join_table_compile(DmSite site, const DmNode *join);

/* Adds the phases that make `far_key_sets`. */
void dm_compile_key_exchange(DmSite site, DmJoinTable *table);

/* The set that a scan is to apply, or NULL if the join runs on other nodes only. */
const DmKeySet *dm_keys_for_filter(DmSite site, const DmRuntimeFilter *filter);

/* The rows come in pieces: the pages in memory, and the partitions that wait. The second adds the
 * keys of one piece to those of `sets` that have bits. */
uint32_t dm_join_table_piece_count(const DmJoinTable *table);
void dm_join_table_add_keys(DmJoinTable *table, DmWorker *worker, uint32_t piece, DmKeySet *sets);

/* The field that holds a column of the build side. */
const DmField *dm_join_table_field(const DmJoinTable *table, DmColumn column);

/* Copies a batch of the values to new rows. */
void dm_join_table_store(DmJoinTable *table, const DmVector *vectors, uint32_t count,
                         DmRowStore *store, DmArena *arena, DmArena *scratch);

/* About what a tape's rows would take in memory, with their directory. */
uint64_t dm_join_table_bytes_for(const DmJoinTable *table, const DmTape *tape);

/* Each row's partition at `depth`, out of 2^bits. A row with a NULL key, which matches nothing, is
 * DM_NOT_DEALT. */
uint8_t *dm_join_partitions(const DmJoinTable *table, const DmVector *keys, uint32_t count,
                            uint32_t depth, uint32_t bits, DmArena *scratch);

/* Writes a batch of the values to their partitions. */
void dm_join_table_deal(DmJoinTable *table, DmOperator *op, DmWorker *worker, DmDealer *dealer,
                        const DmVector *vectors, uint32_t count, uint32_t depth, uint32_t bits,
                        DmArena *scratch);

#endif
