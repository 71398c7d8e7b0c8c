/* Where cores, tasks and stripes go, on machines that hwloc makes up. */
#include "base/homes.h"
#include "check.h"
#include "exec/tasks.h"
#include "share/commons.h"

/* Homes 0 and 1 are on one socket, 2 and 3 on the other. */
static const char *const TWO_SOCKETS = "package:2 numa:2 core:4 pu:2";

static DmArena arena;
static DmTopology machine;

static void test_machine_is_described(void)
{
    CHECK(machine.core_count == 32 && machine.home_count == 4);
    CHECK(machine.is_private && !machine.is_real);
    for (uint32_t core = 0; core < machine.core_count; core++) {
        CHECK(machine.cores[core].cpu % 2 == (core >= 16)); /* second threads come last */
        CHECK(machine.cores[core].home == machine.cores[core].cpu / 8);
    }
    CHECK(machine.distances[2][2] < machine.distances[2][3]);
    CHECK(machine.distances[2][3] < machine.distances[2][0]);
}

static void test_segments_get_disjoint_cores(void)
{
    static const uint32_t counts[] = {2, 3, 4, 16, 20, 32, 40};
    static DmTopology part;
    for (size_t at = 0; at < DM_LENGTH(counts); at++) {
        uint32_t count = counts[at];
        uint64_t used = 0;
        for (uint32_t share = 0; share < count; share++) {
            uint64_t own = 0;
            dm_topology_read(&part, TWO_SOCKETS, share, count);
            for (uint32_t core = 0; core < part.core_count; core++)
                own |= UINT64_C(1) << part.cores[core].cpu;
            CHECK(own != 0 && part.is_private == (count <= 32));
            CHECK(!part.is_private || (own & used) == 0);
            CHECK(count > 16 || (own & 0x55555555) << 1 == (own & 0xaaaaaaaa));
            CHECK(count != 4 || (part.home_count == 1 && part.home_nodes[0] == share));
            used |= own;
        }
        CHECK(used == UINT32_MAX);
    }
}

static void test_cores_that_hold_caches(void)
{
    static DmTopology part;
    dm_topology_read(&part, "core:2 l2:2 pu:2", 0, 1);
    CHECK(part.core_count == 8 && part.cores[0].cpu == 0 && part.cores[1].cpu == 4);
    dm_topology_read(&part, "core:3 l2:2 pu:2", 0, 2);
    CHECK(part.core_count == 4);
}

/* Memory that hangs on the whole machine, as CXL's does, covers every core too. */
static void test_home_is_the_nearest_memory(void)
{
    static DmTopology found;
    dm_topology_read(&found, "[numa] package:2 [numa] core:2 pu:1", 0, 1);
    CHECK(found.core_count == 4 && found.home_count == 2);
    CHECK(found.cores[0].home == found.cores[1].home && found.cores[1].home != found.cores[2].home);
}

static void test_real_and_unknown_machines(void)
{
    static DmTopology found;
    dm_topology_read(&found, NULL, 0, 1);
    CHECK(found.is_real && dm_current_core(&found) != DM_NO_CORE);
    dm_topology_read(&found, "no such machine", 0, 1);
    CHECK(!found.is_real && found.core_count > 0 && found.home_count == 1);
}

static void test_nearest_free_core_is_taken(void)
{
    DmCommons *commons = dm_commons_create(dm_alloc(&arena, dm_commons_bytes(1)), 1, &machine);
    int32_t near = 9; /* on home 2 */
    uint64_t taken = 0;
    for (uint32_t turn = 0; turn < machine.core_count; turn++) {
        int32_t core = dm_take_core(commons, near);
        uint32_t home = machine.cores[core].home;
        CHECK(turn > 0 || core == near);
        CHECK(turn < 8 ? home == 2 : turn < 16 ? home == 3 : home < 2);
        CHECK(turn >= 4 || machine.cores[core].cpu % 2 == 0);
        taken |= UINT64_C(1) << core;
    }
    CHECK(taken == UINT32_MAX && commons->free_cores == 0);
}

static void test_local_tasks_come_first(void)
{
    enum { TASKS = 1000, WORKERS = 5 };
    uint8_t homes[TASKS];
    uint32_t order[TASKS];
    uint32_t left[4] = {0};
    bool is_taken[TASKS] = {0};
    uint64_t seed = 1;
    for (uint32_t task = 0; task < TASKS; task++) {
        homes[task] = (uint8_t) dm_stripe_home(0x1000000 + task / 4 * 0x800000, 4);
        left[homes[task]]++;
    }
    for (uint32_t home = 0; home < 4; home++)
        CHECK(left[home] > TASKS / 6);
    DmTasks tasks = dm_tasks_create(&machine, WORKERS, &arena);
    dm_tasks_deal_by_home(&tasks, TASKS, homes, order);
    while (tasks.total_left > 0) {
        uint32_t worker = next_random(&seed) % WORKERS;
        uint32_t home = worker < 4 ? 3 : 0;
        uint32_t task = dm_tasks_take(&tasks, worker, home);
        CHECK(!is_taken[task]);
        CHECK(left[home] > 0 ? homes[task] == home
                             : left[home ^ 1] == 0 || homes[task] == (home ^ 1));
        is_taken[task] = true;
        left[homes[task]]--;
    }
    CHECK(left[0] + left[1] + left[2] + left[3] == 0);

    dm_tasks_deal(&tasks, 2 * WORKERS);
    CHECK(dm_tasks_take(&tasks, 2, 3) == 4 && dm_tasks_take(&tasks, 2, 1) == 5);
    CHECK(dm_tasks_take(&tasks, 2, 3) == 1);
}

/* Two homes that are both this machine's first node, so that the system calls are real. */
static void test_memory_is_placed(void)
{
    size_t bytes = (size_t) 8 << 20;
    dm_topology_read(&dm_topology, NULL, 0, 1);
    dm_topology.home_count = DM_MAX(dm_topology.home_count, 2);
    DmArena own = {0};
    const char *table = memset(dm_alloc_interleaved(&own, bytes - 4096), 7, bytes - 4096);
    CHECK(table[0] == 7 && table[bytes - 4097] == 7);
    dm_arena_release(&own);
    dm_begin_placing_stripe(1);
    char *block = memset(dm_block_acquire(NULL, bytes), 1, bytes);
    dm_end_placing();
    CHECK(dm_home_of_memory(block) < dm_topology.home_count); /* an interleaved one is not reused */
    dm_block_release(NULL, block, bytes);
}

int main(void)
{
    dm_topology_read(&machine, TWO_SOCKETS, 0, 1);
    test_machine_is_described();
    test_segments_get_disjoint_cores();
    test_cores_that_hold_caches();
    test_home_is_the_nearest_memory();
    test_real_and_unknown_machines();
    test_nearest_free_core_is_taken();
    test_local_tasks_come_first();
    test_memory_is_placed();
    dm_arena_release(&arena);
    return 0;
}
