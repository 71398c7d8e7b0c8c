/* pool.h: worker threads that run the jobs which the host's thread gives them.
 *
 * Ownership: the pool lives in the given arena, and must be destroyed before that is released. A
 *            job belongs to the pool from when it is added until it is done.
 * Threads:   the host's thread only.
 * Failure:   a job may raise. No further one is then begun. */
#ifndef DM_POOL_H
#define DM_POOL_H

#include "base/arena.h"
#include "base/error.h"
#include "share/tenancy.h"

typedef struct DmJob {
    void (*run)(struct DmJob *job, DmArena *scratch);
    atomic_bool is_done;
    struct DmJob *next;
} DmJob;

typedef struct DmPool DmPool;

DmPool *dm_pool_create(uint32_t thread_count, const DmTenancy *tenancy, DmArena *arena);

/* If this raises, the pool must still be destroyed. */
void dm_pool_start(DmPool *pool);

/* Jobs are begun in their order, the urgent ones first. */
void dm_pool_add(DmPool *pool, DmJob *job, bool is_urgent);

/* Returns the first error, if any. The descriptor is readable once a job ends after this call. */
const DmError *dm_pool_poll(DmPool *pool);
int dm_pool_descriptor(const DmPool *pool);

/* Waits for the jobs that have been begun. */
void dm_pool_destroy(DmPool *pool);

#endif
