/* Temporary files, their faults, and hashes of keys that were chosen to collide. */
#include <fcntl.h>
#include <unistd.h>

#include "check.h"
#include "exec/spill_file.h"
#include "vector/hash.h"
#include "vector/numeric.h"

enum { CHUNK_BYTES = 20000, KEY_COUNT = DM_BATCH_ROWS, SLOT_BITS = 12 };

typedef struct {
    DmArena arena;
    DmPlan plan;
    DmQueryConfig config;
    DmBudget budget;
    DmSpill *spill;
    char chunk[CHUNK_BYTES];
    DmSpillExtent *extent;
} Fixture;

static void set_up(Fixture *fixture, const char *folder, uint64_t limit_bytes)
{
    uint64_t seed = 1;
    *fixture = (Fixture){.plan.arena = &fixture->arena, .budget.limit_bytes = UINT64_MAX};
    fixture->config = (DmQueryConfig){.plan = &fixture->plan,
                                      .thread_count = 2,
                                      .spill_folder = folder,
                                      .spill_limit_bytes = limit_bytes};
    fixture->spill = dm_spill_create(&fixture->config, &fixture->budget);
    for (int at = 0; at < CHUNK_BYTES; at++)
        fixture->chunk[at] = (char) next_random(&seed);
}

static void tear_down(Fixture *fixture)
{
    dm_spill_close(fixture->spill);
    CHECK(fixture->budget.used_bytes == 0);
    dm_arena_release(&fixture->arena);
}

static void write_chunk(void *argument)
{
    Fixture *fixture = argument;
    fixture->extent = dm_spill_write(fixture->spill, 0, fixture->chunk, CHUNK_BYTES);
}

static void read_chunk(void *argument)
{
    Fixture *fixture = argument;
    char read[CHUNK_BYTES];
    dm_spill_read(fixture->spill, 1, fixture->extent, read);
    CHECK(memcmp(read, fixture->chunk, CHUNK_BYTES) == 0);
}

static int next_descriptor(void)
{
    int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
}

static void test_files_have_no_names(void)
{
    char parent[] = P_tmpdir "/damson-spill-XXXXXX";
    char folder[sizeof parent + 8];
    Fixture fixture;
    CHECK(mkdtemp(parent));
    (void) snprintf(folder, sizeof folder, "%s/new", parent);
    set_up(&fixture, folder, UINT64_MAX);
    write_chunk(&fixture);
    CHECK(rmdir(folder) == 0 && rmdir(parent) == 0);
    read_chunk(&fixture);
    tear_down(&fixture);

    set_up(&fixture, folder, UINT64_MAX);
    CHECK(raises(write_chunk, &fixture, DM_IO_ERROR));
    tear_down(&fixture);
}

static void test_the_limit_counts_what_is_live(void)
{
    Fixture fixture;
    set_up(&fixture, P_tmpdir, CHUNK_BYTES * 3 / 2);
    for (int round = 0; round < 10; round++) {
        write_chunk(&fixture);
        CHECK(fixture.extent->stored_bytes == CHUNK_BYTES);
        read_chunk(&fixture);
        dm_spill_free(fixture.spill, fixture.extent, fixture.extent);
    }
    write_chunk(&fixture);
    CHECK(raises(write_chunk, &fixture, DM_TEMP_FILE_LIMIT));
    tear_down(&fixture);
}

static void test_faulty_disks(void)
{
    Fixture fixture;
    int descriptor = next_descriptor();
    set_up(&fixture, P_tmpdir, UINT64_MAX);
    memset(fixture.chunk, 'x', CHUNK_BYTES);
    write_chunk(&fixture);
    CHECK(fixture.extent->stored_bytes < CHUNK_BYTES / 10);
    read_chunk(&fixture);
    CHECK(pwrite(descriptor, "\xff\xff\xff\xff", 4, 0) == 4);
    CHECK(raises(read_chunk, &fixture, DM_DATA_CORRUPTED));
    CHECK(ftruncate(descriptor, 5) == 0);
    CHECK(raises(read_chunk, &fixture, DM_IO_ERROR));

    int full = open("/dev/full", O_WRONLY);
    CHECK(full >= 0 && dup2(full, descriptor) == descriptor);
    close(full);
    CHECK(raises(write_chunk, &fixture, DM_DISK_FULL));
    tear_down(&fixture);
    CHECK(next_descriptor() == descriptor);
}

static uint32_t fullest_slot(uint64_t seed, const DmVector *keys, uint32_t key_count)
{
    uint64_t hashes[KEY_COUNT];
    uint32_t counts[1 << SLOT_BITS] = {0};
    uint32_t most = 0;
    dm_hash_rows_seeded(seed, keys, key_count, KEY_COUNT, hashes);
    for (uint32_t row = 0; row < KEY_COUNT; row++) {
        uint32_t count = ++counts[hashes[row] >> (64 - SLOT_BITS)];
        most = DM_MAX(most, count);
    }
    return most;
}

/* Whoever knows one seed can fill one slot, but only under that seed. */
static void test_collisions_depend_on_the_seed(DmKind kind)
{
    enum { KNOWN_BITS = 6 };
    static DmValue room[KEY_COUNT];
    DmVector keys = {.type = DM_TYPE(kind), .values = room};
    int64_t number = 0;
    for (uint32_t found = 0; found < KEY_COUNT; number++) {
        DmValue value = {.int64 = number};
        uint64_t hash;
        if (kind == DM_STRING)
            value.string = dm_string((const char *) &number, sizeof number);
        if (kind == DM_NUMERIC)
            value.numeric = dm_numeric_from_decimal(number, 2);
        dm_hash_rows_seeded(1, &(DmVector){.type = keys.type, .values = &value}, 1, 1, &hash);
        if (hash >> (64 - KNOWN_BITS) == 0)
            memcpy((char *) room + (size_t) found++ * dm_kind_bytes(kind), &value,
                   dm_kind_bytes(kind));
    }
    CHECK(fullest_slot(1, &keys, 1) >= KEY_COUNT >> (SLOT_BITS - KNOWN_BITS));
    CHECK(fullest_slot(2, &keys, 1) < 10);
}

/* These share their placement hash. */
static void test_multiples_of_the_prime(void)
{
    static DmNumeric values[KEY_COUNT];
    DmArena arena = {0};
    for (uint32_t row = 0; row < KEY_COUNT; row++)
        values[row] = dm_numeric_from_scaled((DmInt128) row * ((INT64_C(1) << 61) - 1), 0, &arena);
    CHECK(fullest_slot(1, &(DmVector){.type = DM_TYPE(DM_NUMERIC), .values = values}, 1) < 10);
    dm_arena_release(&arena);
}

int main(void)
{
    test_files_have_no_names();
    test_the_limit_counts_what_is_live();
    test_faulty_disks();
    test_collisions_depend_on_the_seed(DM_INT64);
    test_collisions_depend_on_the_seed(DM_STRING);
    test_collisions_depend_on_the_seed(DM_NUMERIC);
    test_multiples_of_the_prime();
    return 0;
}
