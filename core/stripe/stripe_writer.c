/* Cuts rows into groups, and lays out the file around the chunks. */
#include "stripe/stripe_writer.h"

#include <stdlib.h>

#include "base/error.h"
#include "stripe/chunk_writer.h"
#include "stripe/scan_kernels.h"

#define FULL_STRIPE_ROWS (16 * DM_GROUP_ROWS)
#define FULL_STRIPE_BYTES ((size_t) 64 << 20)

/* A chunk passes this by at most one string of 1 GB or one block of numerics, so that positions
 * within it fit 32 bits. */
#define FULL_GROUP_BYTES ((size_t) 32 << 20)

struct DmStripeWriter {
    DmArena arena;   /* holds this struct too */
    DmArena scratch; /* for the open block */
    DmFooterHead head;
    DmColumnRecord *column_records;
    DmChunkWriter *columns;
    DmBuffer chunk_records;
    DmBuffer group_rows;
    uint32_t rows;
    uint32_t open_group_rows;

    /* From realloc, which grows a large buffer without copying it or keeping the old one. */
    char *file;
    size_t file_bytes;
    size_t file_capacity;
    bool finished;
};

typedef struct {
    DmArena arena;
    const DmStripeColumn *columns;
    uint32_t column_count;
    DmStripeWriter *writer;
} Creation;

static void allocate_writer(void *argument)
{
    Creation *creation = argument;
    DmStripeWriter *writer = DM_NEW(&creation->arena, DmStripeWriter);
    writer->column_records = DM_NEW_ARRAY(&creation->arena, DmColumnRecord, creation->column_count);
    writer->columns = DM_ARRAY(&creation->arena, DmChunkWriter, creation->column_count);
    writer->arena = creation->arena;
    creation->writer = writer;
    for (uint32_t position = 0; position < creation->column_count; position++) {
        DmType type = creation->columns[position].type;
        writer->column_records[position] =
            (DmColumnRecord){.id = creation->columns[position].id,
                             .kind = type.kind,
                             .scale = type.kind == DM_DECIMAL ? type.scale : 0};
        dm_chunk_writer_init(&writer->columns[position], type, &writer->arena, &writer->scratch);
    }
}

DmStripeWriter *dm_stripe_writer_create(uint64_t stripe_id, const DmStripeColumn *columns,
                                        uint32_t column_count)
{
    Creation creation = {.columns = columns, .column_count = column_count};
    DmError error;
    if (!dm_try(allocate_writer, &creation, &error)) {
        if (creation.writer)
            dm_stripe_writer_free(creation.writer);
        else
            dm_arena_release(&creation.arena);
        dm_throw(&error);
    }
    DmStripeWriter *writer = creation.writer;
    writer->head = (DmFooterHead){.stripe_id = stripe_id, .column_count = column_count};
    writer->chunk_records.arena = &writer->arena;
    writer->group_rows.arena = &writer->arena;
    return writer;
}

static void append(DmStripeWriter *writer, const void *data, size_t bytes)
{
    if (bytes == 0)
        return;
    if (bytes > writer->file_capacity - writer->file_bytes) {
        size_t capacity =
            writer->file_bytes + bytes + DM_MIN(writer->file_bytes, FULL_STRIPE_BYTES);
        char *larger = realloc(writer->file, capacity);
        if (!larger)
            dm_raise(DM_OUT_OF_MEMORY, "out of memory");
        writer->file = larger;
        writer->file_capacity = capacity;
    }
    memcpy(writer->file + writer->file_bytes, data, bytes);
    writer->file_bytes += bytes;
}

static DmExtent append_extent(DmStripeWriter *writer, const void *data, size_t bytes)
{
    DmExtent extent = {writer->file_bytes, bytes, dm_scan_kernels()->checksum(data, bytes)};
    append(writer, data, bytes);
    return extent;
}

static void end_group(DmStripeWriter *writer)
{
    for (uint32_t position = 0; position < writer->head.column_count; position++) {
        DmChunkRecord record;
        const char *chunk = dm_chunk_writer_finish(&writer->columns[position], &record);
        record.extent = append_extent(writer, chunk, record.extent.bytes);
        dm_put_bytes(&writer->chunk_records, &record, sizeof record);
    }
    dm_put_u64(&writer->group_rows, writer->open_group_rows);
    writer->head.group_count++;
    writer->open_group_rows = 0;
}

static size_t open_group_bytes(const DmStripeWriter *writer)
{
    size_t bytes = 0;
    for (uint32_t position = 0; position < writer->head.column_count; position++)
        bytes += writer->columns[position].chunk.length;
    return bytes;
}

/* How many of the `count` rows from `first` on go in next: at least one. */
static uint32_t rows_that_fit(const DmStripeWriter *writer, const DmVector *vectors, uint32_t first,
                              uint32_t count)
{
    size_t held_bytes = open_group_bytes(writer);
    count = DM_MIN(count, DM_BATCH_ROWS - writer->open_group_rows % DM_BATCH_ROWS);
    for (; count > 1; count /= 2) {
        size_t bytes = held_bytes;
        for (uint32_t position = 0; position < writer->head.column_count; position++) {
            if (vectors[position].type.kind != DM_STRING)
                continue;
            DmVector rest = dm_vector_skip(&vectors[position], first);
            bytes += dm_string_vector_bytes(&rest, count);
        }
        if (bytes <= FULL_GROUP_BYTES)
            break;
    }
    return count;
}

void dm_stripe_writer_add(DmStripeWriter *writer, const DmVector *vectors, uint32_t count)
{
    assert(!writer->finished);
    for (uint32_t first = 0; first < count;) {
        uint32_t taken = rows_that_fit(writer, vectors, first, count - first);
        for (uint32_t position = 0; position < writer->head.column_count; position++) {
            DmVector rest = dm_vector_skip(&vectors[position], first);
            dm_chunk_writer_add(&writer->columns[position], &rest, taken);
        }
        first += taken;
        writer->rows += taken;
        writer->open_group_rows += taken;
        if (writer->open_group_rows == DM_GROUP_ROWS ||
            open_group_bytes(writer) >= FULL_GROUP_BYTES)
            end_group(writer);
        if (writer->open_group_rows % DM_BATCH_ROWS == 0)
            dm_arena_reset(&writer->scratch);
    }
}

void dm_stripe_writer_end_group(DmStripeWriter *writer)
{
    if (writer->open_group_rows > 0)
        end_group(writer);
    dm_arena_reset(&writer->scratch);
}

void dm_stripe_writer_append(DmStripeWriter *writer, const DmStripeWriter *groups)
{
    uint32_t column_count = writer->head.column_count;
    assert(!writer->finished && !groups->finished && groups->open_group_rows == 0);
    assert(groups->head.column_count == column_count);
    dm_stripe_writer_end_group(writer);
    const DmChunkRecord *records = (const DmChunkRecord *) groups->chunk_records.data;
    for (size_t at = 0; at < (size_t) groups->head.group_count * column_count; at++) {
        DmChunkRecord record = records[at];
        record.extent.offset += writer->file_bytes;
        dm_put_bytes(&writer->chunk_records, &record, sizeof record);
    }
    append(writer, groups->file, groups->file_bytes);
    dm_put_bytes(&writer->group_rows, groups->group_rows.data, groups->group_rows.length);
    for (uint32_t position = 0; position < column_count; position++)
        dm_sketch_merge(&writer->columns[position].sketch, &groups->columns[position].sketch);
    writer->head.group_count += groups->head.group_count;
    writer->rows += groups->rows;
}

uint32_t dm_stripe_writer_rows(const DmStripeWriter *writer)
{
    return writer->rows;
}

bool dm_stripe_writer_is_full(const DmStripeWriter *writer)
{
    return writer->rows >= FULL_STRIPE_ROWS || writer->file_bytes >= FULL_STRIPE_BYTES;
}

static void append_footer(DmStripeWriter *writer)
{
    size_t start = writer->file_bytes;
    append(writer, &writer->head, sizeof writer->head);
    append(writer, writer->column_records, writer->head.column_count * sizeof(DmColumnRecord));
    append(writer, writer->chunk_records.data, writer->chunk_records.length);
    append(writer, writer->group_rows.data, writer->group_rows.length);

    DmStripeTrailer trailer = {.version = DM_STRIPE_VERSION,
                               .footer_bytes = (uint32_t) (writer->file_bytes - start)};
    size_t covered_bytes = offsetof(DmStripeTrailer, checksum);
    append(writer, &trailer, covered_bytes);
    trailer.checksum =
        dm_scan_kernels()->checksum(writer->file + start, writer->file_bytes - start);
    memcpy(trailer.magic, DM_STRIPE_MAGIC, sizeof trailer.magic);
    append(writer, (const char *) &trailer + covered_bytes, sizeof trailer - covered_bytes);
}

const char *dm_stripe_writer_finish(DmStripeWriter *writer, size_t *bytes)
{
    assert(!writer->finished);
    writer->finished = true;
    dm_stripe_writer_end_group(writer);
    for (uint32_t position = 0; position < writer->head.column_count; position++)
        writer->column_records[position].sketch =
            append_extent(writer, &writer->columns[position].sketch, sizeof(DmSketch));
    append_footer(writer);
    *bytes = writer->file_bytes;
    return writer->file;
}

void dm_stripe_writer_free(DmStripeWriter *writer)
{
    if (!writer)
        return;
    DmArena arena = writer->arena;
    free(writer->file);
    dm_arena_release(&writer->scratch);
    dm_arena_release(&arena);
}
