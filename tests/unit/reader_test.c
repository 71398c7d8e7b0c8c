/* The reader of "damson load", on bytes. */
#include <dirent.h>

#include <zlib.h>
#include <zstd.h>

#include "reader_fixture.h"

enum { MUTANTS_PER_SAMPLE = 150, CHUNK_BYTES = 256 * 1024 };

static void mutate(Buffer *file, uint64_t *seed)
{
    static const char *const pieces[] = {"\"", ",",   ";",    "\t", "\n",    "\r",     "\\",  " ",
                                         ".",  "/",   "NULL", "99", "(",     "\u00a0", "mar", ":",
                                         "T",  "\\N", "\xff", "e",  " 2025", "-"};
    for (uint64_t left = 1 + next_random(seed) % 4; left > 0 && file->length > 0; left--) {
        size_t at = next_random(seed) % file->length;
        size_t cut = next_random(seed) % 16 == 0 ? file->length - at : next_random(seed) % 2;
        Span piece = span_of(pieces[next_random(seed) % COUNT_OF(pieces)]);
        buffer_reserve(file, piece.length);
        memmove(file->data + at + piece.length, file->data + at + cut, file->length - at - cut);
        memcpy(file->data + at, piece.data, piece.length);
        file->length += piece.length - cut;
    }
}

static void test_mutants_of(Span sample, uint64_t *seed)
{
    for (int left = MUTANTS_PER_SAMPLE; left > 0; left--) {
        Buffer file = {0};
        buffer_add(&file, sample);
        mutate(&file, seed);
        Format format = format_from_flags(next_random(seed));
        check_file(contents(&file), &format);
        buffer_free(&file);
    }
}

static void test_mutated_samples(void)
{
    struct dirent **entries;
    int count = scandir(UNIT_TEST_FOLDER "/../samples", &entries, NULL, alphasort);
    CHECK(count > 10);
    uint64_t seed = 8;
    for (int at = 0; at < count; at++) {
        char path[4096], sample[4096];
        snprintf(path, sizeof path, UNIT_TEST_FOLDER "/../samples/%s", entries[at]->d_name);
        if (entries[at]->d_name[0] != '.') {
            FILE *file = fopen(path, "rb");
            CHECK(file);
            test_mutants_of((Span){sample, fread(sample, 1, sizeof sample, file)}, &seed);
            fclose(file);
        }
        free(entries[at]);
    }
    free(entries);
}

/* Each byte of the rows in turn is the last of the first window. */
static void test_rows_across_the_window(void)
{
    static const char rows[] = "2,\"a\"\"\r\n\u00e9\" ,4/3/2025,1\r\r\n" BYTE_ORDER_MARK
                               "3,b\\,c,25/3/2025,2\r4,,,\r\n5\n";
    static const char expected[] = "\t\\N\t\\N\n2\ta\"\\r\\n\u00e9\t2025-03-04\t1\n"
                                   "3\tb,c\t2025-03-25\t2\n4\t\t\\N\t\\N\nthe row has 1 field";
    for (size_t before = 0; before < sizeof rows; before++) {
        Buffer file = {0}, out = {0};
        buffer_add(&file, span_of("id,shop_name,sold_on,amount\n1,"));
        size_t filler_bytes = CHUNK_BYTES - before - file.length - strlen(",,\n");
        memset(buffer_reserve(&file, filler_bytes), 'x', filler_bytes);
        file.length += filler_bytes;
        buffer_add(&file, span_of(",,\n"));
        buffer_add(&file, span_of(rows));
        CHECK(transcribe(contents(&file), SIZE_MAX, &(Format){.has_escapes = true}, &out));
        CHECK(span_starts_with(span_from(contents(&out), strlen("1\t") + filler_bytes), expected));
        buffer_free(&file);
        buffer_free(&out);
    }
}

static void check_every_cut_fails(Span archive)
{
    for (size_t bytes = 0; bytes <= archive.length; bytes++) {
        Buffer out = {0};
        CHECK(transcribe((Span){archive.data, bytes}, 3, &(Format){0}, &out) ==
              (bytes == archive.length));
        buffer_free(&out);
    }
}

static void test_truncated_archives(void)
{
    Span text = span_of("id,shop_name,sold_on,amount\n1,a,2025-03-04,1\n2,a,2025-03-04,1\n");
    char archive[256];
    check_every_cut_fails(
        (Span){archive, ZSTD_compress(archive, sizeof archive, text.data, text.length, 1)});

    z_stream gzip = {.next_in = (Bytef *) text.data,
                     .avail_in = (uInt) text.length,
                     .next_out = (Bytef *) archive,
                     .avail_out = sizeof archive};
    CHECK(deflateInit2(&gzip, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) == Z_OK);
    CHECK(deflate(&gzip, Z_FINISH) == Z_STREAM_END);
    check_every_cut_fails((Span){archive, gzip.total_out});
    deflateEnd(&gzip);
}

int main(void)
{
    test_rows_across_the_window();
    test_truncated_archives();
    test_mutated_samples();
    return 0;
}
