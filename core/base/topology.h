/* topology.h: the cores that this server may use, and their NUMA nodes. Since a node is a server or
 * a part of a plan elsewhere, a NUMA node is called a *home*. A core here is a hardware thread. */
#ifndef DM_TOPOLOGY_H
#define DM_TOPOLOGY_H

#include "base/base.h"

#define DM_MAX_CORES 1024
#define DM_MAX_HOMES 64
#define DM_NO_CORE (-1)

typedef struct {
    uint16_t cpu; /* the system's number */
    uint8_t home;
} DmCore;

typedef struct {
    uint32_t core_count;
    uint32_t home_count;
    DmCore cores[DM_MAX_CORES];        /* a thread of each physical core comes before any second */
    uint16_t home_nodes[DM_MAX_HOMES]; /* the system's numbers */
    uint16_t distances[DM_MAX_HOMES][DM_MAX_HOMES]; /* only their order means anything */
    bool is_real;                                   /* the system's numbers are this machine's */
    bool is_private; /* no other server of the cluster has these cores */
} DmTopology;

/* This server's. It has one home and one core until the host reads it, before any thread starts. */
extern DmTopology dm_topology;

/* Keeps part `share` of `share_count` disjoint parts of the cores that the process may run on. With
 * too few cores, parts overlap. `synthetic` is NULL, or describes a machine in hwloc's notation.
 * Where hwloc fails, the result has one home and is not real. */
void dm_topology_read(DmTopology *topology, const char *synthetic, uint32_t share,
                      uint32_t share_count);

/* The core that the calling thread is on just now, or DM_NO_CORE. */
int32_t dm_current_core(const DmTopology *topology);

#endif
