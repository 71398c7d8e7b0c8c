/* tasks.h: which worker runs which of a phase's tasks.
 *
 * Tasks are grouped by their homes, and each home's are cut into a range for each worker. A worker
 * takes from the front of its own range in the home that it is on. Then it steals from the back of
 * the longest range there, and only then from the nearest home that has any left.
 *
 * Threads: one at a time. */
#ifndef DM_TASKS_H
#define DM_TASKS_H

#include "base/arena.h"
#include "base/topology.h"

typedef struct {
    uint32_t next;
    uint32_t end;
} DmTaskRange;

typedef struct {
    const DmTopology *topology;
    uint32_t worker_count;
    uint32_t home_count; /* 1 if this phase's tasks have none */
    DmTaskRange *ranges; /* by home, then worker */
    uint32_t *left;      /* by home */
    uint32_t total_left;
    const uint32_t *order; /* what the ranges index; NULL for the tasks themselves */
} DmTasks;

DmTasks dm_tasks_create(const DmTopology *topology, uint32_t worker_count, DmArena *arena);

/* Replaces any that are left. */
void dm_tasks_deal(DmTasks *tasks, uint32_t count);

/* `homes` has one for each task. `order` has room for as many, and is in use until the next deal.
 */
void dm_tasks_deal_by_home(DmTasks *tasks, uint32_t count, const uint8_t *homes, uint32_t *order);

/* Some must be left. */
uint32_t dm_tasks_take(DmTasks *tasks, uint32_t worker, uint32_t home);

#endif
