/* The loader's threads and memory. tests/test_copy.py compares its parsing with PostgreSQL's. */
#include <poll.h>

#include "load/loader.h"
#include "share/commons.h"
#include "stripe_fixture.h"
#include "vector/batch_wire.h"
#include "vector/placement.h"

enum { COLUMNS = 2, PARTS = 3 };

static uint64_t seed = 5;
static DmArena arena;
static DmCommons *commons;

static const DmStripeColumn columns[COLUMNS] = {{1, {.kind = DM_INT64}}, {2, {.kind = DM_STRING}}};

/* What a host has got so far. Row n holds n. */
typedef struct {
    uint64_t rows;
    uint64_t lines;
    uint64_t part_sum;
    DmStripeWriter *writer;
    DmBuffer leftover;
} Result;

static DmLoaderConfig configure(DmBundleForm form, bool is_csv, size_t piece_bytes)
{
    static const DmLineField fields[COLUMNS] = {
        {.type = {DM_SPELL_BIGINT, {.kind = DM_INT64}}, .refuses_null = true},
        {.type = {DM_SPELL_TEXT, {.kind = DM_STRING}}, .column = 1}};
    static const DmVector defaults[COLUMNS];
    static const uint32_t key = 0;
    return (DmLoaderConfig){
        .format = {is_csv, false, ',', '"', '"', "", 0, fields, COLUMNS, defaults, COLUMNS},
        .packing = {form, columns, COLUMNS, PARTS, &key, 1},
        .unpacked_rows = form == DM_AS_GROUPS ? 1000 : 0,
        .thread_count = 3,
        .piece_bytes = piece_bytes,
        .ahead_bytes = next_random(&seed) % (4 << 20),
        .tenancy = {.commons = commons, .priority = 1}};
}

static void take_parts(const DmBundle *bundle, Result *result)
{
    const DmType types[COLUMNS] = {columns[0].type, columns[1].type};
    for (uint32_t part = 0; part < PARTS; part++) {
        DmReader reader = {bundle->parts[part].bytes.data, bundle->parts[part].bytes.length,
                           "part"};
        while (reader.left_bytes > 0) {
            DmVector vectors[COLUMNS];
            uint64_t hashes[DM_BATCH_ROWS];
            uint32_t count = dm_batch_read(&reader, types, COLUMNS, vectors, &arena);
            dm_placement_hash(vectors, 1, count, hashes);
            for (uint32_t row = 0; row < count; row++) {
                CHECK(dm_placement_segment(hashes[row], PARTS) == part);
                result->part_sum += ((const uint64_t *) vectors[0].values)[row];
            }
        }
    }
}

static void take_bundle(const DmBundle *bundle, Result *result)
{
    result->rows += bundle->rows;
    if (bundle->form == DM_AS_PARTS) {
        take_parts(bundle, result);
    } else if (bundle->form == DM_AS_GROUPS) {
        dm_stripe_writer_append(result->writer, bundle->groups);
    } else {
        DM_EACH (batch, bundle->batches)
            dm_stripe_writer_add(result->writer, batch->vectors, batch->count);
    }
}

/* The only doubts that matter here are numbers with a plus sign. */
static void settle(const DmParsedLines *lines, Result *result)
{
    DM_EACH (doubt, lines->doubts) {
        CHECK(doubt->field == 0 && doubt->line <= lines->line_count);
        *(int64_t *) doubt->value = doubt->bytes[0] == '+' ? strtoll(doubt->bytes, NULL, 10) : 0;
    }
    result->lines += lines->line_count;
}

/* Abandons the loader after `most_events`. */
static Result load(const DmLoaderConfig *config, DmBuffer text, uint32_t most_events)
{
    Result result = {.writer = dm_stripe_writer_create(1, columns, COLUMNS),
                     .leftover.arena = &arena};
    DmLoader *loader = dm_loader_create(config, &arena);
    size_t fed_bytes = 0;
    dm_loader_start(loader);
    for (DmLoadEvent event; most_events-- > 0;) {
        event = dm_loader_poll(loader);
        CHECK(event.kind != DM_LOAD_HAS_FAILED);
        if (event.kind == DM_LOAD_IS_BUSY) {
            poll(&(struct pollfd){dm_loader_descriptor(loader), POLLIN, 0}, 1, -1);
        } else if (event.kind == DM_LOAD_WANTS_INPUT) {
            size_t wanted_bytes = 1 + next_random(&seed) % (2 * event.room_bytes);
            size_t bytes = DM_MIN(DM_MIN(wanted_bytes, event.room_bytes), text.length - fed_bytes);
            memcpy(event.room, text.data + fed_bytes, bytes);
            fed_bytes += bytes;
            dm_loader_feed(loader, bytes);
        } else if (event.kind == DM_LOAD_HAS_PARSED) {
            settle(event.lines, &result);
        } else if (event.kind == DM_LOAD_HAS_BUNDLE) {
            take_bundle(event.bundle, &result);
        } else {
            dm_loader_leftover(loader, &result.leftover);
            dm_put_bytes(&result.leftover, text.data + fed_bytes, text.length - fed_bytes);
            break;
        }
    }
    dm_loader_destroy(loader);
    return result;
}

static void check_stripe(DmStripeWriter *writer, uint32_t rows)
{
    TestFile stored = store_and_free(writer, 1);
    DmStripe *stripe = dm_stripe_read(&stored.file, stored.descriptor, &arena);
    DmSketch sketch;
    int64_t expected = 0;
    for (uint32_t group = 0; group < dm_stripe_group_count(stripe); group++) {
        DmChunk *chunk = dm_chunk_read(stripe, stored.descriptor, group, 0, &arena);
        uint32_t left = dm_stripe_group_rows(stripe, group);
        for (uint32_t block = 0; left > 0; block++) {
            uint32_t count = DM_MIN(left, DM_BATCH_ROWS);
            const int64_t *values = dm_chunk_decode(chunk, block, NULL, count, &arena).values;
            for (uint32_t row = 0; row < count; row++)
                CHECK(values[row] == expected++);
            left -= count;
        }
    }
    dm_stripe_read_sketch(stripe, stored.descriptor, 0, &sketch);
    CHECK(expected == rows && dm_sketch_estimate(&sketch) > 0.9 * rows);
    close(stored.descriptor);
}

static void test_rows_keep_their_order(DmBundleForm form, const char *ending)
{
    enum { ROWS = 70000 };
    DmBuffer text = {.arena = &arena};
    for (uint32_t row = 0; row < ROWS; row++) {
        char line[64];
        int length = snprintf(line, sizeof line, "%s%u,%s\n", row % 7 ? "" : "+", row,
                              row % 10 ? "plain text that is long" : "\"two\n\"\"lines\"");
        dm_put_bytes(&text, line, (size_t) length);
    }
    dm_put_bytes(&text, ending, strlen(ending));
    DmLoaderConfig config = configure(form, true, 20000);
    Result result = load(&config, text, UINT32_MAX);
    CHECK(result.rows == ROWS && result.lines == ROWS + ROWS / 10);
    CHECK(result.leftover.length == strlen(ending));
    CHECK(!*ending || memcmp(result.leftover.data, ending, strlen(ending)) == 0);
    if (form == DM_AS_PARTS) {
        CHECK(result.part_sum == (uint64_t) ROWS * (ROWS - 1) / 2);
        dm_stripe_writer_free(result.writer);
    } else {
        check_stripe(result.writer, ROWS);
    }
    dm_stripe_writer_free(load(&config, text, next_random(&seed) % 400).writer);
    dm_arena_reset(&arena);
}

/* However it is cut into pieces, noise gives the same rows and stops at the same place. */
static void test_noise(void)
{
    static const char *const parts[] = {"a",        "é",    "\"",   "\"\"", "\\",
                                        "\\\\",     "\\\n", "\\x4", "\n",   "\\12",
                                        "\"a,\n\"", "\xff", ",",    "\r",   "\\."};
    for (uint32_t round = 0; round < 150; round++) {
        DmBuffer text = {.arena = &arena};
        for (uint32_t line = 0; line < 40; line++) {
            dm_put_bytes(&text, "1,", 2);
            for (uint64_t left = next_random(&seed) % 60; left > 0; left--) {
                uint64_t choices = next_random(&seed) % 100 ? 2 : DM_LENGTH(parts);
                const char *part = parts[next_random(&seed) % choices];
                dm_put_bytes(&text, part, strlen(part));
            }
            dm_put_bytes(&text, "\n", 1);
        }
        DmLoaderConfig config = configure(DM_AS_VECTORS, round % 3 > 0, 1 << 16);
        config.format.escape = round % 3 == 1 ? '\\' : '"';
        config.thread_count = 1;
        Result whole = load(&config, text, UINT32_MAX);
        config.piece_bytes = 1 + next_random(&seed) % 200;
        Result cut = load(&config, text, UINT32_MAX);
        CHECK(cut.rows == whole.rows && cut.lines == whole.lines);
        CHECK(cut.leftover.length == whole.leftover.length);
        dm_stripe_writer_free(whole.writer);
        dm_stripe_writer_free(cut.writer);
        dm_arena_reset(&arena);
    }
}

int main(void)
{
    commons = dm_commons_create(malloc(dm_commons_bytes(1)), 1, &dm_topology);
    test_rows_keep_their_order(DM_AS_GROUPS, "");
    test_rows_keep_their_order(DM_AS_VECTORS, "1,no newline");
    test_rows_keep_their_order(DM_AS_PARTS, ",null\n1,more\n");
    test_noise();
    CHECK(commons->end == 0);
    free(commons);
    dm_arena_release(&arena);
    return 0;
}
