/* Reads and checks a stripe's footer, and fetches the extents that it lists. */
#include "stripe/stripe.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "stripe/chunk.h"
#include "stripe/scan_kernels.h"

struct DmStripe {
    DmStripeFile file;
    DmFooterHead head;
    const DmColumnRecord *columns;
    const DmChunkRecord *chunks;
    const uint64_t *group_rows;
};

void dm_stripe_refuse(const char *path, const char *why)
{
    dm_raise(DM_DATA_CORRUPTED, "stripe file \"%s\" is damaged: %s", path, why);
}

static _Noreturn void raise_io_error(const DmStripeFile *file, const char *verb)
{
    dm_raise(DM_IO_ERROR, "could not %s stripe file \"%s\": %m", verb, file->path);
}

int dm_stripe_file_open(const DmStripeFile *file)
{
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        raise_io_error(file, "open");
    return descriptor;
}

static void read_exactly(const DmStripeFile *file, int descriptor, uint64_t offset, size_t bytes,
                         void *into)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got =
            pread(descriptor, (char *) into + done, bytes - done, (off_t) (offset + done));
        if (got > 0)
            done += (size_t) got;
        else if (got == 0)
            dm_stripe_refuse(file->path, "it ends too soon");
        else if (errno != EINTR)
            raise_io_error(file, "read");
    }
}

static void check_extent(const DmStripeFile *file, const DmExtent *extent)
{
    if (extent->offset > file->bytes || extent->bytes > file->bytes - extent->offset)
        dm_stripe_refuse(file->path, "a part lies outside the file");
}

static void read_extent(const DmStripeFile *file, int descriptor, const DmExtent *extent,
                        void *into)
{
    read_exactly(file, descriptor, extent->offset, extent->bytes, into);
    if (dm_scan_kernels()->checksum(into, extent->bytes) != extent->checksum)
        dm_stripe_refuse(file->path, "a checksum does not match");
}

static DmStripeTrailer read_trailer(const DmStripeFile *file, int descriptor)
{
    struct stat status;
    DmStripeTrailer trailer;
    if (fstat(descriptor, &status) != 0)
        raise_io_error(file, "examine");
    if ((uint64_t) status.st_size != file->bytes || file->bytes < sizeof trailer)
        dm_stripe_refuse(file->path, "it has the wrong size");
    read_exactly(file, descriptor, file->bytes - sizeof trailer, sizeof trailer, &trailer);
    if (memcmp(trailer.magic, DM_STRIPE_MAGIC, sizeof trailer.magic) != 0)
        dm_stripe_refuse(file->path, "it does not end as a stripe does");
    if (trailer.footer_bytes > file->bytes - sizeof trailer)
        dm_stripe_refuse(file->path, "its footer lies outside the file");
    return trailer;
}

static _Noreturn void raise_unknown_version(const DmStripeFile *file, uint32_t version)
{
    DmError error;
    dm_error_set(&error, DM_NOT_SUPPORTED, "stripe file \"%s\" has unknown format version %u",
                 file->path, version);
    (void) snprintf(error.detail, sizeof error.detail, "This release reads version %d.",
                    DM_STRIPE_VERSION);
    (void) snprintf(error.hint, sizeof error.hint, "Install the release of Damson that wrote it.");
    dm_throw(&error);
}

static void parse_footer(DmStripe *stripe, const char *footer, size_t bytes)
{
    if (bytes < sizeof stripe->head)
        dm_stripe_refuse(stripe->file.path, "its footer has the wrong size");
    memcpy(&stripe->head, footer, sizeof stripe->head);
    uint64_t column_count = stripe->head.column_count;
    DmUint128 group_bytes = column_count * sizeof(DmChunkRecord) + sizeof(uint64_t);
    if (bytes != sizeof stripe->head + column_count * sizeof(DmColumnRecord) +
                     stripe->head.group_count * group_bytes)
        dm_stripe_refuse(stripe->file.path, "its footer has the wrong size");
    stripe->columns = (const DmColumnRecord *) (footer + sizeof stripe->head);
    stripe->chunks = (const DmChunkRecord *) (stripe->columns + column_count);
    stripe->group_rows =
        (const uint64_t *) (stripe->chunks + column_count * stripe->head.group_count);
}

static void check_footer(const DmStripe *stripe)
{
    const char *path = stripe->file.path;
    if (stripe->head.stripe_id != stripe->file.id)
        dm_stripe_refuse(path, "it holds another stripe");
    uint64_t rows = 0;
    for (uint32_t group = 0; group < stripe->head.group_count; group++) {
        if (stripe->group_rows[group] == 0 || stripe->group_rows[group] > DM_GROUP_ROWS)
            dm_stripe_refuse(path, "a group has an impossible number of rows");
        rows += stripe->group_rows[group];
    }
    if (rows != stripe->file.rows)
        dm_stripe_refuse(path, "it has the wrong number of rows");
    for (uint32_t position = 0; position < stripe->head.column_count; position++) {
        const DmColumnRecord *column = &stripe->columns[position];
        if (column->kind >= DM_KIND_COUNT || column->scale > DM_DECIMAL_MAX_SCALE ||
            column->sketch.bytes != sizeof(DmSketch))
            dm_stripe_refuse(path, "a column is not valid");
        check_extent(&stripe->file, &column->sketch);
    }
}

DmStripe *dm_stripe_read(const DmStripeFile *file, int descriptor, DmArena *arena)
{
    DmStripeTrailer trailer = read_trailer(file, descriptor);
    DmExtent extent = {.offset = file->bytes - sizeof trailer - trailer.footer_bytes,
                       .bytes = trailer.footer_bytes + offsetof(DmStripeTrailer, checksum),
                       .checksum = trailer.checksum};
    char *footer = dm_alloc(arena, extent.bytes);
    read_extent(file, descriptor, &extent, footer);
    if (trailer.version != DM_STRIPE_VERSION)
        raise_unknown_version(file, trailer.version);

    DmStripe *stripe = DM_NEW(arena, DmStripe);
    stripe->file = *file;
    parse_footer(stripe, footer, trailer.footer_bytes);
    check_footer(stripe);
    return stripe;
}

uint32_t dm_stripe_group_count(const DmStripe *stripe)
{
    return stripe->head.group_count;
}

uint32_t dm_stripe_group_rows(const DmStripe *stripe, uint32_t group)
{
    return (uint32_t) stripe->group_rows[group];
}

int32_t dm_stripe_find_column(const DmStripe *stripe, uint32_t id, DmType type)
{
    for (uint32_t position = 0; position < stripe->head.column_count; position++) {
        const DmColumnRecord *column = &stripe->columns[position];
        if (column->id != id)
            continue;
        if (column->kind != type.kind || (type.kind == DM_DECIMAL && column->scale != type.scale))
            dm_stripe_refuse(stripe->file.path, "a column is stored as another type");
        return (int32_t) position;
    }
    return -1;
}

static const DmChunkRecord *chunk_record(const DmStripe *stripe, uint32_t group, uint32_t position)
{
    assert(group < stripe->head.group_count && position < stripe->head.column_count);
    return &stripe->chunks[(size_t) group * stripe->head.column_count + position];
}

void dm_stripe_group_bounds(const DmStripe *stripe, uint32_t group, uint32_t position, int64_t *low,
                            int64_t *high)
{
    const DmChunkRecord *record = chunk_record(stripe, group, position);
    bool has_bounds = dm_kind_has_bounds(stripe->columns[position].kind);
    *low = has_bounds ? record->min : INT64_MIN;
    *high = has_bounds ? record->max : INT64_MAX;
}

void dm_stripe_read_sketch(const DmStripe *stripe, int descriptor, uint32_t position,
                           DmSketch *sketch)
{
    read_extent(&stripe->file, descriptor, &stripe->columns[position].sketch, sketch);
}

DmChunk *dm_chunk_read(const DmStripe *stripe, int descriptor, uint32_t group, uint32_t position,
                       DmArena *arena)
{
    const DmExtent *extent = &chunk_record(stripe, group, position)->extent;
    check_extent(&stripe->file, extent);
    char *data = dm_alloc(arena, DM_LINE_BYTES + extent->bytes + DM_STRING_SLACK_BYTES);
    data += -(uintptr_t) data % DM_LINE_BYTES;
    read_extent(&stripe->file, descriptor, extent, data);
    memset(data + extent->bytes, 0, DM_STRING_SLACK_BYTES);

    const DmColumnRecord *column = &stripe->columns[position];
    DmChunk *chunk = DM_NEW(arena, DmChunk);
    chunk->path = stripe->file.path;
    chunk->type = (DmType){.kind = (uint8_t) column->kind, .scale = (uint8_t) column->scale};
    chunk->rows = dm_stripe_group_rows(stripe, group);
    chunk->data = data;
    chunk->bytes = extent->bytes;
    dm_chunk_open(chunk, arena);
    return chunk;
}
