#include "postgres.h"

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "compat/boundary.h"
#include "table/columns.h"
#include "table/marks.h"
#include "table/stripe_files.h"
#include "table/stripe_rows.h"

struct DamsonStripeRows {
    MemoryContext context; /* holds the reader itself */
    MemoryContext row_context;
    DmArena *group_arena;
    DmArena *block_arena;

    Oid relid;
    DamsonVisibleStripe source;
    int descriptor;
    const DmStripe *stripe;
    Bitmapset *unwanted;
    DamsonStoredColumns stored; /* known from the first row on */

    uint32 next_group;
    uint32 group_start; /* these count the stripe's rows */
    uint32 group_end;
    uint32 block_start;
    uint32 block_end;
    bool has_chunks;
    DmChunk **chunks;

    DmVector *vectors;
    DmRow selection[DM_BATCH_ROWS];
    uint32 selected;
    uint32 delivered;
};

DamsonStripeRows *damson_stripe_rows_begin(Relation table, const DamsonVisibleStripe *stripe,
                                           const Bitmapset *unwanted, bool may_be_gone)
{
    int descriptor = damson_open_stripe_file(stripe->file.path, may_be_gone);
    if (descriptor < 0)
        return NULL;
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "Damson stripe", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    DamsonStripeRows *reader = palloc0(sizeof *reader);
    reader->context = context;
    reader->row_context = AllocSetContextCreate(context, "Damson row", ALLOCSET_DEFAULT_SIZES);
    reader->group_arena = damson_arena(context);
    reader->block_arena = damson_arena(context);
    reader->relid = RelationGetRelid(table);
    reader->source = *stripe;
    reader->descriptor = descriptor;
    reader->stripe = dm_stripe_read(&stripe->file, descriptor, damson_arena(context));
    reader->unwanted = bms_copy(unwanted);
    MemoryContextSwitchTo(caller);
    return reader;
}

/* During a rewrite the table has its new column types already, and only the slot has the old. */
static void choose_columns(DamsonStripeRows *reader, TupleDesc row_type)
{
    MemoryContext caller = MemoryContextSwitchTo(reader->context);
    reader->stored = damson_stored_columns(row_type, reader->stripe, reader->unwanted);
    reader->chunks = palloc(reader->stored.columns.count * sizeof(DmChunk *));
    reader->vectors = palloc(reader->stored.columns.count * sizeof(DmVector));
    MemoryContextSwitchTo(caller);
}

static void decode_block(DamsonStripeRows *reader)
{
    if (!reader->has_chunks) {
        dm_arena_reset(reader->group_arena);
        for (uint32 at = 0; at < reader->stored.columns.count; at++)
            reader->chunks[at] =
                dm_chunk_read(reader->stripe, reader->descriptor, reader->next_group - 1,
                              reader->stored.positions[at], reader->group_arena);
        reader->has_chunks = true;
    }
    dm_arena_reset(reader->block_arena);
    uint32 block = (reader->block_start - reader->group_start) / DM_BATCH_ROWS;
    bool all = reader->selected == reader->block_end - reader->block_start;
    for (uint32 at = 0; at < reader->stored.columns.count; at++)
        reader->vectors[at] =
            dm_chunk_decode(reader->chunks[at], block, all ? NULL : reader->selection,
                            reader->selected, reader->block_arena);
}

static void next_block(DamsonStripeRows *reader)
{
    CHECK_FOR_INTERRUPTS();
    if (reader->block_end == reader->group_end) {
        reader->group_start = reader->group_end;
        reader->group_end += dm_stripe_group_rows(reader->stripe, reader->next_group++);
        reader->has_chunks = false;
    }
    reader->block_start = reader->block_end;
    reader->block_end = Min(reader->block_start + DM_BATCH_ROWS, reader->group_end);
    reader->selected = reader->delivered = 0;
    for (uint32 row = reader->block_start; row < reader->block_end; row++)
        if (!damson_bit_is_set(reader->source.deleted, row))
            reader->selection[reader->selected++] = (DmRow) (row - reader->block_start);
    if (reader->selected > 0)
        decode_block(reader);
}

bool damson_stripe_rows_next(DamsonStripeRows *reader, TupleTableSlot *slot)
{
    ExecClearTuple(slot);
    if (reader->vectors == NULL)
        choose_columns(reader, slot->tts_tupleDescriptor);
    while (reader->delivered == reader->selected) {
        if (reader->block_end == reader->source.file.rows)
            return false;
        next_block(reader);
    }
    uint32 row = reader->delivered++;
    MemoryContextReset(reader->row_context);
    MemoryContext caller = MemoryContextSwitchTo(reader->row_context);
    damson_stored_row_to_slot(&reader->stored, reader->vectors, row, slot);
    MemoryContextSwitchTo(caller);

    slot->tts_tableOid = reader->relid;
    slot->tts_tid =
        damson_cold_tid(reader->source.first_row + reader->block_start + reader->selection[row]);
    return true;
}

void damson_stripe_rows_end(DamsonStripeRows *reader)
{
    CloseTransientFile(reader->descriptor);
    MemoryContextDelete(reader->context);
}
