/* Stripe files, with their checksums mended so that damage reaches the decoders and the filters.
 * Whatever is accepted must decode alike under any selection, and filter as it decodes. */
#include "base/cpu.h"
#include "fuzz.h"
#include "stripe/chunk.h"
#include "stripe/scan_kernels.h"
#include "stripe_fixture.h"

enum { MOST_CHUNKS = 8, MOST_BLOCKS = 3 };

typedef struct {
    TestFile stored;
    const DmFooterHead *head; /* NULL if the input has none */
    const DmColumnRecord *columns;
    uint64_t seed;
} Subject;

static void keep_stripe(const DmVector *columns, uint32_t column_count, uint32_t rows,
                        uint64_t *seed)
{
    TestFile stored = write_stripe(1, columns, column_count, rows, seed, &fuzz_arena);
    char *data = dm_alloc(&fuzz_arena, stored.file.bytes);
    CHECK(pread(stored.descriptor, data, stored.file.bytes, 0) == (ssize_t) stored.file.bytes);
    keep_seed(data, stored.file.bytes);
    close(stored.descriptor);
    dm_arena_reset(&fuzz_arena);
}

void make_seeds(uint64_t *seed)
{
    for (DmKind kind = 0; kind < DM_KIND_COUNT; kind++) {
        for (Shape shape = 0; shape < SHAPE_COUNT; shape++) {
            uint32_t rows = 1 + next_random(seed) % 300;
            if (kind == DM_STRING && (shape == NARROW || shape == HUNDREDS))
                rows += 1000; /* enough for symbols, or for a dictionary */
            else if (shape == RUNS || shape == FEW)
                rows += DM_BATCH_ROWS;
            NullPattern pattern = next_random(seed) % (rows > DM_BATCH_ROWS ? 5 : 3);
            DmVector column = make_column(kind, shape, pattern, rows, seed, &fuzz_arena);
            keep_stripe(&column, 1, rows, seed);
        }
    }
    DmVector columns[] = {make_column(DM_INT32, CONSTANT, NO_NULLS, 40000, seed, &fuzz_arena),
                          make_column(DM_STRING, CONSTANT, ALL_NULLS, 40000, seed, &fuzz_arena)};
    keep_stripe(columns, DM_LENGTH(columns), 40000, seed);
}

/* Most mutations keep the size, and many hit the records that end a chunk or the file. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t most_bytes, unsigned seed)
{
    size_t footer_bytes = sizeof(DmFooterHead) + sizeof(DmColumnRecord) + sizeof(DmChunkRecord) +
                          sizeof(uint64_t) + sizeof(DmStripeTrailer);
    size_t records_bytes = 2 * sizeof(DmBlockRecord) + sizeof(DmChunkTail);
    size_t ending_bytes = records_bytes + sizeof(DmSketch) + footer_bytes;
    if (seed % 8 == 0 || bytes <= ending_bytes)
        return LLVMFuzzerMutate(data, bytes, most_bytes);
    if (seed % 8 == 1)
        LLVMFuzzerMutate(data + bytes - footer_bytes, footer_bytes, footer_bytes);
    else if (seed % 8 < 5)
        LLVMFuzzerMutate(data + bytes - ending_bytes, records_bytes, records_bytes);
    else
        LLVMFuzzerMutate(data, bytes - ending_bytes, bytes - ending_bytes);
    return bytes;
}

static void mend_extent(DmExtent *extent, const char *file, size_t bytes)
{
    if (extent->offset <= bytes && extent->bytes <= bytes - extent->offset)
        extent->checksum = dm_scan_kernels()->checksum(file + extent->offset, extent->bytes);
}

/* Also tells the directory's id and row count, as far as the footer is whole. */
static void mend(Subject *subject, char *file, size_t bytes)
{
    DmStripeTrailer trailer;
    if (bytes < sizeof trailer)
        return;
    char *trailer_at = file + bytes - sizeof trailer;
    memcpy(&trailer, trailer_at, sizeof trailer);
    if (trailer.footer_bytes > bytes - sizeof trailer)
        return;
    char *footer_at = trailer_at - trailer.footer_bytes;
    DmFooterHead *head = dm_copy(&fuzz_arena, footer_at, trailer.footer_bytes);
    if (trailer.footer_bytes >= sizeof *head && head->column_count < bytes &&
        head->group_count < bytes &&
        trailer.footer_bytes ==
            sizeof *head + head->column_count * sizeof(DmColumnRecord) +
                head->group_count * (head->column_count * sizeof(DmChunkRecord) + 8)) {
        DmColumnRecord *columns = (DmColumnRecord *) (head + 1);
        DmChunkRecord *chunk = (DmChunkRecord *) (columns + head->column_count);
        for (uint32_t position = 0; position < head->column_count; position++)
            mend_extent(&columns[position].sketch, file, bytes);
        for (uint32_t left = head->column_count * head->group_count; left > 0; left--)
            mend_extent(&chunk++->extent, file, bytes);
        for (uint32_t group = 0; group < head->group_count; group++)
            subject->stored.file.rows += (uint32_t) ((const uint64_t *) chunk)[group];
        subject->stored.file.id = head->stripe_id;
        subject->head = head;
        subject->columns = columns;
        memcpy(footer_at, head, trailer.footer_bytes);
    }
    trailer.checksum = dm_scan_kernels()->checksum(
        footer_at, trailer.footer_bytes + offsetof(DmStripeTrailer, checksum));
    memcpy(trailer_at, &trailer, sizeof trailer);
}

/* A block, decoded whole, and the rows of it to try. */
typedef struct {
    const DmChunk *chunk;
    uint32_t block;
    DmVector whole;
    const DmRow *selection;
    uint32_t count;
} Trial;

static int64_t integer_at(const DmVector *vector, uint32_t row)
{
    const void *value = dm_vector_at(vector, row);
    return vector->type.kind == DM_BOOL    ? *(const uint8_t *) value
           : vector->type.kind == DM_INT32 ? *(const int32_t *) value
                                           : *(const int64_t *) value;
}

/* Only a writer can break invariant 5, and a filter may rely on it. */
static void check_range_filter(const Trial *trial, uint32_t rows, uint64_t *seed)
{
    const DmBlockRecord *record = &trial->chunk->blocks[trial->block];
    CHECK(rows > 0);
    int64_t low = integer_at(&trial->whole, next_random(seed) % rows);
    int64_t high = integer_at(&trial->whole, next_random(seed) % rows);
    DmRow kept[DM_BATCH_ROWS];
    uint32_t kept_count = dm_chunk_select_range(trial->chunk, trial->block, low, high,
                                                trial->selection, trial->count, kept);
    uint32_t found = 0;
    CHECK(kept_count <= trial->count);
    for (uint32_t at = 0; at < trial->count; at++) {
        uint32_t row = trial->selection ? trial->selection[at] : at;
        int64_t value = integer_at(&trial->whole, row);
        bool is_kept = found < kept_count && kept[found] == row;
        found += is_kept;
        if (dm_vector_is_null(&trial->whole, row))
            CHECK(!is_kept);
        else if (record->min <= value && value <= record->max)
            CHECK(is_kept == (low <= value && value <= high));
    }
    CHECK(found == kept_count);
}

static void check_code_filter(const Trial *trial, uint32_t entry_count, uint64_t *seed)
{
    const DmBlockRecord *record = &trial->chunk->blocks[trial->block];
    uint8_t *wanted = dm_alloc(&fuzz_arena, entry_count);
    for (uint32_t code = 0; code < entry_count; code++)
        wanted[code] = next_random(seed) % 2;
    bool keeps_nulls = next_random(seed) % 2;
    DmRow kept[DM_BATCH_ROWS];
    uint32_t kept_count = dm_chunk_select_codes(trial->chunk, trial->block, wanted, keeps_nulls,
                                                trial->selection, trial->count, kept);
    uint32_t found = 0;
    CHECK(kept_count <= trial->count);
    for (uint32_t at = 0; at < trial->count; at++) {
        uint32_t row = trial->selection ? trial->selection[at] : at;
        bool is_kept = found < kept_count && kept[found] == row;
        found += is_kept;
        if (dm_vector_is_null(&trial->whole, row))
            CHECK(is_kept == keeps_nulls);
        else if (trial->whole.codes && trial->whole.codes[row] < record->max)
            CHECK(is_kept == wanted[trial->whole.codes[row]]);
    }
    CHECK(found == kept_count);
}

static void scan_block(const DmChunk *chunk, uint32_t block, uint64_t *seed)
{
    static const uint32_t odds[] = {1, 2, 7, 100};
    uint32_t rows = dm_block_rows(chunk->rows, block);
    DmRow selection[DM_BATCH_ROWS];
    Trial trial = {chunk, block, .whole = dm_chunk_decode(chunk, block, NULL, rows, &fuzz_arena)};
    check_vector(&trial.whole, rows);
    trial.count = make_selection(rows, odds[next_random(seed) % DM_LENGTH(odds)], seed, selection);
    trial.selection = trial.count < rows ? selection : NULL;
    if (trial.count == 0)
        return;
    DmVector part = dm_chunk_decode(chunk, block, selection, trial.count, &fuzz_arena);
    check_same_rows(&part, &trial.whole, selection, trial.count);
    uint32_t entry_count;
    if (dm_kind_has_bounds(chunk->type.kind))
        check_range_filter(&trial, rows, seed);
    if (dm_chunk_dictionary(chunk, &entry_count))
        check_code_filter(&trial, entry_count, seed);
}

static void scan(void *argument)
{
    Subject *subject = argument;
    int descriptor = subject->stored.descriptor;
    DmStripe *stripe = dm_stripe_read(&subject->stored.file, descriptor, &fuzz_arena);
    uint32_t column_count = subject->head->column_count;
    for (uint32_t at = 0; at < DM_MIN(column_count * subject->head->group_count, MOST_CHUNKS);
         at++) {
        const DmColumnRecord *column = &subject->columns[at % column_count];
        DmType type = {.kind = (uint8_t) column->kind, .scale = (uint8_t) column->scale};
        uint32_t position = (uint32_t) dm_stripe_find_column(stripe, column->id, type);
        DmChunk *chunk =
            dm_chunk_read(stripe, descriptor, at / column_count, position, &fuzz_arena);
        for (uint32_t block = 0; block < DM_MIN(dm_block_count(chunk->rows), MOST_BLOCKS); block++)
            scan_block(chunk, block, &subject->seed);
        DmSketch sketch;
        dm_stripe_read_sketch(stripe, descriptor, position, &sketch);
        CHECK(dm_sketch_estimate(&sketch) >= 0);
    }
}

void fuzz(Bytes input)
{
    Subject subject = {.seed = seed_from(input)};
    char *file = dm_copy(&fuzz_arena, input.data, input.bytes);
    mend(&subject, file, input.bytes);
    subject.stored =
        store_bytes(file, input.bytes, subject.stored.file.id, subject.stored.file.rows);
    DmCpuLevel native = dm_cpu_level;
    dm_cpu_level = next_random(&subject.seed) % (native + 1);
    attempt(scan, &subject, DM_DATA_CORRUPTED DM_NOT_SUPPORTED);
    dm_cpu_level = native;
    close(subject.stored.descriptor);
}
