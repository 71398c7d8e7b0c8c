/* homes.h: puts memory on NUMA nodes. With one home, none of this makes a system call.
 *
 * A fresh page goes to the home of the thread that first touches it, so what a pinned worker
 * allocates is local without asking. Placing is only advice: where the system refuses, nothing
 * changes.
 *
 * Threads: any thread may call anything. */
#ifndef DM_HOMES_H
#define DM_HOMES_H

#include "base/arena.h"
#include "base/topology.h"

/* Of the calling thread's core. */
uint32_t dm_current_home(void);

/* Of the page at `memory`; DM_MAX_HOMES if it is interleaved. */
uint32_t dm_home_of_memory(const void *memory);

/* Memory for a table that all workers will use. A large one is spread over all homes. */
void *dm_alloc_interleaved(DmArena *arena, size_t bytes);

/* Where a stripe's cached pages belong, and its morsels run. */
uint32_t dm_stripe_home(uint64_t stripe_id, uint32_t home_count);

/* Between these, what the calling thread brings into memory goes to the stripe's home. The
 * second keeps errno. */
void dm_begin_placing_stripe(uint64_t stripe_id);
void dm_end_placing(void);

#endif
