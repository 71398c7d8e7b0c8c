/* What is written to a stripe comes back, whatever the kind, the NULLs and the selection.
 * Invariants are those of stripe/format.h. */
#include <math.h>

#include "stripe/format.h"
#include "stripe_fixture.h"

static uint64_t seed = 2;
static DmArena arena;
static DmArena scratch;

/* One block, beside the rows that it was made from. */
typedef struct {
    const DmChunk *chunk;
    uint32_t block;
    DmVector expected;
    const DmRow *selection;
    uint32_t count;
} Probe;

static uint32_t row_at(const Probe *probe, uint32_t i)
{
    return probe->selection ? probe->selection[i] : i;
}

static bool numerics_are_identical(DmNumeric a, DmNumeric b)
{
    return dm_numeric_compare(a, b) == 0 &&
           dm_numeric_to_digits(a, &scratch).scale == dm_numeric_to_digits(b, &scratch).scale;
}

static bool values_are_identical(DmKind kind, const void *a, const void *b)
{
    if (kind == DM_STRING)
        return dm_string_equal(a, b);
    if (kind == DM_NUMERIC)
        return numerics_are_identical(*(const DmNumeric *) a, *(const DmNumeric *) b);
    return memcmp(a, b, dm_kind_bytes(kind)) == 0;
}

static void check_decode(const Probe *probe)
{
    DmType type = probe->expected.type;
    uint32_t entry_count;
    const DmString *entries = dm_chunk_dictionary(probe->chunk, &entry_count);
    DmVector stored =
        dm_chunk_decode(probe->chunk, probe->block, probe->selection, probe->count, &scratch);
    CHECK(stored.type.kind == type.kind || type.kind == DM_NUMERIC);
    CHECK(type.kind != DM_DECIMAL || stored.type.scale == type.scale);
    CHECK((stored.codes != NULL) == (entries && !stored.nulls));
    DmVector got = dm_vector_conform(&stored, type, probe->count, &scratch);
    for (uint32_t i = 0; i < probe->count; i++) {
        uint32_t row = row_at(probe, i);
        CHECK(dm_vector_is_null(&got, i) == dm_vector_is_null(&probe->expected, row));
        if (dm_vector_is_null(&got, i))
            continue;
        const void *value = dm_vector_at(&probe->expected, row);
        CHECK(values_are_identical(type.kind, dm_vector_at(&got, i), value));
        CHECK(!stored.codes || dm_string_equal(&entries[stored.codes[i]], value));
    }
}

static int64_t integer_at(const DmVector *vector, uint32_t row)
{
    const void *value = dm_vector_at(vector, row);
    return vector->type.kind == DM_BOOL    ? *(const uint8_t *) value
           : vector->type.kind == DM_INT32 ? *(const int32_t *) value
                                           : *(const int64_t *) value;
}

/* Filters in place, as a scan does. */
static void check_range(const Probe *probe, int64_t low, int64_t high)
{
    DmRow kept[DM_BATCH_ROWS];
    if (probe->selection)
        memcpy(kept, probe->selection, probe->count * sizeof *kept);
    uint32_t kept_count = dm_chunk_select_range(probe->chunk, probe->block, low, high,
                                                probe->selection ? kept : NULL, probe->count, kept);
    uint32_t next = 0;
    for (uint32_t i = 0; i < probe->count; i++) {
        uint32_t row = row_at(probe, i);
        int64_t value = integer_at(&probe->expected, row);
        if (!dm_vector_is_null(&probe->expected, row) && value >= low && value <= high)
            CHECK(next < kept_count && kept[next++] == row);
    }
    CHECK(next == kept_count);
}

static void check_codes(const Probe *probe, const DmString *entries, uint32_t entry_count)
{
    uint32_t parity = next_random(&seed) % 2;
    bool keep_nulls = next_random(&seed) % 2;
    uint8_t *wanted = dm_alloc(&scratch, entry_count);
    for (uint32_t code = 0; code < entry_count; code++)
        wanted[code] = entries[code].length % 2 == parity;
    DmRow kept[DM_BATCH_ROWS];
    uint32_t kept_count = dm_chunk_select_codes(probe->chunk, probe->block, wanted, keep_nulls,
                                                probe->selection, probe->count, kept);
    uint32_t next = 0;
    for (uint32_t i = 0; i < probe->count; i++) {
        uint32_t row = row_at(probe, i);
        const DmString *value = dm_vector_at(&probe->expected, row);
        if (dm_vector_is_null(&probe->expected, row) ? keep_nulls : value->length % 2 == parity)
            CHECK(next < kept_count && kept[next++] == row);
    }
    CHECK(next == kept_count);
}

static void check_block(const DmChunk *chunk, uint32_t block, DmVector expected, uint32_t rows)
{
    static const uint32_t odds[] = {0, 1, 2, 6, 70, 5000};
    uint32_t entry_count;
    const DmString *entries = dm_chunk_dictionary(chunk, &entry_count);
    for (size_t i = 0; i < DM_LENGTH(odds); i++) {
        DmRow selection[DM_BATCH_ROWS];
        Probe probe = {chunk, block, expected, odds[i] ? selection : NULL,
                       odds[i] ? make_selection(rows, odds[i], &seed, selection) : rows};
        check_decode(&probe);
        if (entries)
            check_codes(&probe, entries, entry_count);
        if (dm_kind_has_bounds(expected.type.kind)) {
            int64_t a = integer_at(&expected, next_random(&seed) % rows);
            int64_t b = integer_at(&expected, next_random(&seed) % rows);
            check_range(&probe, a, b);
            check_range(&probe, INT64_MIN, a);
            check_range(&probe, b, INT64_MAX);
        }
        dm_arena_reset(&scratch);
    }
}

/* Invariant 5: the bounds are exact. */
static void check_group_bounds(const DmStripe *stripe, uint32_t group, const DmVector *expected)
{
    int64_t min = INT64_MAX;
    int64_t max = INT64_MIN;
    for (uint32_t row = 0; row < dm_stripe_group_rows(stripe, group); row++) {
        if (!dm_vector_is_null(expected, row)) {
            min = DM_MIN(min, integer_at(expected, row));
            max = DM_MAX(max, integer_at(expected, row));
        }
    }
    int64_t low;
    int64_t high;
    dm_stripe_group_bounds(stripe, group, 0, &low, &high);
    CHECK(min <= max ? low == min && high == max : low > high);
}

/* Returns the number of groups. */
static uint32_t check_round_trip(const DmVector *column, uint32_t rows)
{
    TestFile stored = write_stripe(7, column, 1, rows, &seed, &arena);
    DmStripe *stripe = dm_stripe_read(&stored.file, stored.descriptor, &arena);
    CHECK(dm_stripe_find_column(stripe, 1, column->type) == 0);
    CHECK(dm_stripe_find_column(stripe, 2, column->type) == -1);
    uint32_t first = 0;
    for (uint32_t group = 0; group < dm_stripe_group_count(stripe); group++) {
        uint32_t group_rows = dm_stripe_group_rows(stripe, group);
        DmVector expected = dm_vector_skip(column, first);
        DmChunk *chunk = dm_chunk_read(stripe, stored.descriptor, group, 0, &arena);
        if (dm_kind_has_bounds(column->type.kind))
            check_group_bounds(stripe, group, &expected);
        uint32_t entry_count;
        const DmString *entries = dm_chunk_dictionary(chunk, &entry_count);
        for (uint32_t code = 1; code < entry_count; code++)
            CHECK(dm_string_compare(&entries[code - 1], &entries[code]) < 0); /* invariant 7 */
        for (uint32_t block = 0; block < dm_block_count(group_rows); block++)
            check_block(chunk, block, dm_vector_skip(&expected, block * DM_BATCH_ROWS),
                        dm_block_rows(group_rows, block));
        first += group_rows;
    }
    CHECK(first == rows);
    close(stored.descriptor);
    return dm_stripe_group_count(stripe);
}

static void test_round_trips(void)
{
    for (DmKind kind = 0; kind < DM_KIND_COUNT; kind++) {
        for (Shape shape = 0; shape < SHAPE_COUNT; shape++) {
            for (NullPattern pattern = 0; pattern < NULLS_COUNT; pattern++) {
                uint32_t sizes[] = {1 + next_random(&seed) % 70,
                                    DM_BATCH_ROWS * 2 + next_random(&seed) % DM_BATCH_ROWS};
                if (pattern == (kind + shape) % NULLS_COUNT && shape % 2)
                    sizes[1] = DM_GROUP_ROWS + kind % 2 * 100;
                DmVector column = make_column(kind, shape, pattern, sizes[1], &seed, &arena);
                check_round_trip(&column, sizes[0]);
                check_round_trip(&column, sizes[1]);
                dm_arena_reset(&arena);
            }
        }
    }
}

static uint64_t stored_bits_per_row(DmKind kind, Shape shape)
{
    DmVector column = make_column(kind, shape, NO_NULLS, DM_GROUP_ROWS, &seed, &arena);
    TestFile stored = write_stripe(7, &column, 1, DM_GROUP_ROWS, &seed, &arena);
    close(stored.descriptor);
    return stored.file.bytes * 8 / DM_GROUP_ROWS;
}

static void test_encodings_are_chosen(void)
{
    CHECK(stored_bits_per_row(DM_INT64, CONSTANT) == 0);
    CHECK(stored_bits_per_row(DM_FLOAT64, CONSTANT) == 0);
    CHECK(stored_bits_per_row(DM_BOOL, FEW) == 1);
    CHECK(stored_bits_per_row(DM_INT64, FEW) == 3);
    CHECK(stored_bits_per_row(DM_NUMERIC, FEW) == 3);
    CHECK(stored_bits_per_row(DM_STRING, FEW) == 3);
    CHECK(stored_bits_per_row(DM_INT64, RUNS) <= 4);
    CHECK(stored_bits_per_row(DM_STRING, NARROW) <= 10 * 12); /* ten words, at 12 bits each */
}

static void test_large_strings_end_groups(void)
{
    enum { ROWS = 9, LARGEST_BYTES = 33 << 20 };
    char *bytes = dm_alloc(&arena, LARGEST_BYTES + ROWS);
    for (size_t i = 0; i + 8 <= LARGEST_BYTES + ROWS; i += 8)
        memcpy(bytes + i, &i, 8);
    DmString strings[ROWS];
    for (uint32_t row = 0; row < ROWS; row++)
        strings[row] = dm_string(bytes + row, row == 4 ? LARGEST_BYTES : 20 + row);
    CHECK(check_round_trip(&(DmVector){.type = DM_TYPE(DM_STRING), .values = strings}, ROWS) == 2);
}

static void test_no_columns_fill_by_rows(void)
{
    DmStripeWriter *writer = dm_stripe_writer_create(7, NULL, 0);
    while (!dm_stripe_writer_is_full(writer))
        dm_stripe_writer_add(writer, NULL, DM_BATCH_ROWS);
    TestFile stored = store_and_free(writer, 7);
    CHECK(stored.file.rows == 16 * DM_GROUP_ROWS);
    CHECK(dm_stripe_group_count(dm_stripe_read(&stored.file, stored.descriptor, &arena)) == 16);
    close(stored.descriptor);
}

static void test_dictionary_ids_differ(void)
{
    DmVector column = make_column(DM_STRING, FEW, NO_NULLS, 100, &seed, &arena);
    TestFile stored = write_stripe(7, &column, 1, 100, &seed, &arena);
    DmStripe *stripe = dm_stripe_read(&stored.file, stored.descriptor, &arena);
    uint64_t ids[2];
    for (int i = 0; i < 2; i++) {
        DmChunk *chunk = dm_chunk_read(stripe, stored.descriptor, 0, 0, &arena);
        ids[i] = dm_chunk_decode(chunk, 0, NULL, 100, &arena).dictionary_id;
    }
    CHECK(ids[0] != 0 && ids[0] != ids[1]);
    close(stored.descriptor);
}

static DmSketch stored_sketch(DmKind kind, Shape shape, NullPattern pattern)
{
    DmVector column = make_column(kind, shape, pattern, 40000, &seed, &arena);
    TestFile stored = write_stripe(7, &column, 1, 40000, &seed, &arena);
    DmSketch sketch;
    dm_stripe_read_sketch(dm_stripe_read(&stored.file, stored.descriptor, &arena),
                          stored.descriptor, 0, &sketch);
    close(stored.descriptor);
    return sketch;
}

static bool is_about(DmSketch sketch, double count)
{
    return fabs(dm_sketch_estimate(&sketch) - count) <= 0.15 * count;
}

static void test_sketches(void)
{
    CHECK(is_about(stored_sketch(DM_INT32, ANY_BITS, ALL_NULLS), 0));
    CHECK(is_about(stored_sketch(DM_INT32, CONSTANT, HALF_NULLS), 1));
    CHECK(is_about(stored_sketch(DM_NUMERIC, HUNDREDS, NO_NULLS), 700));
    CHECK(is_about(stored_sketch(DM_STRING, HUNDREDS, HALF_NULLS), 600));
    CHECK(is_about(stored_sketch(DM_STRING, ANY_BITS, HALF_NULLS), 16800));
    DmSketch sketch = stored_sketch(DM_INT64, ANY_BITS, NO_NULLS);
    DmSketch other = stored_sketch(DM_INT64, ANY_BITS, NO_NULLS);
    dm_sketch_merge(&sketch, &other);
    dm_sketch_merge(&sketch, &other);
    CHECK(is_about(sketch, 80000));
}

int main(void)
{
    test_round_trips();
    test_encodings_are_chosen();
    test_large_strings_end_groups();
    test_no_columns_fill_by_rows();
    test_dictionary_ids_differ();
    test_sketches();
    dm_arena_release(&arena);
    dm_arena_release(&scratch);
    return 0;
}
