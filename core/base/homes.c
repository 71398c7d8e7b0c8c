#include "base/homes.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A smaller table lives in the caches, and shares its block with other things. */
#define SMALLEST_INTERLEAVED_BYTES ((size_t) 4 << 20)

#define MOST_NODES 1024
#define WORD_BITS (8 * sizeof(unsigned long))

typedef struct {
    unsigned long words[MOST_NODES / WORD_BITS];
} NodeSet;

static _Thread_local bool is_placing;

static bool has_choice(void)
{
    return dm_topology.home_count > 1 && dm_topology.is_real;
}

static void add_home(NodeSet *nodes, uint32_t home)
{
    uint32_t node = dm_topology.home_nodes[home] % MOST_NODES;
    nodes->words[node / WORD_BITS] |= 1UL << node % WORD_BITS;
}

uint32_t dm_current_home(void)
{
    int32_t core = has_choice() ? dm_current_core(&dm_topology) : DM_NO_CORE;
    return core == DM_NO_CORE ? 0 : dm_topology.cores[core].home;
}

uint32_t dm_home_of_memory(const void *memory)
{
    int policy;
    int node;
    if (!has_choice() || syscall(SYS_get_mempolicy, &policy, NULL, 0, memory, MPOL_F_ADDR) != 0 ||
        syscall(SYS_get_mempolicy, &node, NULL, 0, memory, MPOL_F_ADDR | MPOL_F_NODE) != 0)
        return dm_current_home();
    if (policy == MPOL_INTERLEAVE)
        return DM_MAX_HOMES;
    for (uint32_t home = 0; home < dm_topology.home_count; home++) {
        if (dm_topology.home_nodes[home] == node)
            return home;
    }
    return dm_current_home();
}

static void interleave(void *memory, size_t bytes)
{
    if (!has_choice() || bytes < SMALLEST_INTERLEAVED_BYTES)
        return;
    NodeSet nodes = {0};
    for (uint32_t home = 0; home < dm_topology.home_count; home++)
        add_home(&nodes, home);
    size_t lead_bytes = (uintptr_t) memory % (size_t) sysconf(_SC_PAGESIZE);
    char *start = (char *) memory - lead_bytes;
    (void) syscall(SYS_mbind, start, lead_bytes + bytes, MPOL_INTERLEAVE, nodes.words,
                   MOST_NODES + 1, MPOL_MF_MOVE);
}

void *dm_alloc_interleaved(DmArena *arena, size_t bytes)
{
    void *memory = dm_alloc(arena, bytes);
    interleave(memory, bytes);
    return memory;
}

/* Ids are positions in the WAL, whose low bits say little. */
uint32_t dm_stripe_home(uint64_t stripe_id, uint32_t home_count)
{
    uint64_t mixed = stripe_id * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return (uint32_t) ((mixed >> 32) * home_count >> 32);
}

/* A policy that the server was started with stays. */
void dm_begin_placing_stripe(uint64_t stripe_id)
{
    int policy;
    if (!has_choice() || syscall(SYS_get_mempolicy, &policy, NULL, 0, NULL, 0) != 0 ||
        policy != MPOL_DEFAULT)
        return;
    NodeSet nodes = {0};
    add_home(&nodes, dm_stripe_home(stripe_id, dm_topology.home_count));
    is_placing = syscall(SYS_set_mempolicy, MPOL_PREFERRED, nodes.words, MOST_NODES + 1) == 0;
}

void dm_end_placing(void)
{
    int problem = errno;
    if (is_placing)
        (void) syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0);
    errno = problem;
    is_placing = false;
}
