#include "postgres.h"

#include <math.h>
#include <unistd.h>

#include "access/table.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/node.h"
#include "catalog/placement.h"
#include "compat/boundary.h"
#include "gang/ask.h"
#include "table/columns.h"
#include "table/directory.h"
#include "table/figures.h"

#define WANTED_POINTS 512
#define GOLDEN_RATIO 0.6180339887 /* its multiples fill an interval evenly, in no order */

StaticAssertDecl(DAMSON_MAX_SEGMENTS <= WANTED_POINTS, "each node gives a point");

/* One node's part. A request is its first two fields, each column's, and the table's name. */
typedef struct {
    uint32 point_count;
    uint32 column_count;
    DamsonColumnFigures *columns;
    uint64 total_rows;
    uint64 passed_rows;
} Reading;

static void add_points(const Reading *reading, DamsonColumnFigures *column, const DmStripe *stripe,
                       uint32 position)
{
    uint64 passed_rows = reading->passed_rows;
    for (uint32 group = 0; group < dm_stripe_group_count(stripe); group++) {
        int64 low;
        int64 high;
        uint64 point = passed_rows * reading->point_count / reading->total_rows;
        passed_rows += dm_stripe_group_rows(stripe, group);
        dm_stripe_group_bounds(stripe, group, position, &low, &high);
        for (; low <= high && point < passed_rows * reading->point_count / reading->total_rows;
             point++) {
            DmUint128 span = (DmUint128) ((uint64) high - (uint64) low) + 1;
            uint32 fraction = (uint32) (fmod((double) point * GOLDEN_RATIO, 1) * PG_UINT32_MAX);
            column->points[column->point_count++] =
                (int64) ((uint64) low + (uint64) (span * fraction >> 32));
        }
    }
}

static void read_open_stripe(Reading *reading, const DmStripeFile *file, int descriptor,
                             DmArena *arena)
{
    const DmStripe *stripe = dm_stripe_read(file, descriptor, arena);
    for (uint32 at = 0; at < reading->column_count; at++) {
        DamsonColumnFigures *column = &reading->columns[at];
        int32 position = dm_stripe_find_column(stripe, column->attribute, column->type);
        DmSketch sketch;
        if (position < 0)
            continue;
        dm_stripe_read_sketch(stripe, descriptor, position, &sketch);
        dm_sketch_merge(&column->sketch, &sketch);
        if (dm_kind_is_integral(column->type.kind))
            add_points(reading, column, stripe, position);
    }
    reading->passed_rows += file->rows;
}

static void read_stripe(Reading *reading, const DmStripeFile *file, DmArena *arena)
{
    int descriptor = dm_stripe_file_open(file);
    PG_TRY();
    {
        read_open_stripe(reading, file, descriptor, arena);
    }
    PG_FINALLY();
    {
        close(descriptor);
    }
    PG_END_TRY();
}

static void read_stripes(Relation table, Reading *reading)
{
    uint32 count;
    const DmStripeFile *files = damson_visible_stripes(table, GetActiveSnapshot(), &count);
    DmArena *arena = damson_arena(CurrentMemoryContext);
    for (uint32 at = 0; at < count; at++)
        reading->total_rows += files[at].rows;
    for (uint32 at = 0; at < count; at++) {
        CHECK_FOR_INTERRUPTS();
        read_stripe(reading, &files[at], arena);
        dm_arena_reset(arena);
    }
}

void damson_answer_figures(const char *payload, size_t payload_bytes, StringInfo reply)
{
    DmReader reader = {payload, payload_bytes, "request for figures"};
    Reading reading = {.point_count = dm_get_u32(&reader)};
    reading.column_count = dm_get_u32(&reader);
    reading.columns = palloc0(sizeof *reading.columns * reading.column_count);
    for (uint32 at = 0; at < reading.column_count; at++) {
        DamsonColumnFigures *column = &reading.columns[at];
        column->attribute = (AttrNumber) dm_get_u32(&reader);
        memcpy(&column->type, dm_get_bytes(&reader, sizeof column->type), sizeof column->type);
        column->points = palloc(sizeof(int64) * reading.point_count);
    }
    Relation table = damson_open_table(&reader, AccessShareLock);
    read_stripes(table, &reading);
    table_close(table, NoLock);

    appendBinaryStringInfo(reply, (const char *) &reading.total_rows, sizeof reading.total_rows);
    for (uint32 at = 0; at < reading.column_count; at++) {
        const DamsonColumnFigures *column = &reading.columns[at];
        appendBinaryStringInfo(reply, (const char *) &column->sketch, sizeof column->sketch);
        appendBinaryStringInfo(reply, (const char *) &column->point_count, sizeof(uint32));
        appendBinaryStringInfo(reply, (const char *) column->points,
                               (int) (column->point_count * sizeof(int64)));
    }
}

static void add_reply(Reading *reading, DmReader reply)
{
    reading->total_rows += dm_get_u64(&reply);
    for (uint32 at = 0; at < reading->column_count; at++) {
        DamsonColumnFigures *column = &reading->columns[at];
        dm_sketch_merge(&column->sketch, dm_get_bytes(&reply, sizeof(DmSketch)));
        uint32 count = dm_get_u32(&reply);
        if (count > reading->point_count)
            dm_reader_refuse(&reply, "it has too many points");
        memcpy(column->points + column->point_count, dm_get_bytes(&reply, count * sizeof(int64)),
               count * sizeof(int64));
        column->point_count += count;
    }
}

static void ask_segments(Relation table, Reading *reading, int segment_count)
{
    DmBuffer payload = {.arena = damson_arena(CurrentMemoryContext)};
    reading->point_count /= segment_count;
    dm_put_u32(&payload, reading->point_count);
    dm_put_u32(&payload, reading->column_count);
    for (uint32 at = 0; at < reading->column_count; at++) {
        dm_put_u32(&payload, reading->columns[at].attribute);
        dm_put_bytes(&payload, &reading->columns[at].type, sizeof(DmType));
    }
    damson_put_table(&payload, table);
    DamsonRequest request = {.kind = DAMSON_REQUEST_FIGURES,
                             .snapshot = GetActiveSnapshot(),
                             .payload = payload.data,
                             .payload_bytes = payload.length};
    const DmReader *replies = damson_ask_segments(segment_count, request, "a segment's figures");
    for (int segment = 0; segment < segment_count; segment++)
        add_reply(reading, replies[segment]);
}

uint64 damson_read_figures(Relation table, DamsonColumnFigures *columns, uint32 count)
{
    const DamsonPlacement *placement = damson_placement(table);
    Reading reading = {.point_count = WANTED_POINTS, .column_count = count, .columns = columns};
    for (uint32 at = 0; at < count; at++)
        columns[at].points = palloc(sizeof(int64) * WANTED_POINTS);
    if (placement->segment_count == 0)
        read_stripes(table, &reading);
    else
        ask_segments(table, &reading,
                     placement->distribution == DAMSON_REPLICATED ? 1 : placement->segment_count);
    return reading.total_rows;
}
