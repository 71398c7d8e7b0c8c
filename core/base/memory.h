/* memory.h: blocks of memory, charged to a budget and kept for reuse.
 *
 * Touching a fresh page costs several times as much as reusing one, so released blocks go to a
 * cache that outlives queries. The cache makes way as a budget fills up.
 *
 * Threads: any thread may call anything. */
#ifndef DM_MEMORY_H
#define DM_MEMORY_H

#include <stdatomic.h>

#include "base/base.h"

/* What one query may hold on one node. */
typedef struct {
    uint64_t limit_bytes;
    uint64_t spare_bytes; /* on top of the limit, for what cannot spill */
    _Atomic uint64_t used_bytes;
    _Atomic uint64_t peak_bytes;
    /* Unless it is NULL, this is called when a charge passes `leased_bytes`. It may wait. */
    void (*extend_lease)(void *lessee);
    void *lessee;
    _Atomic uint64_t leased_bytes;
} DmBudget;

/* A NULL budget has no limit. Charging past the limit and the spare raises DM_OUT_OF_MEMORY. */
void dm_budget_charge(DmBudget *budget, uint64_t bytes);

/* The size of the block that would serve a request for `bytes`. */
size_t dm_block_size(size_t bytes);

/* `bytes` comes from dm_block_size. The block is aligned to 64 bytes and not zeroed. A reused one
 * is on the calling thread's NUMA node, as a fresh one will be. */
void *dm_block_acquire(DmBudget *budget, size_t bytes);
void dm_block_release(DmBudget *budget, void *block, size_t bytes);

/* Returns cached blocks to the system until at most `keep_bytes` are left. */
void dm_block_cache_trim(size_t keep_bytes);

#endif
