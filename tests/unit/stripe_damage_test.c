/* A damaged stripe is an error that names the file. Invariants are those of stripe/format.h. */
#include "stripe/scan_kernels.h"
#include "stripe_fixture.h"

enum { ROWS = DM_BATCH_ROWS + 70, STRIPE_ID = 7 };

static uint64_t seed = 3;
static DmArena arena;
static DmArena scratch;

/* A stripe of one column, as bytes to damage. */
typedef struct {
    char *data;
    DmStripeFile file;
    DmType type;
} Sample;

typedef struct {
    TestFile stored;
    DmType type;
} Scan;

static void scan_block(const DmChunk *chunk, uint32_t block, const DmRow *selection, uint32_t count,
                       DmKind kind)
{
    DmRow kept[DM_BATCH_ROWS];
    DmSketch sketch = {{0}};
    DmVector vector = dm_chunk_decode(chunk, block, selection, count, &scratch);
    dm_sketch_add(&sketch, &vector, count); /* reads all that the values point to */
    for (uint32_t i = 0; i < count; i++) {
        CHECK(!vector.codes || vector.codes[i] < vector.code_count);
        CHECK(kind != DM_BOOL || ((const uint8_t *) vector.values)[i] <= 1);
    }
    if (dm_kind_has_bounds(kind))
        CHECK(dm_chunk_select_range(chunk, block, 1, 5000, selection, count, kept) <= count);
    uint32_t entry_count;
    if (dm_chunk_dictionary(chunk, &entry_count))
        CHECK(dm_chunk_select_codes(chunk, block, dm_alloc_zero(&scratch, entry_count), true,
                                    selection, count, kept) <= count);
}

static void scan_all(void *argument)
{
    static const DmRow few[] = {1, 69};
    const Scan *scan = argument;
    int descriptor = scan->stored.descriptor;
    DmStripe *stripe = dm_stripe_read(&scan->stored.file, descriptor, &scratch);
    if (dm_stripe_find_column(stripe, 1, scan->type) < 0)
        return;
    DmSketch sketch;
    dm_stripe_read_sketch(stripe, descriptor, 0, &sketch);
    CHECK(dm_sketch_estimate(&sketch) >= 0);
    DmChunk *chunk = dm_chunk_read(stripe, descriptor, 0, 0, &scratch);
    for (uint32_t block = 0; block < dm_block_count(ROWS); block++) {
        scan_block(chunk, block, NULL, dm_block_rows(ROWS, block), scan->type.kind);
        scan_block(chunk, block, few, DM_LENGTH(few), scan->type.kind);
    }
}

/* Reads all of the sample's first `bytes`, and returns the SQLSTATE, or "" on success. */
static const char *outcome(const Sample *sample, size_t bytes)
{
    static DmError error;
    Scan scan = {store_bytes(sample->data, bytes, 0, 0), sample->type};
    scan.stored.file = sample->file;
    bool succeeded = dm_try(scan_all, &scan, &error);
    CHECK(succeeded || strstr(error.message, sample->file.path));
    close(scan.stored.descriptor);
    dm_arena_reset(&scratch);
    return succeeded ? "" : error.sqlstate;
}

static bool is_refused(const Sample *sample)
{
    return strcmp(outcome(sample, sample->file.bytes), DM_DATA_CORRUPTED) == 0;
}

static Sample make_sample(DmKind kind, Shape shape, NullPattern pattern)
{
    DmVector column = make_column(kind, shape, pattern, ROWS, &seed, &arena);
    TestFile stored = write_stripe(STRIPE_ID, &column, 1, ROWS, &seed, &arena);
    Sample sample = {dm_alloc(&arena, stored.file.bytes), stored.file, column.type};
    CHECK(pread(stored.descriptor, sample.data, stored.file.bytes, 0) ==
          (ssize_t) stored.file.bytes);
    close(stored.descriptor);
    CHECK(*outcome(&sample, sample.file.bytes) == '\0');
    return sample;
}

/* With one column and one group, the file ends like this. */
typedef struct {
    DmFooterHead head;
    DmColumnRecord column;
    DmChunkRecord chunk;
    uint64_t group_rows;
    DmStripeTrailer trailer;
} Ending;

static Ending *ending_of(const Sample *sample)
{
    return (Ending *) (sample->data + sample->file.bytes - sizeof(Ending));
}

static void mend_checksums(const Sample *sample)
{
    Ending *ending = ending_of(sample);
    DmExtent *extents[] = {&ending->chunk.extent, &ending->column.sketch};
    for (size_t i = 0; i < DM_LENGTH(extents); i++) {
        DmExtent *extent = extents[i];
        if (extent->offset < sample->file.bytes &&
            extent->bytes < sample->file.bytes - extent->offset)
            extent->checksum =
                dm_scan_kernels()->checksum(sample->data + extent->offset, extent->bytes);
    }
    ending->trailer.checksum =
        dm_scan_kernels()->checksum(ending, offsetof(Ending, trailer.checksum));
}

/* Invariant 1. */
static void test_every_flip_is_noticed(void)
{
    Sample sample = make_sample(DM_STRING, FEW, RARE_NULLS);
    for (size_t at = 0; at < sample.file.bytes; at++) {
        char bit = (char) (1 << next_random(&seed) % 8);
        sample.data[at] ^= bit;
        CHECK(is_refused(&sample));
        sample.data[at] ^= bit;
    }
}

/* Invariant 2. */
static void test_unknown_version(void)
{
    Sample sample = make_sample(DM_INT32, FEW, NO_NULLS);
    ending_of(&sample)->trailer.version++;
    mend_checksums(&sample);
    CHECK(strcmp(outcome(&sample, sample.file.bytes), DM_NOT_SUPPORTED) == 0);
}

/* Invariant 3. */
static void test_wrong_file(void)
{
    Sample sample = make_sample(DM_DECIMAL, FEW, NO_NULLS);
    for (size_t bytes = 0; bytes < sample.file.bytes; bytes += 11) {
        Sample cut = sample;
        cut.file.bytes = bytes;
        CHECK(is_refused(&cut));
        CHECK(strcmp(outcome(&sample, bytes), DM_DATA_CORRUPTED) == 0);
    }
    Sample others[] = {sample, sample, sample, sample};
    others[0].file.id++;
    others[1].file.rows++;
    others[2].type.kind = DM_INT64;
    others[3].type.scale++;
    for (size_t i = 0; i < DM_LENGTH(others); i++)
        CHECK(is_refused(&others[i]));
}

static void open_missing_file(void *argument)
{
    dm_stripe_file_open(&(DmStripeFile){.path = "no/such/stripe"});
}

/* Most damage goes to the records, where it can mislead a decoder. */
static size_t pick_target(const Sample *sample, size_t chunk_bytes)
{
    uint64_t random = next_random(&seed);
    switch (next_random(&seed) % 4) {
    case 0:
        return random % sample->file.bytes;
    case 1:
        return sample->file.bytes - 1 - random % sizeof(Ending);
    default:
        return chunk_bytes - 1 - random % (2 * sizeof(DmBlockRecord) + sizeof(DmChunkTail));
    }
}

/* Invariant 4. The sanitizers and the checks in scan_block are the judges. */
static void test_damage_under_valid_checksums(void)
{
    for (DmKind kind = 0; kind < DM_KIND_COUNT; kind++) {
        for (Shape shape = 0; shape < SHAPE_COUNT; shape++) {
            Sample sample = make_sample(kind, shape, (kind + shape) % ALL_NULLS);
            const char *sound = dm_copy(&arena, sample.data, sample.file.bytes);
            size_t chunk_bytes = ending_of(&sample)->chunk.extent.bytes;
            for (int round = 0; round < 120; round++) {
                for (int hit = 0; hit <= round % 3; hit++) {
                    uint64_t random = next_random(&seed);
                    sample.data[pick_target(&sample, chunk_bytes)] ^=
                        (char) (random % 2 ? random >> 8 : 1U << (random >> 8) % 8);
                }
                mend_checksums(&sample);
                const char *state = outcome(&sample, sample.file.bytes);
                CHECK(*state == '\0' || strcmp(state, DM_DATA_CORRUPTED) == 0 ||
                      strcmp(state, DM_NOT_SUPPORTED) == 0);
                memcpy(sample.data, sound, sample.file.bytes);
            }
            dm_arena_reset(&arena);
        }
    }
}

int main(void)
{
    test_every_flip_is_noticed();
    test_unknown_version();
    test_wrong_file();
    CHECK(raises(open_missing_file, NULL, DM_IO_ERROR));
    test_damage_under_valid_checksums();
    dm_arena_release(&arena);
    dm_arena_release(&scratch);
    return 0;
}
