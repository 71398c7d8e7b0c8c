#include "postgres.h"

#include <math.h>
#include <unistd.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "common/pg_prng.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat/boundary.h"
#include "table/columns.h"
#include "table/heap_fork.h"
#include "table/marks.h"
#include "table/sample.h"
#include "table/visible.h"
#include "vector/batch_wire.h"

#define SAMPLE_BYTES ((double) (128 << 20)) /* of stripes; very wide rows get a smaller sample */
#define CLIPPED_BYTES 2048 /* ANALYZE looks only at the width of a value over 1,024 */

/* The rows are cut into as many equal runs as are wanted, and one is drawn from each. Deleted rows
 * of stripes take part, and are dropped when drawn. */
typedef struct {
    uint64 total_rows;
    uint64 wanted_rows;
    uint64 drawn_rows;
    uint64 next_row; /* PG_UINT64_MAX after the last */
} Picker;

typedef struct {
    Relation table;
    DamsonColumns columns;
    Picker picker;
    uint64 passed_rows;
    DmSketch *sketches;
    DmBuffer *sample;
    DamsonCollector *hot_rows;

    int descriptor; /* from here on, about the stripe being read */
    const uint64 *deleted;
    uint64 stripe_start; /* the rows passed before it */
    DmStripe *stripe;
    int32 *positions;
    DmArena *stripe_arena;
    DmArena *group_arena;
} Sampler;

static void pick_next(Picker *picker)
{
    if (picker->drawn_rows == picker->wanted_rows) {
        picker->next_row = PG_UINT64_MAX;
        return;
    }
    DmUint128 total = picker->total_rows;
    uint64 first = (uint64) (total * picker->drawn_rows / picker->wanted_rows);
    picker->drawn_rows++;
    uint64 end = (uint64) (total * picker->drawn_rows / picker->wanted_rows);
    picker->next_row = pg_prng_uint64_range(&pg_global_prng_state, first, end - 1);
}

/* A column added since the stripe was written. */
static DmVector missing_column(const Sampler *sampler, const DamsonColumn *column, uint32 count)
{
    bool is_null;
    DmValue value;
    Datum datum = getmissingattr(RelationGetDescr(sampler->table), column->number, &is_null);
    if (!is_null)
        damson_encode(&column->codec, datum, &value, sampler->group_arena);
    return dm_vector_repeat(column->codec.engine_type, is_null ? NULL : &value, count,
                            sampler->group_arena);
}

static DmVector clip(const DamsonCodec *codec, DmVector vector, uint32 count, DmArena *arena)
{
    if (vector.type.kind != DM_STRING || codec->opaque)
        return vector;
    DmString *strings = dm_copy(arena, vector.values, count * sizeof *strings);
    for (uint32 row = 0; row < count; row++) {
        DmString *string = &strings[row];
        if (string->length > CLIPPED_BYTES)
            string->length =
                codec->type == BYTEAOID
                    ? CLIPPED_BYTES
                    : pg_mbcliplen(string->pointer, (int) string->length, CLIPPED_BYTES);
    }
    return (DmVector){.type = vector.type, .values = strings, .nulls = vector.nulls};
}

static void add_batch(void *target, DmVector *vectors, uint32 count, DmArena *arena)
{
    Sampler *sampler = target;
    for (uint32 at = 0; at < sampler->columns.count; at++)
        vectors[at] = clip(&sampler->columns.items[at].codec, vectors[at], count, arena);
    damson_export_columns(&sampler->columns, vectors, count, arena);
    dm_batch_write(sampler->sample, vectors, sampler->columns.count, NULL, count);
}

static void sample_block(Sampler *sampler, DmChunk *const *chunks, uint32 block,
                         const DmRow *selection, uint32 count)
{
    DmArena *arena = sampler->group_arena;
    DmVector *vectors = DM_ARRAY(arena, DmVector, sampler->columns.count);
    for (uint32 at = 0; at < sampler->columns.count; at++)
        vectors[at] = chunks[at] ? dm_chunk_decode(chunks[at], block, selection, count, arena)
                                 : missing_column(sampler, &sampler->columns.items[at], count);
    add_batch(sampler, vectors, count, arena);
}

static void sample_group(Sampler *sampler, uint32 group)
{
    Picker *picker = &sampler->picker;
    uint64 first_row = sampler->passed_rows;
    sampler->passed_rows += dm_stripe_group_rows(sampler->stripe, group);
    if (picker->next_row >= sampler->passed_rows)
        return;

    CHECK_FOR_INTERRUPTS();
    dm_arena_reset(sampler->group_arena);
    DmChunk **chunks = DM_NEW_ARRAY(sampler->group_arena, DmChunk *, sampler->columns.count);
    for (uint32 at = 0; at < sampler->columns.count; at++)
        if (sampler->positions[at] >= 0)
            chunks[at] = dm_chunk_read(sampler->stripe, sampler->descriptor, group,
                                       sampler->positions[at], sampler->group_arena);

    while (picker->next_row < sampler->passed_rows) {
        uint32 block = (uint32) (picker->next_row - first_row) / DM_BATCH_ROWS;
        uint64 block_start = first_row + (uint64) block * DM_BATCH_ROWS;
        uint64 block_end = Min(block_start + DM_BATCH_ROWS, sampler->passed_rows);
        DmRow selection[DM_BATCH_ROWS];
        uint32 count = 0;
        for (; picker->next_row < block_end; pick_next(picker))
            if (!damson_bit_is_set(sampler->deleted, picker->next_row - sampler->stripe_start))
                selection[count++] = (DmRow) (picker->next_row - block_start);
        if (count > 0)
            sample_block(sampler, chunks, block, selection, count);
    }
}

static void sample_open_stripe(Sampler *sampler, const DmStripeFile *file)
{
    dm_arena_reset(sampler->stripe_arena);
    sampler->stripe = dm_stripe_read(file, sampler->descriptor, sampler->stripe_arena);
    for (uint32 at = 0; at < sampler->columns.count; at++) {
        int32 position = dm_stripe_find_column(sampler->stripe, sampler->columns.items[at].number,
                                               sampler->columns.types[at]);
        sampler->positions[at] = position;
        if (position >= 0) {
            DmSketch sketch;
            dm_stripe_read_sketch(sampler->stripe, sampler->descriptor, position, &sketch);
            dm_sketch_merge(&sampler->sketches[at], &sketch);
        }
    }
    for (uint32 group = 0; group < dm_stripe_group_count(sampler->stripe); group++)
        sample_group(sampler, group);
}

static void sample_stripe(Sampler *sampler, const DamsonVisibleStripe *stripe)
{
    const DmStripeFile *file = &stripe->file;
    CHECK_FOR_INTERRUPTS();
    sampler->deleted = stripe->deleted;
    sampler->stripe_start = sampler->passed_rows;
    sampler->descriptor = dm_stripe_file_open(file);
    PG_TRY();
    {
        sample_open_stripe(sampler, file);
    }
    PG_FINALLY();
    {
        close(sampler->descriptor);
    }
    PG_END_TRY();
}

static void sample_hot_row(void *state, TupleTableSlot *slot)
{
    Sampler *sampler = state;
    if (sampler->picker.next_row == sampler->passed_rows++) {
        damson_collect(sampler->hot_rows, slot);
        pick_next(&sampler->picker);
    }
}

static void sample_heap_fork(Sampler *sampler)
{
    DamsonHotReader reader = {.table = sampler->table,
                              .snapshot = GetActiveSnapshot(),
                              .visit = sample_hot_row,
                              .state = sampler};
    sampler->hot_rows = damson_collector(&sampler->columns, add_batch, sampler);
    BlockNumber blocks = damson_heap_fork_blocks(sampler->table);
    for (BlockNumber block = 0; block < blocks; block++)
        damson_read_hot_block(&reader, block);
    damson_collector_flush(sampler->hot_rows);
}

/* Also starts the sample with its two counts. */
static void begin_picking(Sampler *sampler, const DamsonVisibleStripe *stripes, uint32 count,
                          double share)
{
    Picker *picker = &sampler->picker;
    uint64 hot_rows = damson_count_hot_rows(sampler->table, GetActiveSnapshot());
    uint64 deleted_rows = 0;
    double bytes = (double) damson_heap_fork_blocks(sampler->table) * BLCKSZ + 1;
    picker->total_rows = hot_rows;
    for (uint32 at = 0; at < count; at++) {
        picker->total_rows += stripes[at].file.rows;
        deleted_rows += stripes[at].deleted_count;
        bytes += (double) stripes[at].file.bytes;
    }
    dm_put_u64(sampler->sample, picker->total_rows - deleted_rows);
    dm_put_u64(sampler->sample, hot_rows + deleted_rows);

    double total = (double) picker->total_rows;
    double live_share = (total - (double) deleted_rows + 1) / (total + 1);
    double wanted = total * fmin(share, SAMPLE_BYTES / (bytes * live_share));
    picker->wanted_rows = (uint64) fmin(fmax(wanted, 1), total);
    pick_next(picker);
}

void damson_draw_sample(Relation table, double share, DmBuffer *sample)
{
    uint32 count;
    const DamsonVisibleStripe *stripes = damson_visible_rows(table, GetActiveSnapshot(), &count);
    Sampler sampler = {.table = table,
                       .columns = damson_columns(table),
                       .sample = sample,
                       .stripe_arena = damson_arena(CurrentMemoryContext),
                       .group_arena = damson_arena(CurrentMemoryContext)};
    size_t sketches_bytes = sampler.columns.count * sizeof(DmSketch);
    sampler.sketches = palloc0(sketches_bytes);
    sampler.positions = palloc(sampler.columns.count * sizeof(int32));

    begin_picking(&sampler, stripes, count, share);
    size_t sketches_at = sample->length;
    dm_buffer_extend(sample, sketches_bytes);
    for (uint32 at = 0; at < count; at++)
        sample_stripe(&sampler, &stripes[at]);
    sample_heap_fork(&sampler);
    memcpy(sample->data + sketches_at, sampler.sketches, sketches_bytes);
    dm_arena_release(sampler.stripe_arena);
    dm_arena_release(sampler.group_arena);
}

void damson_answer_sample(const char *payload, size_t payload_bytes, StringInfo reply)
{
    DmReader reader = {payload, payload_bytes, "request for a sample"};
    double share = *(const double *) dm_get_bytes(&reader, sizeof share);
    Relation table = damson_open_table(&reader, AccessShareLock);
    DmBuffer sample = {.arena = damson_arena(CurrentMemoryContext)};
    damson_draw_sample(table, share, &sample);
    table_close(table, NoLock);
    appendBinaryStringInfo(reply, sample.data, (int) Min(sample.length, PG_INT32_MAX));
}
