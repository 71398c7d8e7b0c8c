#include "unpack.h"

#include <errno.h>
#include <stdlib.h>

#include <zlib.h>
#include <zstd.h>

enum { INPUT_BYTES = 128 * 1024, MAGIC_BYTES = 16 };

typedef enum { PACKING_UNKNOWN, PACKING_NONE, PACKING_GZIP, PACKING_ZSTD } Packing;

struct Unpacker {
    Source source;
    Packing packing;
    bool source_ended;
    bool frame_is_open;
    z_stream gzip;
    ZSTD_DStream *zstd;
    Span unread; /* in `input` */
    char input[INPUT_BYTES];
};

Unpacker *unpack_open(Source source)
{
    Unpacker *unpacker = allocate(1, sizeof *unpacker);
    unpacker->source = source;
    return unpacker;
}

void unpack_close(Unpacker *unpacker)
{
    if (unpacker->packing == PACKING_GZIP)
        inflateEnd(&unpacker->gzip);
    ZSTD_freeDStream(unpacker->zstd);
    free(unpacker);
}

static bool refill(Unpacker *unpacker, size_t least_bytes, Problem *problem)
{
    Span *unread = &unpacker->unread;
    *unread = (Span){unpacker->input, 0};
    while (unread->length < least_bytes && !unpacker->source_ended) {
        ssize_t bytes =
            unpacker->source.read(unpacker->source.context, unpacker->input + unread->length,
                                  INPUT_BYTES - unread->length);
        if (bytes < 0)
            return complain(problem, 0, "could not read the file: %s", strerror(errno));
        unread->length += (size_t) bytes;
        unpacker->source_ended = bytes == 0;
    }
    return true;
}

static const char *foreign_format(Span start)
{
    static const char *const formats[][2] = {
        {"PK\x03\x04", "a ZIP archive or an Excel workbook"},
        {"\xd0\xcf\x11\xe0", "an Excel workbook"},
        {"\xfd\x37zXZ", "packed with xz"},
        {"BZh91AY&SY", "packed with bzip2"},
        {"PAR1\x15", "a Parquet file"},
        {"PGDMP\x01", "an archive of pg_dump"},
    };
    for (size_t at = 0; at < COUNT_OF(formats); at++)
        if (span_starts_with(start, formats[at][0]))
            return formats[at][1];
    return NULL;
}

static bool recognize(Unpacker *unpacker, Problem *problem)
{
    if (!refill(unpacker, MAGIC_BYTES, problem))
        return false;
    Span start = unpacker->unread;
    if (foreign_format(start))
        return complain(problem, 0,
                        "the file is %s\nOnly CSV and TSV can be read: plain, gzip or zstd.",
                        foreign_format(start));
    bool is_skippable_frame = start.length > 0 && (start.data[0] & 0xf0) == 0x50 &&
                              span_starts_with(span_from(start, 1), "\x2a\x4d\x18");
    if (span_starts_with(start, "\x1f\x8b")) {
        unpacker->packing = PACKING_GZIP;
        return inflateInit2(&unpacker->gzip, 16 + MAX_WBITS) == Z_OK ||
               complain(problem, 0, "out of memory");
    }
    if (span_starts_with(start, "\x28\xb5\x2f\xfd") || is_skippable_frame) {
        unpacker->packing = PACKING_ZSTD;
        unpacker->zstd = ZSTD_createDStream();
        return unpacker->zstd || complain(problem, 0, "out of memory");
    }
    unpacker->packing = PACKING_NONE;
    return true;
}

static bool step_plain(Unpacker *unpacker, Buffer *out, Problem *problem)
{
    out->length = unpacker->unread.length < out->capacity ? unpacker->unread.length : out->capacity;
    memcpy(out->data, unpacker->unread.data, out->length);
    unpacker->unread = span_from(unpacker->unread, out->length);
    return true;
}

static bool step_gzip(Unpacker *unpacker, Buffer *out, Problem *problem)
{
    z_stream *stream = &unpacker->gzip;
    if (!unpacker->frame_is_open)
        inflateReset(stream); /* an archive may have several members */
    stream->next_in = (Bytef *) unpacker->unread.data;
    stream->avail_in = (uInt) unpacker->unread.length;
    stream->next_out = (Bytef *) out->data;
    stream->avail_out = (uInt) out->capacity;
    int status = inflate(stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        return complain(problem, 0, "the gzip archive is damaged: %s",
                        stream->msg ? stream->msg : zError(status));
    unpacker->frame_is_open = status != Z_STREAM_END;
    unpacker->unread = (Span){(const char *) stream->next_in, stream->avail_in};
    out->length = out->capacity - stream->avail_out;
    return true;
}

static bool step_zstd(Unpacker *unpacker, Buffer *out, Problem *problem)
{
    ZSTD_inBuffer input = {unpacker->unread.data, unpacker->unread.length, 0};
    ZSTD_outBuffer output = {out->data, out->capacity, 0};
    size_t status = ZSTD_decompressStream(unpacker->zstd, &output, &input);
    if (ZSTD_isError(status))
        return complain(problem, 0, "the zstd archive cannot be read: %s",
                        ZSTD_getErrorName(status));
    unpacker->frame_is_open = status != 0;
    unpacker->unread = span_from(unpacker->unread, input.pos);
    out->length = output.pos;
    return true;
}

ssize_t unpack_read(Unpacker *unpacker, char *into, size_t capacity, Problem *problem)
{
    static bool (*const steps[])(Unpacker *, Buffer *, Problem *) = {
        [PACKING_NONE] = step_plain, [PACKING_GZIP] = step_gzip, [PACKING_ZSTD] = step_zstd};
    if (unpacker->packing == PACKING_UNKNOWN && !recognize(unpacker, problem))
        return -1;
    Buffer out = {.data = into, .capacity = capacity};
    while (out.length == 0) {
        if (unpacker->unread.length == 0 && !refill(unpacker, 1, problem))
            return -1;
        bool is_starved = unpacker->unread.length == 0;
        if (is_starved && !unpacker->frame_is_open)
            return 0;
        if (!steps[unpacker->packing](unpacker, &out, problem))
            return -1;
        if (is_starved && out.length == 0 && unpacker->frame_is_open) {
            complain(problem, 0, "the archive is truncated");
            return -1;
        }
    }
    return (ssize_t) out.length;
}
