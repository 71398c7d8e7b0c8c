/* row_set.h: sets of row ids (table/tid.h), as a bitmap for each block of 2,048 ids.
 *
 * Ownership: everything is palloc'd. */
#ifndef DAMSON_REWRITE_ROW_SET_H
#define DAMSON_REWRITE_ROW_SET_H

#include "utils/hsearch.h"

#include "table/capture.h"
#include "table/marks.h"

#define DAMSON_BLOCK_IDS DAMSON_COLD_ROWS_PER_BLOCK

typedef struct {
    int64 first; /* a multiple of DAMSON_BLOCK_IDS */
    uint64 rows[DAMSON_BLOCK_WORDS];
} DamsonRowBlock;

/* The blocks are in order. */
typedef struct {
    DamsonRowBlock *blocks;
    size_t count;
} DamsonRowSet;

HTAB *damson_gather_rows(void);
void damson_gather_change(HTAB *gathered, const DamsonChange *change);

/* Frees what was gathered. */
DamsonRowSet damson_gathered_rows(HTAB *gathered);

#endif
