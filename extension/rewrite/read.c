#include "postgres.h"

#include "utils/rel.h"

#include "catalog/node.h"
#include "rewrite/read.h"
#include "table/heap_fork.h"
#include "table/stripe_rows.h"

#define PAGE_IDS ((int64) 1 << DAMSON_HOT_OFFSET_BITS)
#define USUAL_ROWS_PER_PAGE 64
#define FIRST_COLD_PLACE ((int64) DAMSON_COLD_ROW_LIMIT)

typedef struct {
    Relation table;
    Snapshot snapshot;
    DamsonRowSet *rows;
    DamsonRowVisitor visit;
    void *state;
    bool wants_more;
} Reading;

static int64 id_at(int64 place)
{
    return (int64) Max(damson_node_segment_id(), 0) << DM_ROW_PLACE_BITS | place;
}

static void gather_places(HTAB *gathered, int64 first, int64 end)
{
    damson_gather_change(gathered,
                         &(DamsonChange){.first = id_at(first), .count = (uint32) (end - first)});
}

DamsonRowSet damson_next_stretch(Relation table, Snapshot snapshot, DamsonBookmark *bookmark,
                                 int64 rows)
{
    uint32 count;
    const DamsonEntry *stripes = damson_directory_list(table, snapshot, &count);
    if (bookmark->cold_end == 0) {
        bookmark->hot_end = damson_heap_fork_blocks(table) * PAGE_IDS;
        bookmark->cold_end = FIRST_COLD_PLACE;
        if (count > 0)
            bookmark->cold_end += (int64) stripes[count - 1].first_row + stripes[count - 1].rows;
    }
    HTAB *gathered = damson_gather_rows();
    for (; rows > 0 && bookmark->next < bookmark->hot_end; bookmark->next += PAGE_IDS) {
        gather_places(gathered, bookmark->next, bookmark->next + PAGE_IDS);
        rows -= USUAL_ROWS_PER_PAGE;
    }
    for (const DamsonEntry *stripe = stripes; rows > 0 && stripe < stripes + count; stripe++) {
        int64 start = FIRST_COLD_PLACE + (int64) stripe->first_row;
        int64 first = Max(start, bookmark->next);
        int64 end = Min(Min(start + stripe->rows, bookmark->cold_end), first + rows);
        if (first >= end)
            continue;
        gather_places(gathered, first, end);
        rows -= end - first;
        bookmark->next = end;
    }
    if (rows > 0)
        bookmark->next = bookmark->cold_end;
    return damson_gathered_rows(gathered);
}

static void pass_block(DamsonRowSet *rows)
{
    rows->blocks++;
    rows->count--;
}

static void offer(void *state, TupleTableSlot *row)
{
    Reading *reading = state;
    if (!reading->wants_more)
        return;
    int64 id = damson_row_id(&row->tts_tid, damson_node_segment_id());
    while (id >= reading->rows->blocks->first + DAMSON_BLOCK_IDS)
        pass_block(reading->rows);
    DamsonRowBlock *block = reading->rows->blocks;
    int64 offset = id - block->first;
    if (!damson_bit_is_set(block->rows, offset))
        return;
    block->rows[offset / 64] &= ~((uint64) 1 << offset % 64);
    reading->wants_more = reading->visit(reading->state, row, id);
}

static bool wants_page(const DamsonRowBlock *block, int64 offset)
{
    uint64 any = 0;
    for (int64 at = offset; at < offset + PAGE_IDS; at += 64)
        any |= block->rows[at / 64];
    return any != 0;
}

/* A VACUUM may have cut off pages that had no row left. */
static void read_hot_block(Reading *reading)
{
    const DamsonRowBlock *block = reading->rows->blocks;
    DamsonHotReader reader = {
        .table = reading->table, .snapshot = reading->snapshot, .visit = offer, .state = reading};
    BlockNumber pages = damson_heap_fork_blocks(reading->table);
    for (int64 offset = 0; offset < DAMSON_BLOCK_IDS; offset += PAGE_IDS) {
        ItemPointerData tid = damson_tid_of(block->first + offset);
        if (wants_page(block, offset) && ItemPointerGetBlockNumberNoCheck(&tid) < pages)
            damson_read_hot_block(&reader, ItemPointerGetBlockNumberNoCheck(&tid));
    }
    if (reading->wants_more)
        pass_block(reading->rows);
}

static bool starts_before(const DamsonRowSet *rows, size_t at, int64 id)
{
    return at < rows->count && rows->blocks[at].first < id;
}

/* The rows that are not wanted pass for deleted, so their blocks are not decoded. */
static void read_stripe(Reading *reading, const DamsonEntry *entry, TupleTableSlot *slot)
{
    DamsonRowSet *rows = reading->rows;
    int64 first = id_at(FIRST_COLD_PLACE + (int64) entry->first_row);
    while (starts_before(rows, 0, first))
        pass_block(rows);
    if (!starts_before(rows, 0, first + entry->rows))
        return;

    DamsonVisibleStripe *stripe =
        damson_stripes_less_marked(reading->table, entry, 1, reading->snapshot, NULL);
    size_t bytes = damson_block_boundary(entry->rows) / BITS_PER_BYTE;
    uint64 *skipped = memset(palloc(bytes), 0xFF, bytes);
    for (size_t at = 0; starts_before(rows, at, first + entry->rows); at++) {
        size_t start = (rows->blocks[at].first - first) / 64;
        for (int word = 0; word < DAMSON_BLOCK_WORDS; word++)
            skipped[start + word] = ~rows->blocks[at].rows[word] |
                                    (stripe->deleted ? stripe->deleted[start + word] : 0);
    }
    stripe->deleted = skipped;
    DamsonStripeRows *reader = damson_stripe_rows_begin(reading->table, stripe, NULL, false);
    while (reading->wants_more && damson_stripe_rows_next(reader, slot))
        offer(reading, slot);
    damson_stripe_rows_end(reader);
}

static void read_cold_rows(Reading *reading)
{
    uint32 count;
    const DamsonEntry *entries = damson_directory_list(reading->table, reading->snapshot, &count);
    TupleTableSlot *slot =
        MakeSingleTupleTableSlot(RelationGetDescr(reading->table), &TTSOpsVirtual);
    for (uint32 at = 0; at < count && reading->wants_more; at++)
        read_stripe(reading, &entries[at], slot);
    ExecDropSingleTupleTableSlot(slot);
    if (reading->wants_more)
        reading->rows->count = 0;
}

void damson_read_rows(Relation table, Snapshot snapshot, DamsonRowSet *rows, DamsonRowVisitor visit,
                      void *state)
{
    Reading reading = {.table = table,
                       .snapshot = snapshot,
                       .rows = rows,
                       .visit = visit,
                       .state = state,
                       .wants_more = true};
    while (reading.wants_more && starts_before(rows, 0, id_at(FIRST_COLD_PLACE)))
        read_hot_block(&reading);
    if (reading.wants_more && rows->count > 0)
        read_cold_rows(&reading);
}
