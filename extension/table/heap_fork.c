#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/rel.h"

#include "table/heap_fork.h"

BlockNumber damson_heap_fork_blocks(Relation table)
{
    return (BlockNumber) (table_block_relation_size(table, MAIN_FORKNUM) / BLCKSZ);
}

static HeapTupleData tuple_at(Relation table, Buffer buffer, OffsetNumber at)
{
    Page page = BufferGetPage(buffer);
    ItemId item = PageGetItemId(page, at);
    HeapTupleData tuple = {.t_len = ItemIdGetLength(item),
                           .t_tableOid = RelationGetRelid(table),
                           .t_data = (HeapTupleHeader) PageGetItem(page, item)};
    ItemPointerSet(&tuple.t_self, BufferGetBlockNumber(buffer), at);
    return tuple;
}

static bool is_wanted(const DamsonHotReader *reader, HeapTuple tuple, Buffer buffer)
{
    if (reader->snapshot)
        return HeapTupleSatisfiesVisibility(tuple, reader->snapshot, buffer);
    return HeapTupleSatisfiesVacuum(tuple, reader->horizon, buffer) == HEAPTUPLE_LIVE &&
           TransactionIdPrecedes(HeapTupleHeaderGetXmin(tuple->t_data), reader->horizon);
}

static uint32 find_rows(const DamsonHotReader *reader, Buffer buffer, HeapTupleData *tuples)
{
    uint32 count = 0;
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    Page page = BufferGetPage(buffer);
    for (OffsetNumber at = FirstOffsetNumber; at <= PageGetMaxOffsetNumber(page); at++) {
        if (ItemIdIsNormal(PageGetItemId(page, at))) {
            tuples[count] = tuple_at(reader->table, buffer, at);
            count += is_wanted(reader, &tuples[count], buffer);
        }
    }
    LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
    return count;
}

/* The pin keeps the tuples in their places. */
uint32 damson_read_hot_block(const DamsonHotReader *reader, BlockNumber block)
{
    CHECK_FOR_INTERRUPTS();
    HeapTupleData tuples[MaxHeapTuplesPerPage];
    Buffer buffer = ReadBuffer(reader->table, block);
    uint32 count = find_rows(reader, buffer, tuples);
    if (reader->visit && count > 0) {
        TupleTableSlot *slot =
            MakeSingleTupleTableSlot(RelationGetDescr(reader->table), &TTSOpsHeapTuple);
        for (uint32 at = 0; at < count; at++)
            reader->visit(reader->state, ExecStoreHeapTuple(&tuples[at], slot, false));
        ExecDropSingleTupleTableSlot(slot);
    }
    ReleaseBuffer(buffer);
    return count;
}

uint64 damson_count_hot_rows(Relation table, Snapshot snapshot)
{
    DamsonHotReader reader = {.table = table, .snapshot = snapshot};
    uint64 rows = 0;
    for (BlockNumber block = damson_heap_fork_blocks(table); block > 0; block--)
        rows += damson_read_hot_block(&reader, block - 1);
    return rows;
}

/* Returns whether the block has a row that is not dead. */
static bool count_dead(Relation table, Buffer buffer, TransactionId horizon, uint64 *dead_rows)
{
    bool is_needed = false;
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    Page page = BufferGetPage(buffer);
    for (OffsetNumber at = FirstOffsetNumber; at <= PageGetMaxOffsetNumber(page); at++) {
        ItemId item = PageGetItemId(page, at);
        bool is_dead = ItemIdIsDead(item);
        if (ItemIdIsNormal(item)) {
            HeapTupleData tuple = tuple_at(table, buffer, at);
            is_dead = HeapTupleSatisfiesVacuum(&tuple, horizon, buffer) == HEAPTUPLE_DEAD;
            is_needed |= !is_dead;
        }
        *dead_rows += is_dead;
    }
    LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
    return is_needed;
}

DamsonHeapWaste damson_heap_waste(Relation table)
{
    TransactionId horizon = GetOldestNonRemovableTransactionId(table);
    DamsonHeapWaste waste = {0};
    BlockNumber blocks = damson_heap_fork_blocks(table);
    for (BlockNumber block = 0; block < blocks; block++) {
        CHECK_FOR_INTERRUPTS();
        Buffer buffer = ReadBuffer(table, block);
        bool is_needed = count_dead(table, buffer, horizon, &waste.dead_rows);
        waste.spare_blocks = is_needed ? 0 : waste.spare_blocks + 1;
        ReleaseBuffer(buffer);
    }
    return waste;
}
