/* Numerics' forms, vectors, hashes, placement and the wire form. */
#include <math.h>

#include "expr_support.h"
#include "vector/batch_wire.h"
#include "vector/hash.h"
#include "vector/numeric_layout.h"
#include "vector/placement.h"

#define ROWS 41

static uint64_t seed;

static uint32_t below(uint32_t limit)
{
    return (uint32_t) (next_random(&seed) % limit);
}

static DmNumeric random_numeric(void)
{
    DmUint128 bits = (DmUint128) next_random(&seed) << 64;
    bits |= next_random(&seed);
    DmInt128 unscaled = (DmInt128) bits >> below(128);
    return dm_numeric_from_scaled(unscaled, below(below(20) ? 20 : 300), &arena);
}

static void check_same(DmNumeric a, DmNumeric b)
{
    CHECK(identical(DM_NUMERIC, &a, &b));
}

static void check_against_gmp(DmNumeric a, DmNumeric b)
{
    check_same(dm_numeric_add(a, b, &arena), dm_large_add(a, b, &arena));
    check_same(dm_numeric_multiply(a, b, &arena), dm_large_multiply(a, b, &arena));
    CHECK(dm_numeric_compare(a, b) == dm_large_compare(a, b));
    int32_t digits = (int32_t) below(50) - 5;
    check_same(dm_numeric_round(a, digits, &arena), dm_large_round(a, digits, &arena));
    bool exact[2];
    uint32_t scale = below(DM_DECIMAL_MAX_SCALE + 1);
    CHECK(dm_numeric_floor_decimal(a, scale, &exact[0]) ==
          dm_large_floor_decimal(a, scale, &exact[1]));
    CHECK(exact[0] == exact[1]);
    if (dm_numeric_compare(b, (DmNumeric){0}) == 0)
        return;
    DmNumeric quotient = dm_numeric_divide(a, b, &arena);
    check_same(quotient, dm_large_divide(a, b, dm_numeric_scale(quotient), &arena));
    check_same(dm_numeric_modulo(a, b, &arena), dm_large_modulo(a, b, &arena));
}

static void check_digits(DmNumeric value)
{
    DmDigits digits = dm_numeric_to_digits(value, &arena);
    DmDigits want = dm_large_to_digits(value, &arena);
    CHECK(digits.count == want.count && digits.weight == want.weight);
    CHECK(memcmp(digits.digits, want.digits, digits.count * sizeof(int16_t)) == 0);
    CHECK(digits.count == 0 || (digits.digits[0] != 0 && digits.digits[digits.count - 1] != 0));
    check_same(dm_numeric_from_digits(&digits, &arena), value);
    check_same(dm_large_from_digits(&digits, &arena), value);
}

static uint64_t hash_of(DmType type, const void *value, bool for_placement)
{
    static const uint8_t null = 1;
    DmVector key = {
        .type = type, .values = value ? value : &(DmValue){0}, .nulls = value ? NULL : &null};
    uint64_t hash;
    (for_placement ? dm_placement_hash : dm_hash_rows)(&key, 1, 1, &hash);
    return hash;
}

static void check_hashes_alike(DmKind kind, const void *a, const void *b)
{
    CHECK(hash_of(DM_TYPE(kind), a, false) == hash_of(DM_TYPE(kind), b, false));
    CHECK(hash_of(DM_TYPE(kind), a, true) == hash_of(DM_TYPE(kind), b, true));
}

static void check_scale_is_ignored(DmNumeric value)
{
    DmNumeric padded =
        dm_numeric_round(value, (int32_t) (dm_numeric_scale(value) + below(300)), &arena);
    CHECK(dm_numeric_compare(value, padded) == 0);
    check_hashes_alike(DM_NUMERIC, &value, &padded);
    int64_t decimal;
    uint32_t scale;
    if (dm_numeric_to_decimal(value, &decimal, &scale))
        CHECK(hash_of((DmType){.kind = DM_DECIMAL, .scale = scale}, &decimal, true) ==
              hash_of(DM_TYPE(DM_NUMERIC), &padded, true));
}

static void test_numerics(void)
{
    for (uint32_t i = 0; i < 10000; i++) {
        DmNumeric value = random_numeric();
        check_against_gmp(value, random_numeric());
        check_digits(value);
        check_scale_is_ignored(value);
        dm_arena_reset(&arena);
    }
}

static void test_equal_values_hash_alike(void)
{
    check_hashes_alike(DM_FLOAT64, &(double){0.0}, &(double){-0.0});
    check_hashes_alike(DM_FLOAT64, &(double){NAN}, &(double){-nan("7")});
    check_hashes_alike(DM_FLOAT32, &(float){0.0F}, &(float){-0.0F});
    check_hashes_alike(DM_FLOAT32, &(float){NAN}, &(float){-nanf("7")});
    DmString one = dm_string("longer than twelve", 18);
    DmString other = one;
    dm_value_keep(DM_STRING, &other, &arena);
    CHECK(one.pointer != other.pointer);
    check_hashes_alike(DM_STRING, &one, &other);
}

/* Consecutive keys, and keys that differ only in high bits, fill buckets by either end. */
static void test_hashes_are_mixed(void)
{
    for (uint32_t shift = 0; shift <= 50; shift += 10) {
        uint32_t buckets[2][16] = {0};
        for (uint64_t i = 0; i < 4096; i++) {
            uint64_t hash = hash_of(DM_TYPE(DM_INT64), &(uint64_t){i << shift}, false);
            CHECK(++buckets[0][hash >> 60] < 330 && ++buckets[1][hash & 15] < 330);
        }
    }
}

/* Worked out apart from the code, from the definition in placement.h. */
static void test_placement_never_changes(void)
{
    const DmType cents = {.kind = DM_DECIMAL, .scale = 2};
    const struct {
        DmType type;
        DmValue value;
        uint64_t hash;
        uint32_t segment_of_1000;
    } golden[] = {
        {DM_TYPE(DM_BOOL), {.boolean = 1}, 0x910a2dec89025cc1, 527},
        {DM_TYPE(DM_INT32), {.int32 = -7}, 0x6c1e186443822970, 507},
        {DM_TYPE(DM_INT64), {.int64 = -7}, 0x6c1e186443822970, 507},
        {DM_TYPE(DM_FLOAT32), {.float32 = 1.5F}, 0xd6dab18e1392608a, 467},
        {DM_TYPE(DM_FLOAT64), {.float64 = 1.5}, 0xd6dab18e1392608a, 467},
        {DM_TYPE(DM_FLOAT64), {.float64 = NAN}, 0xc72971d82e15bb46, 165},
        {cents, {.int64 = -150}, 0x86bd4c9220a4686c, 923},
        {cents, {.int64 = DM_DECIMAL_NAN}, 0x8f580053d2fb3958, 285},
        {DM_TYPE(DM_NUMERIC), {.numeric = parse_numeric("-1.5")}, 0x86bd4c9220a4686c, 923},
        {DM_TYPE(DM_NUMERIC), {.numeric = parse_numeric("1e50")}, 0x7102c0d6aaec5feb, 128},
        {DM_TYPE(DM_NUMERIC), {.numeric = parse_numeric("NaN")}, 0x8f580053d2fb3958, 285},
        {DM_TYPE(DM_NUMERIC), {.numeric = parse_numeric("Infinity")}, 0xcfb8bdc314d3002b, 791},
        {DM_TYPE(DM_NUMERIC), {.numeric = parse_numeric("-Infinity")}, 0x7535eefa0f85fb5f, 707},
        {DM_TYPE(DM_STRING), {.string = dm_string("", 0)}, 0x59b0ed710b28abee, 512},
        {DM_TYPE(DM_STRING),
         {.string = dm_string("longer than twelve", 18)},
         0xa261f4cdd875849d,
         969},
    };
    for (size_t i = 0; i < DM_LENGTH(golden); i++) {
        CHECK(hash_of(golden[i].type, &golden[i].value, true) == golden[i].hash);
        CHECK(dm_placement_segment(golden[i].hash, 1000) == golden[i].segment_of_1000);
    }
    CHECK(hash_of(DM_TYPE(DM_STRING), NULL, true) == 0xa7fb0c1b3a8d23e);
    DmVector keys[] = {{.type = DM_TYPE(DM_INT32), .values = &(int32_t){1}},
                       {.type = DM_TYPE(DM_INT64), .values = &(int64_t){2}}};
    uint64_t hash;
    dm_placement_hash(keys, 2, 1, &hash);
    CHECK(hash == 0xbcd9dbb49673066b);
}

static void test_rows_move_only_to_a_new_segment(void)
{
    for (uint32_t i = 0; i < 2000; i++) {
        uint64_t hash = next_random(&seed);
        uint32_t count = 1 + below(20);
        uint32_t before = dm_placement_segment(hash, count);
        uint32_t after = dm_placement_segment(hash, count + 1);
        CHECK(before < count && (after == before || after == count));
    }
}

static DmVector random_vector(DmKind kind)
{
    const char *text = "some text that is longer than a prefix";
    size_t bytes = dm_kind_bytes(kind);
    char *values = dm_alloc(&arena, ROWS * bytes);
    uint8_t *nulls = below(2) ? dm_alloc(&arena, ROWS) : NULL;
    bool is_tame = below(2); /* only small numerics, or only short strings */
    for (uint32_t row = 0; row < ROWS; row++) {
        DmValue value = {.int64 = (int64_t) (kind == DM_BOOL ? below(2) : next_random(&seed))};
        if (kind == DM_NUMERIC)
            value.numeric = is_tame    ? dm_numeric_from_decimal(value.int64, 2)
                            : below(9) ? random_numeric()
                                       : dm_numeric_special(DM_NAN + below(3));
        if (kind == DM_STRING)
            value.string = dm_string(text, below(is_tame ? 13 : 30));
        memcpy(values + row * bytes, &value, bytes);
        if (nulls)
            nulls[row] = below(3) == 0;
    }
    return (DmVector){.type = DM_TYPE(kind), .values = values, .nulls = nulls};
}

static void check_same_rows(const DmVector *got, const DmVector *source, const DmRow *rows,
                            uint32_t count)
{
    DmVector vector = dm_vector_conform(got, source->type, count, &arena);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t row = rows ? rows[i] : i;
        CHECK(dm_vector_is_null(&vector, i) == dm_vector_is_null(source, row));
        CHECK(dm_vector_is_null(source, row) ||
              identical(source->type.kind, dm_vector_at(&vector, i), dm_vector_at(source, row)));
    }
}

typedef struct {
    DmReader reader;
    DmType types[DM_KIND_COUNT];
    DmVector vectors[DM_KIND_COUNT];
    uint32_t count;
} Received;

/* Copying touches everything that the vectors point to. */
static void receive(void *argument)
{
    Received *batch = argument;
    batch->count =
        dm_batch_read(&batch->reader, batch->types, DM_KIND_COUNT, batch->vectors, &arena);
    for (DmKind kind = 0; kind < DM_KIND_COUNT; kind++)
        batch->vectors[kind] = dm_vector_copy(&batch->vectors[kind], batch->count, &arena);
}

static void check_damage(Received batch, const DmBuffer *buffer)
{
    size_t shorter = below((uint32_t) buffer->length);
    batch.reader = (DmReader){dm_copy(&arena, buffer->data, shorter), shorter, "batch"};
    CHECK(raises(receive, &batch, DM_DATA_CORRUPTED));
    char *damaged = dm_copy(&arena, buffer->data, buffer->length);
    damaged[shorter] = (char) next_random(&seed);
    batch.reader = (DmReader){damaged, buffer->length, "batch"};
    DmError error;
    CHECK(dm_try(receive, &batch, &error) || strcmp(error.sqlstate, DM_DATA_CORRUPTED) == 0);
}

/* Integers near one another, at the edges of each width, and strings that have codes. */
static void make_encodable(DmVector *vector)
{
    static const uint32_t widths[] = {1, 7, 8, 9, 15, 16, 17, 31, 32, 33};
    uint32_t value_bytes = dm_kind_bytes(vector->type.kind);
    char *values = dm_copy(&arena, vector->values, ROWS * value_bytes);
    if (vector->type.kind == DM_STRING && !vector->nulls) {
        uint16_t *codes = DM_ARRAY(&arena, uint16_t, ROWS);
        for (uint32_t row = 0; row < ROWS; row++) {
            codes[row] = (uint16_t) (below(3) * 2);
            memcpy(values + row * value_bytes, dm_vector_at(vector, codes[row]), value_bytes);
        }
        vector->codes = codes;
        vector->code_count = 6;
    } else if (dm_kind_is_integral(vector->type.kind)) {
        uint64_t half = UINT64_C(1) << (widths[below(DM_LENGTH(widths))] - 1);
        uint64_t first = vector->type.kind == DM_INT64 ? INT64_MAX - below(2) : INT32_MAX;
        uint64_t distances[] = {0, -half, half - 1};
        for (uint32_t row = 0; row < ROWS; row++) {
            uint64_t value = first + distances[row == 0 ? 0 : below(3)];
            memcpy(values + row * value_bytes, &value, value_bytes);
        }
    }
    vector->values = values;
}

static void check_random_batch(void)
{
    DmRow rows[ROWS];
    uint32_t count = 0;
    uint32_t share = below(5);
    for (uint32_t row = 0; row < ROWS; row++)
        if (below(4) < share)
            rows[count++] = (DmRow) row;
    const DmRow *selection = count == ROWS ? NULL : rows;
    DmVector sources[DM_KIND_COUNT];
    DmVector sent[DM_KIND_COUNT];
    Received batch;
    for (DmKind kind = 0; kind < DM_KIND_COUNT; kind++) {
        sources[kind] = random_vector(kind);
        if (below(2))
            make_encodable(&sources[kind]);
        batch.types[kind] = sources[kind].type;
        sent[kind] = below(2) ? dm_vector_narrow(&sources[kind], ROWS, &arena) : sources[kind];
        DmVector gathered = dm_vector_gather(&sent[kind], selection, count, &arena);
        check_same_rows(&gathered, &sources[kind], selection, count);
    }
    DmBuffer buffer = {.arena = &arena};
    dm_batch_write(&buffer, sent, DM_KIND_COUNT, selection, count);
    if (below(2)) {
        size_t plain_bytes = buffer.length;
        buffer.length = 0;
        CHECK(dm_batch_encode(&buffer, sent, DM_KIND_COUNT, selection, count) + 16 >= plain_bytes);
        CHECK(buffer.length < plain_bytes || !sent[DM_STRING].codes || count < 32);
    }
    batch.reader = (DmReader){buffer.data, buffer.length, "batch"};
    receive(&batch);
    CHECK(buffer.length % 8 == 0 && batch.reader.left_bytes == 0 && batch.count == count);
    for (DmKind kind = 0; kind < DM_KIND_COUNT; kind++)
        check_same_rows(&batch.vectors[kind], &sources[kind], selection, count);
    for (uint32_t i = 0; i < 30; i++)
        check_damage(batch, &buffer);
}

static void test_batches(void)
{
    for (uint32_t i = 0; i < 300; i++) {
        check_random_batch();
        dm_arena_reset(&arena);
    }
}

int main(void)
{
    test_numerics();
    test_equal_values_hash_alike();
    test_hashes_are_mixed();
    test_placement_never_changes();
    test_rows_move_only_to_a_new_segment();
    test_batches();
    dm_arena_release(&arena);
    return 0;
}
