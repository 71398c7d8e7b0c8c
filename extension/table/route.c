#include "postgres.h"

#include "common/pg_prng.h"

#include "catalog/key.h"
#include "compat/boundary.h"
#include "gang/gang.h"
#include "table/copies.h"
#include "table/route.h"
#include "vector/batch_wire.h"
#include "vector/placement.h"

#define PART_BYTES ((size_t) 1 << 20)

/* The rows on their way to one segment, or to all if the table is replicated. */
typedef struct {
    DmBuffer part;
    uint64 rows;
} Stream;

struct DamsonRoute {
    DamsonPlacement placement;
    CommandId command;
    DamsonColumns columns;
    DamsonCollector *collector;
    Stream *streams;
    uint32 stream_count;
    uint32 next_stream;
    size_t preamble_bytes; /* the header and the table's name, which start every part */
};

static void wait_for_parts(void *route)
{
    damson_gang_wait();
}

static bool is_replicated(const DamsonRoute *route)
{
    return route->placement.distribution == DAMSON_REPLICATED;
}

static Stream *stream_to(const DamsonRoute *route, int segment)
{
    return &route->streams[is_replicated(route) ? 0 : segment];
}

/* Without our own hold in the way, acquiring does not wait for the other segments' parts. */
static void send_part(DamsonRoute *route, Stream *stream, bool is_last)
{
    ((DamsonRowsHeader *) stream->part.data)->is_last = is_last;
    DamsonRequest request = {.kind = DAMSON_REQUEST_ROWS,
                             .writes = true,
                             .command = &route->command,
                             .payload = stream->part.data,
                             .payload_bytes = stream->part.length};
    damson_gang_drop_hold(route);
    damson_gang_acquire();
    for (int segment = 0; segment < route->placement.segment_count; segment++)
        if (stream_to(route, segment) == stream)
            damson_gang_send(segment, &request);
    damson_gang_hold(wait_for_parts, route);
    stream->part.length = route->preamble_bytes;
}

static void append(DamsonRoute *route, Stream *stream, const DmVector *vectors,
                   const DmRow *selection, uint32 count)
{
    dm_batch_encode(&stream->part, vectors, route->columns.count, selection, count);
    stream->rows += count;
    if (stream->part.length >= PART_BYTES)
        send_part(route, stream, false);
}

uint64 *damson_hash_keys(const DamsonPlacement *placement, const DamsonColumns *columns,
                         const DmVector *vectors, uint32 count, DmArena *arena)
{
    DmVector keys[INDEX_MAX_KEYS];
    for (int key = 0; key < placement->key_count; key++) {
        uint32 at = 0;
        while (columns->items[at].number != placement->keys[key])
            at++;
        const DamsonColumn *column = &columns->items[at];
        keys[key] =
            damson_key_vector(&column->codec, column->collation, &vectors[at], count, arena);
    }
    uint64 *hashes = DM_ARRAY(arena, uint64, count);
    dm_placement_hash(keys, placement->key_count, count, hashes);
    return hashes;
}

static void scatter(DamsonRoute *route, const DmVector *vectors, const uint64 *hashes, uint32 count,
                    DmArena *arena)
{
    DmRow *selections = DM_ARRAY(arena, DmRow, (size_t) route->stream_count * count);
    uint32 *sizes = DM_NEW_ARRAY(arena, uint32, route->stream_count);
    for (uint32 row = 0; row < count; row++) {
        size_t segment = dm_placement_segment(hashes[row], route->stream_count);
        selections[segment * count + sizes[segment]++] = (DmRow) row;
    }
    for (size_t segment = 0; segment < route->stream_count; segment++)
        if (sizes[segment] > 0)
            append(route, &route->streams[segment], vectors, selections + segment * count,
                   sizes[segment]);
}

static void route_batch(void *target, DmVector *vectors, uint32 count, DmArena *arena)
{
    DamsonRoute *route = target;
    const uint64 *hashes =
        route->placement.distribution == DAMSON_HASHED
            ? damson_hash_keys(&route->placement, &route->columns, vectors, count, arena)
            : NULL;
    damson_export_columns(&route->columns, vectors, count, arena);
    if (hashes) {
        scatter(route, vectors, hashes, count, arena);
        return;
    }
    route->next_stream = (route->next_stream + 1) % route->stream_count;
    append(route, &route->streams[route->next_stream], vectors, NULL, count);
}

DamsonRoute *damson_route_begin(Relation table, const DamsonPlacement *placement, CommandId command)
{
    static uint32 last_load_number;
    last_load_number = last_load_number % PG_UINT32_MAX + 1;

    damson_queue_to_write(table);
    DamsonRoute *route = palloc(sizeof *route);
    *route = (DamsonRoute){.placement = *placement,
                           .command = command,
                           .columns = damson_columns(table),
                           .next_stream = pg_prng_uint32(&pg_global_prng_state)};
    route->collector = damson_collector(&route->columns, route_batch, route);
    route->stream_count = is_replicated(route) ? 1 : placement->segment_count;
    route->streams = palloc0(route->stream_count * sizeof(Stream));

    DmArena *arena = damson_arena(CurrentMemoryContext);
    DamsonRowsHeader header = {.load_number = last_load_number};
    for (uint32 at = 0; at < route->stream_count; at++) {
        DmBuffer *part = &route->streams[at].part;
        part->arena = arena;
        dm_put_bytes(part, &header, sizeof header);
        damson_put_table(part, table);
        route->preamble_bytes = part->length;
    }
    return route;
}

void damson_route_row(DamsonRoute *route, TupleTableSlot *slot)
{
    damson_collect(route->collector, slot);
}

void damson_route_bundle(DamsonRoute *route, const DmBundle *bundle)
{
    damson_collector_flush(route->collector);
    if (bundle->form == DM_AS_VECTORS) {
        DmArena *arena = damson_arena(CurrentMemoryContext);
        DM_EACH (batch, bundle->batches)
            route_batch(route, batch->vectors, batch->count, arena);
        return;
    }
    for (uint32 at = 0; at < route->stream_count; at++) {
        Stream *stream = &route->streams[at];
        dm_put_bytes(&stream->part, bundle->parts[at].bytes.data, bundle->parts[at].bytes.length);
        stream->rows += bundle->parts[at].rows;
        if (stream->part.length >= PART_BYTES)
            send_part(route, stream, false);
    }
}

uint64 damson_route_bytes(const DamsonRoute *route)
{
    return damson_collected_bytes(route->collector);
}

static void check_stored(int segment, uint64 sent_rows)
{
    DmReader reply = {.subject = "reply to a load"};
    reply.next = damson_gang_reply(segment, &reply.left_bytes);
    uint64 stored_rows = dm_get_u64(&reply);
    if (stored_rows != sent_rows)
        elog(ERROR, "segment %d stored %llu of %llu rows", segment,
             (unsigned long long) stored_rows, (unsigned long long) sent_rows);
}

void damson_route_finish(DamsonRoute *route)
{
    uint64 rows = 0;
    damson_collector_flush(route->collector);
    for (uint32 at = 0; at < route->stream_count; at++) {
        if (route->streams[at].rows > 0)
            send_part(route, &route->streams[at], true);
        rows += route->streams[at].rows;
    }
    if (rows == 0)
        return;

    damson_gang_drop_hold(route);
    damson_gang_wait();
    for (int segment = 0; segment < route->placement.segment_count; segment++)
        if (stream_to(route, segment)->rows > 0)
            check_stored(segment, stream_to(route, segment)->rows);
}
