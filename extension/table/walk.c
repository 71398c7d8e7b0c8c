#include "postgres.h"

#include "access/heapam.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "table/heap_fork.h"
#include "table/local.h"
#include "table/stripe_rows.h"
#include "table/walk.h"

size_t damson_walk_bytes(const DamsonWalk *walk)
{
    return sizeof *walk + walk->skipped_count * sizeof(uint64);
}

DamsonWalk *damson_walk_past_stripes(Relation table, uint64 *rows)
{
    uint32 count;
    const DamsonVisibleStripe *stripes = damson_visible_rows(table, GetActiveSnapshot(), &count);
    DamsonWalk *walk = palloc0(sizeof *walk + count * sizeof(uint64));
    walk->skipped_count = count;
    *rows = 0;
    for (uint32 at = 0; at < count; at++) {
        walk->skipped[at] = stripes[at].first_row;
        *rows += stripes[at].file.rows - stripes[at].deleted_count;
    }
    return walk;
}

static uint64 visit_hot_rows(Relation table, DamsonWalk *walk, uint64 batch_rows,
                             const DamsonVisitor *visitor)
{
    uint64 rows = 0;
    TableScanDesc scan = heap_beginscan(table, GetActiveSnapshot(), 0, NULL, NULL,
                                        SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE);
    heap_setscanlimits(scan, walk->next_block, walk->end_block - walk->next_block);
    BlockNumber stop = walk->end_block;
    while (heap_getnextslot(scan, ForwardScanDirection, visitor->slot)) {
        BlockNumber block = ItemPointerGetBlockNumber(&visitor->slot->tts_tid);
        if (block >= stop)
            break;
        visitor->visit(visitor->state);
        if (++rows == batch_rows)
            stop = block + 1;
    }
    walk->next_block = stop;
    ExecClearTuple(visitor->slot);
    heap_endscan(scan);
    return rows;
}

static uint64 visit_stripe(Relation table, const DamsonEntry *entry, const DamsonVisitor *visitor)
{
    uint64 rows = 0;
    const DamsonVisibleStripe *stripe =
        damson_stripes_less_marked(table, entry, 1, GetActiveSnapshot(), NULL);
    DamsonStripeRows *reader = damson_stripe_rows_begin(table, stripe, visitor->unused, false);
    for (; damson_stripe_rows_next(reader, visitor->slot); rows++)
        visitor->visit(visitor->state);
    damson_stripe_rows_end(reader);
    return rows;
}

static bool is_due(const DamsonWalk *walk, const DamsonEntry *entry)
{
    return entry->first_row >= walk->next_row &&
           !bsearch(&entry->first_row, walk->skipped, walk->skipped_count, sizeof(uint64),
                    damson_compare_stripe_ids);
}

uint64 damson_walk_batch(Relation table, DamsonWalk *walk, uint64 batch_rows,
                         const DamsonVisitor *visitor)
{
    uint64 rows = 0;
    damson_check_readable(table);
    BlockNumber blocks = damson_heap_fork_blocks(table);
    walk->end_block = walk->has_begun ? Min(walk->end_block, blocks) : blocks;
    walk->has_begun = true;
    if (walk->next_block < walk->end_block)
        rows = visit_hot_rows(table, walk, batch_rows, visitor);
    if (walk->next_block < walk->end_block)
        return rows;

    uint32 count;
    const DamsonEntry *entries = damson_directory_list(table, GetActiveSnapshot(), &count);
    for (uint32 at = 0; at < count; at++) {
        if (!is_due(walk, &entries[at]))
            continue;
        if (rows >= batch_rows)
            return rows;
        rows += visit_stripe(table, &entries[at], visitor);
        walk->next_row = entries[at].first_row + 1;
    }
    walk->is_done = true;
    return rows;
}
