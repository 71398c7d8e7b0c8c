/* heap_fork.h: reads a table's hot rows a block at a time, for upkeep and statistics. */
#ifndef DAMSON_HEAP_FORK_H
#define DAMSON_HEAP_FORK_H

#include "executor/tuptable.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

/* The true size, also while ANALYZE is being told another. */
BlockNumber damson_heap_fork_blocks(Relation table);

/* The slot holds the row and its TID until the visitor returns, which may delete the row. */
typedef void (*DamsonHotVisitor)(void *state, TupleTableSlot *slot);

typedef struct {
    Relation table;
    Snapshot snapshot;      /* NULL for the undeleted rows that were inserted before the horizon */
    TransactionId horizon;  /* unused with a snapshot */
    DamsonHotVisitor visit; /* NULL to count only */
    void *state;
} DamsonHotReader;

/* Returns how many rows it found. */
uint32 damson_read_hot_block(const DamsonHotReader *reader, BlockNumber block);

uint64 damson_count_hot_rows(Relation table, Snapshot snapshot);

/* What a lazy VACUUM would free now. */
typedef struct {
    uint64 dead_rows;
    BlockNumber spare_blocks; /* at the end, with no row that anybody needs */
} DamsonHeapWaste;

DamsonHeapWaste damson_heap_waste(Relation table);

#endif
