/* tid.h: the three names of a row.
 *
 * A *TID* is what indexes and the executor use on the node that stores the row. A hot row has its
 * heap TID. Cold rows are numbered, per table and node, and their TIDs have the block's top bit
 * set. This is a stored format.
 * A *row id* adds the segment, and is what the engine carries. Those of a stripe are consecutive.
 * A *shell TID* is a row id dressed as a TID, for the coordinator's executor. */
#ifndef DAMSON_TID_H
#define DAMSON_TID_H

#include "storage/itemptr.h"

#include "plan/row_id.h"

#define DAMSON_COLD_BLOCK_BIT ((BlockNumber) 1 << 31)
#define DAMSON_COLD_ROWS_PER_BLOCK 2048

/* Bounds cold rows' numbers. In a row id, it is also the bit that marks them. */
#define DAMSON_COLD_ROW_LIMIT ((uint64) 1 << (DM_ROW_PLACE_BITS - 1))

/* In a hot row's id. That leaves room for a heap fork of 4 TB. */
#define DAMSON_HOT_OFFSET_BITS 9
#define DAMSON_SHELL_OFFSET_BITS 15

StaticAssertDecl(BLCKSZ == 8192, "the offsets of hot and cold rows fit only the usual block size");

static inline bool damson_is_cold(const ItemPointerData *tid)
{
    return (ItemPointerGetBlockNumberNoCheck(tid) & DAMSON_COLD_BLOCK_BIT) != 0;
}

static inline ItemPointerData damson_cold_tid(uint64 number)
{
    ItemPointerData tid;
    ItemPointerSet(&tid,
                   DAMSON_COLD_BLOCK_BIT | (BlockNumber) (number / DAMSON_COLD_ROWS_PER_BLOCK),
                   number % DAMSON_COLD_ROWS_PER_BLOCK + 1);
    return tid;
}

static inline uint64 damson_cold_number(const ItemPointerData *tid)
{
    uint64 block = ItemPointerGetBlockNumberNoCheck(tid) & ~DAMSON_COLD_BLOCK_BIT;
    return block * DAMSON_COLD_ROWS_PER_BLOCK + ItemPointerGetOffsetNumberNoCheck(tid) - 1;
}

/* A TID that a user has typed may be neither hot nor cold. */
static inline bool damson_is_valid_cold(const ItemPointerData *tid)
{
    OffsetNumber offset = ItemPointerGetOffsetNumberNoCheck(tid);
    return offset >= 1 && offset <= DAMSON_COLD_ROWS_PER_BLOCK &&
           damson_cold_number(tid) < DAMSON_COLD_ROW_LIMIT;
}

/* The first number, from this one on, that starts a block. */
static inline uint64 damson_block_boundary(uint64 number)
{
    return TYPEALIGN64(DAMSON_COLD_ROWS_PER_BLOCK, number);
}

/* `segment` is -1 on a node without segments. */
static inline int64 damson_row_id(const ItemPointerData *tid, int segment)
{
    uint64 place = damson_is_cold(tid)
                       ? DAMSON_COLD_ROW_LIMIT | damson_cold_number(tid)
                       : (uint64) ItemPointerGetBlockNumberNoCheck(tid) << DAMSON_HOT_OFFSET_BITS |
                             ItemPointerGetOffsetNumberNoCheck(tid);
    return (int64) ((uint64) Max(segment, 0) << DM_ROW_PLACE_BITS | place);
}

static inline ItemPointerData damson_tid_of(int64 row_id)
{
    uint64 number = (uint64) row_id % DAMSON_COLD_ROW_LIMIT;
    ItemPointerData tid;
    if ((uint64) row_id & DAMSON_COLD_ROW_LIMIT)
        return damson_cold_tid(number);
    ItemPointerSet(&tid, (BlockNumber) (number >> DAMSON_HOT_OFFSET_BITS),
                   number % (1 << DAMSON_HOT_OFFSET_BITS));
    return tid;
}

static inline ItemPointerData damson_shell_tid(int64 row_id)
{
    ItemPointerData tid;
    ItemPointerSet(&tid, (BlockNumber) (row_id >> DAMSON_SHELL_OFFSET_BITS),
                   row_id % (1 << DAMSON_SHELL_OFFSET_BITS) + 1);
    return tid;
}

static inline int64 damson_shell_row_id(const ItemPointerData *tid)
{
    return (int64) ItemPointerGetBlockNumberNoCheck(tid) << DAMSON_SHELL_OFFSET_BITS |
           (ItemPointerGetOffsetNumberNoCheck(tid) - 1);
}

#endif
