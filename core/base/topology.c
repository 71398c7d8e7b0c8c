#include "base/topology.h"

#include <hwloc.h>
#include <sched.h>
#include <unistd.h>

DmTopology dm_topology = {.core_count = 1, .home_count = 1};

typedef struct {
    hwloc_topology_t machine;
    hwloc_obj_t threads[DM_MAX_CORES]; /* neighbours lie side by side */
    uint32_t thread_count;
    hwloc_obj_t homes[DM_MAX_HOMES];
} Survey;

static bool load(hwloc_topology_t machine, const char *synthetic)
{
    return hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING) == 0 &&
           (!synthetic || hwloc_topology_set_synthetic(machine, synthetic) == 0) &&
           hwloc_topology_load(machine) == 0;
}

static void list_allowed_threads(Survey *survey)
{
    cpu_set_t allowed;
    bool is_limited = hwloc_topology_is_thissystem(survey->machine) &&
                      sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    hwloc_obj_t thread = NULL;
    while ((thread = hwloc_get_next_obj_by_type(survey->machine, HWLOC_OBJ_PU, thread))) {
        if (thread->os_index < DM_MAX_CORES &&
            (!is_limited || CPU_ISSET(thread->os_index, &allowed)))
            survey->threads[survey->thread_count++] = thread;
    }
}

/* NULL if it is not known. Caches may lie between the two. */
static hwloc_obj_t physical_core(const Survey *survey, uint32_t at)
{
    return hwloc_get_ancestor_obj_by_type(survey->machine, HWLOC_OBJ_CORE, survey->threads[at]);
}

/* How many of its physical core's threads come before it. */
static uint32_t rank_in_core(const Survey *survey, uint32_t at)
{
    hwloc_obj_t core = physical_core(survey, at);
    uint32_t rank = 0;
    while (core && rank < at && physical_core(survey, at - rank - 1) == core)
        rank++;
    return rank;
}

/* Parts are whole physical cores, if those go round. Returns whether they are disjoint. */
static bool keep_share(Survey *survey, uint32_t share, uint32_t share_count)
{
    uint32_t starts[DM_MAX_CORES + 1];
    uint32_t count = 0;
    for (uint32_t at = 0; at < survey->thread_count; at++) {
        if (rank_in_core(survey, at) == 0)
            starts[count++] = at;
    }
    if (count < share_count) {
        for (count = 0; count < survey->thread_count; count++)
            starts[count] = count;
    }
    starts[count] = survey->thread_count;
    uint32_t first = starts[count * share / share_count];
    uint32_t end = DM_MAX(starts[count * (share + 1) / share_count], first + 1);
    memmove(survey->threads, survey->threads + first, (end - first) * sizeof(hwloc_obj_t));
    survey->thread_count = end - first;
    return count >= share_count;
}

static uint8_t home_of(Survey *survey, DmTopology *topology, hwloc_obj_t thread)
{
    hwloc_obj_t node = hwloc_get_next_obj_covering_cpuset_by_type(survey->machine, thread->cpuset,
                                                                  HWLOC_OBJ_NUMANODE, NULL);
    uint32_t home = 0;
    while (home < topology->home_count && survey->homes[home] != node)
        home++;
    if (!node || home == DM_MAX_HOMES)
        return 0;
    survey->homes[home] = node;
    topology->home_nodes[home] = (uint16_t) node->os_index;
    topology->home_count = DM_MAX(topology->home_count, home + 1);
    return (uint8_t) home;
}

/* Without a table of latencies, two homes are the further apart the more the part of the machine
 * that holds both has in it. */
static uint16_t distance_between(const Survey *survey, struct hwloc_distances_s *latencies,
                                 hwloc_obj_t from, hwloc_obj_t to)
{
    hwloc_uint64_t there;
    hwloc_uint64_t back;
    if (from == to)
        return 0;
    if (latencies && hwloc_distances_obj_pair_values(latencies, from, to, &there, &back) == 0)
        return (uint16_t) DM_MIN(there, UINT16_MAX);
    hwloc_obj_t both = from;
    while (both->parent && !hwloc_bitmap_isincluded(to->nodeset, both->nodeset))
        both = both->parent;
    return (uint16_t) hwloc_bitmap_weight(both->nodeset);
}

static void measure_distances(const Survey *survey, DmTopology *topology)
{
    struct hwloc_distances_s *latencies = NULL;
    unsigned count = 1;
    if (hwloc_distances_get_by_type(survey->machine, HWLOC_OBJ_NUMANODE, &count, &latencies,
                                    HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0) != 0 ||
        count == 0)
        latencies = NULL;
    for (uint32_t from = 0; from < topology->home_count; from++) {
        for (uint32_t to = 0; to < topology->home_count; to++)
            topology->distances[from][to] =
                distance_between(survey, latencies, survey->homes[from], survey->homes[to]);
    }
    if (latencies)
        hwloc_distances_release(survey->machine, latencies);
}

static void describe(Survey *survey, DmTopology *topology)
{
    for (uint32_t rank = 0; topology->core_count < survey->thread_count; rank++) {
        for (uint32_t at = 0; at < survey->thread_count; at++) {
            hwloc_obj_t thread = survey->threads[at];
            if (rank_in_core(survey, at) == rank)
                topology->cores[topology->core_count++] =
                    (DmCore){(uint16_t) thread->os_index, home_of(survey, topology, thread)};
        }
    }
    measure_distances(survey, topology);
    topology->is_real = hwloc_topology_is_thissystem(survey->machine);
}

void dm_topology_read(DmTopology *topology, const char *synthetic, uint32_t share,
                      uint32_t share_count)
{
    Survey survey = {0};
    memset(topology, 0, sizeof *topology);
    if (hwloc_topology_init(&survey.machine) == 0) {
        if (load(survey.machine, synthetic))
            list_allowed_threads(&survey);
        if (survey.thread_count > 0) {
            topology->is_private = keep_share(&survey, share % share_count, share_count);
            describe(&survey, topology);
        }
        hwloc_topology_destroy(survey.machine);
    }
    topology->home_count = DM_MAX(topology->home_count, 1);
    if (topology->core_count == 0) {
        long cores = sysconf(_SC_NPROCESSORS_ONLN) / share_count;
        topology->core_count = (uint32_t) DM_MAX(DM_MIN(cores, DM_MAX_CORES), 1);
    }
}

int32_t dm_current_core(const DmTopology *topology)
{
    int cpu = topology->is_real ? sched_getcpu() : -1;
    for (uint32_t core = 0; cpu >= 0 && core < topology->core_count; core++) {
        if (topology->cores[core].cpu == cpu)
            return (int32_t) core;
    }
    return DM_NO_CORE;
}
