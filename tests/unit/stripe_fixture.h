/* stripe_fixture.h: seeded columns of every kind and shape, and stripe files made of them. */
#ifndef STRIPE_FIXTURE_H
#define STRIPE_FIXTURE_H

#include <sys/mman.h>
#include <unistd.h>

#include "check.h"
#include "stripe/stripe.h"
#include "stripe/stripe_writer.h"
#include "vector/numeric.h"

typedef enum { CONSTANT, FEW, HUNDREDS, RUNS, NARROW, ANY_BITS, EXTREMES, SHAPE_COUNT } Shape;
typedef enum { NO_NULLS, RARE_NULLS, HALF_NULLS, NULL_BLOCKS, ALL_NULLS, NULLS_COUNT } NullPattern;

typedef struct {
    DmStripeFile file;
    int descriptor;
} TestFile;

static inline int64_t make_integer(Shape shape, uint32_t row, int64_t previous, uint64_t *seed)
{
    static const int64_t extremes[] = {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, -1, 0};
    uint64_t random = next_random(seed);
    switch (shape) {
    case CONSTANT:
        return -7;
    case FEW:
        return (int64_t) (random % 5) - 2;
    case HUNDREDS:
        return (int64_t) (random % (row / DM_BATCH_ROWS % 2 ? 700 : 200));
    case RUNS:
        return previous + (random % 6 == 0 ? (int64_t) (random >> 56) : 0);
    case NARROW:
        return (int64_t) (random >> (40 + row / DM_BATCH_ROWS % 24)) - 1000;
    case ANY_BITS:
        return (int64_t) random;
    default:
        return extremes[random % DM_LENGTH(extremes)];
    }
}

/* Equal integers give equal strings, of lengths on both sides of the inline limit. */
static inline DmString make_text(int64_t integer, DmArena *arena)
{
    uint64_t seed = (uint64_t) integer;
    uint32_t length = next_random(&seed) % 30;
    char *bytes = dm_alloc(arena, length);
    for (uint32_t i = 0; i < length; i++)
        bytes[i] = (char) (i < 3 ? 'a' : next_random(&seed));
    return dm_string(bytes, length);
}

/* Nearly all differ, but they are made of few words, and so compress. */
static inline DmString make_sentence(int64_t integer, DmArena *arena)
{
    static const char *const words[] = {"a ", "the ", "plums ", "ripen ", "überall ", "slowly, "};
    uint64_t seed = (uint64_t) integer;
    DmBuffer text = {.arena = arena};
    for (uint64_t left = seed % 50 == 0 ? seed % 3 : 6 + seed % 9; left > 0; left--) {
        const char *word = words[next_random(&seed) % DM_LENGTH(words)];
        dm_put_bytes(&text, word, strlen(word));
    }
    return dm_string(text.data, (uint32_t) text.length);
}

static inline DmValue make_value(DmKind kind, Shape shape, int64_t integer, DmArena *arena)
{
    if (integer == INT64_MIN && (kind == DM_DECIMAL || kind == DM_NUMERIC))
        integer++;
    if (kind == DM_BOOL)
        return (DmValue){.boolean = integer & 1};
    if (kind == DM_STRING)
        return (DmValue){.string = (shape == NARROW ? make_sentence : make_text)(integer, arena)};
    if (kind != DM_NUMERIC)
        return (DmValue){.int64 = integer};
    if (shape != ANY_BITS)
        return (DmValue){.numeric = dm_numeric_from_decimal(integer, 3)};
    DmNumeric value = dm_numeric_from_scaled(integer, (uint64_t) integer % 25, arena);
    for (int64_t squarings = integer % 3; squarings > 0; squarings--)
        value = dm_numeric_multiply(value, value, arena);
    return (DmValue){.numeric = value};
}

static inline DmVector make_column(DmKind kind, Shape shape, NullPattern pattern, uint32_t rows,
                                   uint64_t *seed, DmArena *arena)
{
    size_t value_bytes = dm_kind_bytes(kind);
    char *values = dm_alloc(arena, rows * value_bytes);
    uint8_t *nulls = dm_alloc(arena, rows);
    int64_t integer = 0;
    for (uint32_t row = 0; row < rows; row++) {
        integer = make_integer(shape, row, integer, seed);
        DmValue value = make_value(kind, shape, integer, arena);
        memcpy(values + row * value_bytes, &value, value_bytes);
        nulls[row] = pattern == ALL_NULLS ||
                     (pattern == RARE_NULLS && next_random(seed) % 300 == 0) ||
                     (pattern == HALF_NULLS && next_random(seed) % 2 == 0) ||
                     (pattern == NULL_BLOCKS && row % (3 * DM_BATCH_ROWS) < DM_BATCH_ROWS + 9);
    }
    return (DmVector){.type = {.kind = kind, .scale = kind == DM_DECIMAL ? 2 : 0},
                      .values = values,
                      .nulls = pattern == NO_NULLS ? NULL : nulls};
}

static inline TestFile store_bytes(const char *data, size_t bytes, uint64_t id, uint32_t rows)
{
    TestFile stored = {{"some/stripe", id, bytes, rows}, memfd_create("stripe", 0)};
    CHECK(write(stored.descriptor, data, bytes) == (ssize_t) bytes);
    return stored;
}

static inline TestFile store_and_free(DmStripeWriter *writer, uint64_t id)
{
    size_t bytes;
    const char *data = dm_stripe_writer_finish(writer, &bytes);
    TestFile stored = store_bytes(data, bytes, id, dm_stripe_writer_rows(writer));
    dm_stripe_writer_free(writer);
    return stored;
}

/* Column i gets id i + 1. Rows go in by uneven batches, and numerics as decimals now and then. */
static inline TestFile write_stripe(uint64_t id, const DmVector *columns, uint32_t column_count,
                                    uint32_t rows, uint64_t *seed, DmArena *arena)
{
    DmStripeColumn *described = DM_ARRAY(arena, DmStripeColumn, column_count);
    DmVector *batch = DM_ARRAY(arena, DmVector, column_count);
    for (uint32_t i = 0; i < column_count; i++)
        described[i] = (DmStripeColumn){i + 1, columns[i].type};
    DmStripeWriter *writer = dm_stripe_writer_create(id, described, column_count);
    for (uint32_t first = 0; first < rows;) {
        uint32_t wanted = 1 + next_random(seed) % DM_BATCH_ROWS;
        uint32_t count = DM_MIN(wanted, rows - first);
        for (uint32_t i = 0; i < column_count; i++) {
            batch[i] = dm_vector_skip(&columns[i], first);
            if (next_random(seed) % 2)
                batch[i] = dm_vector_narrow(&batch[i], count, arena);
        }
        dm_stripe_writer_add(writer, batch, count);
        first += count;
    }
    CHECK(dm_stripe_writer_rows(writer) == rows);
    return store_and_free(writer, id);
}

/* Picks each row with a chance of one in `odds`. */
static inline uint32_t make_selection(uint32_t rows, uint32_t odds, uint64_t *seed,
                                      DmRow *selection)
{
    uint32_t count = 0;
    for (uint32_t row = 0; row < rows; row++) {
        if (next_random(seed) % odds == 0)
            selection[count++] = (DmRow) row;
    }
    return count;
}

#endif
