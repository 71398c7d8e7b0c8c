/* The files that "damson load" reads: an input is a byte of flags, and then a file. */
#include <glob.h>
#include <zlib.h>
#include <zstd.h>

#include "fuzz.h"
#include "reader_fixture.h"

enum { MOST_SAMPLE_BYTES = 4096, MOST_UNPACKED_BYTES = 1 << 18 };

static size_t pack_with_gzip(char *archive, size_t capacity, Span text)
{
    z_stream gzip = {.next_in = (Bytef *) text.data,
                     .avail_in = (uInt) text.length,
                     .next_out = (Bytef *) archive,
                     .avail_out = (uInt) capacity};
    CHECK(deflateInit2(&gzip, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) == Z_OK);
    CHECK(deflate(&gzip, Z_FINISH) == Z_STREAM_END && deflateEnd(&gzip) == Z_OK);
    return gzip.total_out;
}

void make_seeds(uint64_t *seed)
{
    glob_t samples;
    CHECK(glob(SAMPLE_FOLDER "/*", 0, NULL, &samples) == 0);
    for (size_t at = 0; at < samples.gl_pathc; at++) {
        char input[1 + MOST_SAMPLE_BYTES];
        char packed[sizeof input] = {0};
        FILE *file = fopen(samples.gl_pathv[at], "rb");
        CHECK(file);
        Span text = {input + 1, fread(input + 1, 1, MOST_SAMPLE_BYTES, file)};
        fclose(file);
        for (int round = 0; round < 4; round++) {
            input[0] = (char) next_random(seed);
            keep_seed(input, 1 + text.length);
        }
        if (at == 0) {
            packed[0] = input[0];
            keep_seed(packed, 1 + pack_with_gzip(packed + 1, MOST_SAMPLE_BYTES, text));
            keep_seed(packed,
                      1 + ZSTD_compress(packed + 1, MOST_SAMPLE_BYTES, text.data, text.length, 1));
        }
    }
    globfree(&samples);
}

/* 0 if it is whole, -1 if it is damaged, and more if it is too large to be worth the time. */
static ssize_t try_unpacking(Span file)
{
    static char text[MOST_UNPACKED_BYTES];
    Feed source = {file, SIZE_MAX};
    Unpacker *unpacker = unpack_open((Source){feed, &source});
    Problem problem;
    ssize_t got = 1;
    for (size_t bytes = 0; got > 0 && bytes < sizeof text; bytes += (size_t) got)
        got = unpack_read(unpacker, text + bytes, sizeof text - bytes, &problem);
    unpack_close(unpacker);
    return got;
}

void fuzz(Bytes input)
{
    Format format = format_from_flags(take_choice(&input, 256));
    Span file = {(const char *) input.data, input.bytes};
    ssize_t outcome = try_unpacking(file);
    Buffer out = {0};
    if (outcome == 0)
        check_file(file, &format);
    else if (outcome < 0) /* how much of its text comes out depends on how it arrives */
        CHECK(!transcribe(file, SIZE_MAX, &format, &out));
    buffer_free(&out);
}
