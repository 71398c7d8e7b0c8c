#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "commands/vacuum.h"
#include "pgstat.h"
#include "postmaster/autovacuum.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/placement.h"
#include "compat/boundary.h"
#include "compat/calls.h"
#include "compat/columns.h"
#include "gang/ask.h"
#include "table/analyze.h"
#include "table/columns.h"
#include "table/distinct.h"
#include "table/estimate.h"
#include "table/sample.h"

#define ROWS_PER_BLOCK 128
#define ROWS_PER_TARGET 300 /* as in PostgreSQL */

typedef struct {
    TableScanDescData base;
    MemoryContext context; /* holds the scan itself */
    MemoryContext batch_context;
    DamsonColumns columns;
    double total_rows;
    double stale_rows;
    double dead_rows;
    BlockNumber visited_blocks;

    DmReader *samples; /* one from each node asked */
    int sample_count;
    int next_sample;
    DmVector *vectors;
    uint32 batch_rows;
    uint32 next_row;
} AnalyzeScan;

static bool statement_is_analyzing;
static BlockNumber claimed_blocks; /* ANALYZE asks for the size just before it begins a scan */

bool damson_set_analyzing(bool analyzing)
{
    bool before = statement_is_analyzing;
    statement_is_analyzing = analyzing;
    return before;
}

/* ANALYZE prefetches the blocks that it visits, which is harmless only within the first file. */
BlockNumber damson_claimed_blocks(Relation table)
{
    return (BlockNumber) fmin(damson_row_estimate(table) / ROWS_PER_BLOCK + 1, RELSEG_SIZE);
}

/* Never less than the truth: should a function that ANALYZE calls scan the heap fork, it may fail,
 * but does not miss rows. */
uint64 damson_relation_size(Relation table, ForkNumber fork)
{
    uint64 bytes = table_block_relation_size(table, fork);
    if (fork != MAIN_FORKNUM || !(statement_is_analyzing || AmAutoVacuumWorkerProcess()) ||
        (MyProc->statusFlags & PROC_IN_VACUUM))
        return bytes;
    claimed_blocks = damson_claimed_blocks(table);
    claimed_blocks = Max(claimed_blocks, bytes / BLCKSZ);
    return (uint64) claimed_blocks * BLCKSZ;
}

static double wanted_share(Relation table)
{
    int target = 1;
    for (int at = 0; at < RelationGetNumberOfAttributes(table); at++) {
        int own = damson_statistics_target(table, at);
        target = Max(target, own < 0 ? default_statistics_target : own);
    }
    return (double) target * ROWS_PER_TARGET / fmax(damson_row_estimate(table), 1);
}

static void ask_segments(AnalyzeScan *scan, double share, DmArena *arena)
{
    DmBuffer payload = {.arena = arena};
    dm_put_bytes(&payload, &share, sizeof share);
    damson_put_table(&payload, scan->base.rs_rd);
    DamsonRequest request = {.kind = DAMSON_REQUEST_SAMPLE,
                             .snapshot = GetActiveSnapshot(),
                             .payload = payload.data,
                             .payload_bytes = payload.length};

    scan->samples = damson_ask_segments(scan->sample_count, request, "sample");
    for (DmReader *sample = scan->samples; sample < scan->samples + scan->sample_count; sample++)
        sample->next = dm_copy(arena, sample->next, sample->left_bytes);
}

static void draw_samples(AnalyzeScan *scan, double share)
{
    Relation table = scan->base.rs_rd;
    const DamsonPlacement *placement = damson_placement(table);
    DmArena *arena = damson_arena(scan->context);
    scan->sample_count =
        placement->distribution == DAMSON_REPLICATED ? 1 : Max(placement->segment_count, 1);
    if (placement->segment_count == 0) {
        scan->samples = palloc(sizeof(DmReader));
        DmBuffer sample = {.arena = arena};
        damson_draw_sample(table, share, &sample);
        scan->samples[0] = (DmReader){sample.data, sample.length, "sample"};
        return;
    }
    ask_segments(scan, share, arena);
}

static DmSketch *read_summaries(AnalyzeScan *scan)
{
    DmSketch *sketches = palloc0(scan->columns.count * sizeof *sketches);
    for (int node = 0; node < scan->sample_count; node++) {
        DmReader *sample = &scan->samples[node];
        scan->total_rows += (double) dm_get_u64(sample);
        scan->stale_rows += (double) dm_get_u64(sample);
        for (uint32 at = 0; at < scan->columns.count; at++)
            dm_sketch_merge(&sketches[at], dm_get_bytes(sample, sizeof(DmSketch)));
    }
    return sketches;
}

/* ANALYZE overwrites this count, which autovacuum goes by. A sample has no better one: it cannot
 * tell which deleted rows still have index entries. */
static double known_dead_rows(Relation table)
{
    const PgStat_StatTabEntry *counts = pgstat_fetch_stat_tabentry(RelationGetRelid(table));
    return counts ? (double) counts->dead_tuples : 0;
}

TableScanDesc damson_analyze_begin(Relation table, uint32 flags)
{
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "Damson sample", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    AnalyzeScan *scan = palloc(sizeof *scan);
    *scan = (AnalyzeScan){
        .base = {.rs_rd = table, .rs_flags = flags},
        .context = context,
        .batch_context = AllocSetContextCreate(context, "Damson batch", ALLOCSET_DEFAULT_SIZES),
        .columns = damson_columns(table)};
    scan->dead_rows = known_dead_rows(table);
    scan->vectors = palloc(scan->columns.count * sizeof(DmVector));

    /* A partition is sampled twice by one statement, and must see its first correction. */
    CommandCounterIncrement();
    PushCopiedSnapshot(GetTransactionSnapshot());
    UpdateActiveSnapshotCommandId();
    double share = wanted_share(table);
    draw_samples(scan, share);
    const DmSketch *sketches = read_summaries(scan);
    damson_correct_estimate(table, (uint64) scan->total_rows);
    PopActiveSnapshot();
    if (share < 1)
        damson_note_distinct(RelationGetRelid(table), &scan->columns, sketches, scan->total_rows,
                             scan->stale_rows);
    MemoryContextSwitchTo(caller);
    return &scan->base;
}

bool damson_analyze_next_block(TableScanDesc scan, DAMSON_NEXT_BLOCK_PARAMETERS)
{
    if (!DAMSON_TAKE_NEXT_BLOCK())
        return false;
    ((AnalyzeScan *) scan)->visited_blocks++;
    return true;
}

static bool has_next_row(AnalyzeScan *scan)
{
    while (scan->next_row == scan->batch_rows) {
        while (scan->next_sample < scan->sample_count &&
               scan->samples[scan->next_sample].left_bytes == 0)
            scan->next_sample++;
        if (scan->next_sample == scan->sample_count)
            return false;
        MemoryContextReset(scan->batch_context);
        scan->batch_rows = damson_import_batch(&scan->columns, &scan->samples[scan->next_sample],
                                               scan->vectors, damson_arena(scan->batch_context));
        scan->next_row = 0;
    }
    return true;
}

bool damson_analyze_next_tuple(TableScanDesc base, TransactionId oldest_xmin, double *live_rows,
                               double *dead_rows, TupleTableSlot *slot)
{
    AnalyzeScan *scan = (AnalyzeScan *) base;
    /* ANALYZE scales these up by the blocks that it did not visit, back to the exact counts. */
    *live_rows = scan->total_rows * scan->visited_blocks / claimed_blocks;
    *dead_rows = scan->dead_rows * scan->visited_blocks / claimed_blocks;

    MemoryContext caller = MemoryContextSwitchTo(scan->batch_context);
    bool found = has_next_row(scan);
    if (found)
        damson_row_to_slot(&scan->columns, scan->vectors, scan->next_row++, slot);
    MemoryContextSwitchTo(caller);
    return found;
}

void damson_analyze_end(TableScanDesc scan)
{
    MemoryContextDelete(((AnalyzeScan *) scan)->context);
}
