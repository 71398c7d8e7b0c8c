/* hot_build_keys.h: keeps a hot join key from sending most of the build rows to one segment.
 *
 * Once the sender of the build side sees that a hash is hot, it keeps such rows for its own
 * segment. Before any probing, the segments tell each other those hashes, and probe rows that have
 * one go to all. Each build row is still in one place, where it meets every probe row with its key.
 *
 * Threads: any worker may call. */
#ifndef DM_HOT_BUILD_KEYS_H
#define DM_HOT_BUILD_KEYS_H

#include "exec/operator.h"

typedef struct DmHotBuildKeys DmHotBuildKeys;

/* Adds the phases that come between the join's two sides. They use the first message of each stream
 * in its channel for hot keys. */
DmHotBuildKeys *dm_compile_hot_build_keys(DmSite site, const DmNode *join);

/* For the senders of the two sides. Each sets a flag for the rows that it singles out: those that
 * stay, or those that go to all. `hashes` are the placement hashes of the Motion's `keys`. */
void dm_hot_build_keys_keep(DmHotBuildKeys *hot, DmWorker *worker, const DmVector *keys,
                            const uint64_t *hashes, uint32_t count, uint8_t *flags);
void dm_hot_build_keys_find(const DmHotBuildKeys *hot, const uint64_t *hashes, uint32_t count,
                            uint8_t *flags);

#endif
