/* libFuzzer's entry points. If DAMSON_FUZZ_CORPUS names a folder, the seeds for DAMSON_FUZZ_SEED
 * are first written to it. */
#include "fuzz.h"

#include <limits.h>
#include <xxhash.h>

#include "vector/hash.h"
#include "vector/placement.h"

static DmBudget budget = {.limit_bytes = 64 << 20};
DmArena fuzz_arena = {.budget = &budget};

static void empty_arena(void)
{
    dm_arena_release(&fuzz_arena);
    CHECK(budget.used_bytes == 0);
}

void keep_seed(const void *data, size_t bytes)
{
    static unsigned count;
    char path[PATH_MAX];
    (void) snprintf(path, sizeof path, "%s/seed-%u", getenv("DAMSON_FUZZ_CORPUS"), count++);
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *given = getenv("DAMSON_FUZZ_SEED");
    uint64_t seed = given ? strtoull(given, NULL, 10) : 0;
    if (getenv("DAMSON_FUZZ_CORPUS"))
        make_seeds(&seed);
    empty_arena();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    fuzz((Bytes){data, bytes});
    empty_arena();
    return 0;
}

uint32_t take_choice(Bytes *input, uint32_t count)
{
    if (input->bytes == 0)
        return 0;
    input->bytes--;
    return *input->data++ % count;
}

uint64_t seed_from(Bytes input)
{
    return XXH3_64bits(input.data, input.bytes);
}

bool attempt(void (*work)(void *), void *argument, const char *refusals)
{
    DmError error;
    if (dm_try(work, argument, &error))
        return true;
    if (strstr(refusals, error.sqlstate) || strcmp(error.sqlstate, DM_OUT_OF_MEMORY) == 0)
        return false;
    dm_throw(&error);
}

void check_vector(const DmVector *vector, uint32_t count)
{
    uint64_t hashes[DM_BATCH_ROWS];
    dm_placement_hash(vector, 1, count, hashes);
    dm_hash_rows(vector, 1, count, hashes);
    CHECK(!vector->codes || !vector->nulls);
    for (uint32_t row = 0; row < count; row++) {
        CHECK(!vector->nulls || vector->nulls[row] <= 1);
        CHECK(!vector->codes || vector->codes[row] < vector->code_count);
        CHECK(vector->type.kind != DM_BOOL || ((const uint8_t *) vector->values)[row] <= 1);
    }
}

void check_same_rows(const DmVector *part, const DmVector *whole, const DmRow *selection,
                     uint32_t count)
{
    DmVector actual = *part;
    DmVector expected = dm_vector_gather(whole, selection, count, &fuzz_arena);
    if (actual.type.kind != expected.type.kind || actual.type.scale != expected.type.scale) {
        DmType type = actual.type.kind == DM_DECIMAL ? DM_TYPE(DM_NUMERIC) : actual.type;
        actual = dm_vector_conform(&actual, type, count, &fuzz_arena);
        expected = dm_vector_conform(&expected, type, count, &fuzz_arena);
    }
    for (uint32_t row = 0; row < count; row++) {
        CHECK(dm_vector_is_null(&actual, row) == dm_vector_is_null(&expected, row));
        CHECK(dm_vector_is_null(&actual, row) ||
              dm_value_compare(actual.type.kind, dm_vector_at(&actual, row),
                               dm_vector_at(&expected, row)) == 0);
    }
}
