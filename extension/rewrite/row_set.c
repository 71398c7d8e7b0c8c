#include "postgres.h"

#include "rewrite/row_set.h"

HTAB *damson_gather_rows(void)
{
    HASHCTL sizes = {.keysize = sizeof(int64),
                     .entrysize = sizeof(DamsonRowBlock),
                     .hcxt = CurrentMemoryContext};
    return hash_create("Damson row set", 16, &sizes, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static uint64 *bits_of_block(HTAB *gathered, int64 first)
{
    bool found;
    DamsonRowBlock *block = hash_search(gathered, &first, HASH_ENTER, &found);
    if (!found)
        memset(block->rows, 0, sizeof block->rows);
    return block->rows;
}

void damson_gather_change(HTAB *gathered, const DamsonChange *change)
{
    if (change->rows) {
        uint64 *bits = bits_of_block(gathered, change->first);
        for (int word = 0; word < DAMSON_BLOCK_WORDS; word++)
            bits[word] |= change->rows[word];
        return;
    }
    for (int64 id = change->first, end = id + change->count; id < end;) {
        int64 first = id - id % DAMSON_BLOCK_IDS;
        uint64 *bits = bits_of_block(gathered, first);
        for (; id < Min(end, first + DAMSON_BLOCK_IDS); id++)
            damson_set_bit(bits, id - first);
    }
}

static int compare_blocks(const void *a, const void *b)
{
    int64 x = ((const DamsonRowBlock *) a)->first;
    int64 y = ((const DamsonRowBlock *) b)->first;
    return (x > y) - (x < y);
}

DamsonRowSet damson_gathered_rows(HTAB *gathered)
{
    DamsonRowSet set = {.blocks =
                            palloc_extended(hash_get_num_entries(gathered) * sizeof(DamsonRowBlock),
                                            MCXT_ALLOC_HUGE)};
    HASH_SEQ_STATUS scan;
    hash_seq_init(&scan, gathered);
    for (const DamsonRowBlock *block; (block = hash_seq_search(&scan));)
        set.blocks[set.count++] = *block;
    hash_destroy(gathered);
    qsort(set.blocks, set.count, sizeof(DamsonRowBlock), compare_blocks);
    return set;
}
