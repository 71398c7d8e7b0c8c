#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "catalog/node.h"
#include "check/shard.h"
#include "compat/boundary.h"
#include "table/columns.h"
#include "table/route.h"
#include "table/stripe_files.h"
#include "table/stripe_rows.h"
#include "vector/placement.h"

typedef struct {
    const DamsonPlacement *placement;
    DamsonColumns columns;
    uint64 rows;
    uint64 misplaced;
    uint64 digest; /* a sum, so that the order of the rows does not matter */
} Tally;

void damson_add_finding(StringInfo findings, const char *subject, const char *detail)
{
    appendBinaryStringInfo(findings, subject, (int) strlen(subject) + 1);
    appendBinaryStringInfo(findings, detail, (int) strlen(detail) + 1);
}

/* ANALYZE reads them, and no scan does. */
static void read_sketches(Relation table, const DmStripeFile *file)
{
    DamsonColumns columns = damson_columns(table);
    int descriptor = damson_open_stripe_file(file->path, false);
    const DmStripe *stripe = dm_stripe_read(file, descriptor, damson_arena(CurrentMemoryContext));
    for (uint32 at = 0; at < columns.count; at++) {
        DmSketch sketch;
        int32 position = dm_stripe_find_column(stripe, columns.items[at].number, columns.types[at]);
        if (position >= 0)
            dm_stripe_read_sketch(stripe, descriptor, position, &sketch);
    }
    CloseTransientFile(descriptor);
}

static void read_stripe(Relation table, DamsonVisibleStripe stripe)
{
    stripe.deleted = NULL;
    stripe.deleted_count = 0;
    TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsVirtual);
    DamsonStripeRows *reader = damson_stripe_rows_begin(table, &stripe, NULL, false);
    while (damson_stripe_rows_next(reader, slot))
        continue;
    damson_stripe_rows_end(reader);
    ExecDropSingleTupleTableSlot(slot);
}

static bool is_damage(int code)
{
    return code == ERRCODE_DATA_CORRUPTED || code == ERRCODE_INSUFFICIENT_PRIVILEGE ||
           ERRCODE_TO_CATEGORY(code) == ERRCODE_SYSTEM_ERROR;
}

/* What is wrong with it, or NULL. */
static const char *find_damage(Relation table, const DamsonVisibleStripe *stripe)
{
    MemoryContext memory = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    const char *volatile damage = NULL;
    BeginInternalSubTransaction(NULL);
    PG_TRY();
    {
        read_stripe(table, *stripe);
        read_sketches(table, &stripe->file);
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(memory);
        ErrorData *error = CopyErrorData();
        FlushErrorState();
        if (!is_damage(error->sqlerrcode)) {
            RollbackAndReleaseCurrentSubTransaction();
            ReThrowError(error);
        }
        damage = error->detail ? psprintf("%s: %s", error->message, error->detail) : error->message;
    }
    PG_END_TRY();
    RollbackAndReleaseCurrentSubTransaction();
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
    return damage;
}

static void count_misplaced(void *target, DmVector *vectors, uint32 count, DmArena *arena)
{
    Tally *tally = target;
    const uint64 *hashes =
        damson_hash_keys(tally->placement, &tally->columns, vectors, count, arena);
    for (uint32 row = 0; row < count; row++)
        tally->misplaced +=
            (int) dm_placement_segment(hashes[row], tally->placement->segment_count) !=
            damson_node_segment_id();
}

static void add_to_digest(void *target, DmVector *vectors, uint32 count, DmArena *arena)
{
    Tally *tally = target;
    uint64 *hashes = DM_NEW_ARRAY(arena, uint64, count);
    damson_export_columns(&tally->columns, vectors, count, arena);
    dm_placement_hash(vectors, tally->columns.count, count, hashes);
    for (uint32 row = 0; row < count; row++)
        tally->digest += hashes[row];
}

static Tally tally_rows(Relation table, const DamsonPlacement *placement, DamsonBatchSink sink)
{
    Tally tally = {.placement = placement, .columns = damson_columns(table)};
    DamsonCollector *collector = damson_collector(&tally.columns, sink, &tally);
    TupleTableSlot *slot = table_slot_create(table, NULL);
    TableScanDesc scan = table_beginscan(table, GetActiveSnapshot(), 0, NULL);
    for (; table_scan_getnextslot(scan, ForwardScanDirection, slot); tally.rows++) {
        CHECK_FOR_INTERRUPTS();
        damson_collect(collector, slot);
    }
    damson_collector_flush(collector);
    ExecDropSingleTupleTableSlot(slot);
    table_endscan(scan);
    return tally;
}

void damson_inspect_shard(Relation table, const DamsonPlacement *placement, StringInfo findings)
{
    uint32 count;
    int clean_length = findings->len;
    const DamsonVisibleStripe *stripes = damson_visible_rows(table, GetActiveSnapshot(), &count);
    for (uint32 at = 0; at < count; at++) {
        const char *damage = find_damage(table, &stripes[at]);
        if (damage)
            damson_add_finding(findings, "damaged stripe", damage);
    }
    if (findings->len > clean_length || placement->segment_count == 0)
        return;

    if (placement->distribution == DAMSON_HASHED) {
        Tally tally = tally_rows(table, placement, count_misplaced);
        if (tally.misplaced > 0)
            damson_add_finding(findings, "misplaced rows",
                               psprintf("%llu of its %llu rows belong on other segments",
                                        (unsigned long long) tally.misplaced,
                                        (unsigned long long) tally.rows));
    } else if (placement->distribution == DAMSON_REPLICATED) {
        Tally tally = tally_rows(table, placement, add_to_digest);
        damson_add_finding(findings, "contents",
                           psprintf("%llu rows with digest %016llx",
                                    (unsigned long long) tally.rows,
                                    (unsigned long long) tally.digest));
    }
}

static void ignore_rows(void *target, DmVector *vectors, uint32 count, DmArena *arena)
{
}

void damson_inspect_empty_shard(Relation table, StringInfo findings)
{
    uint64 rows = tally_rows(table, NULL, ignore_rows).rows;
    if (rows > 0)
        damson_add_finding(findings, "misplaced rows",
                           psprintf("it has %llu rows of a table that is not on this segment",
                                    (unsigned long long) rows));
}
