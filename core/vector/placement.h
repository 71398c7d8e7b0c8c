/* placement.h: which segment a row belongs to. A stored format: it can never change.
 *
 * Equal values hash alike across DM_INT32 and DM_INT64, across the two floats, and across
 * decimals and numerics of any scale. */
#ifndef DM_PLACEMENT_H
#define DM_PLACEMENT_H

#include "vector/vector.h"

#define DM_PLACEMENT_VERSION 1

void dm_placement_hash(const DmVector *keys, uint32_t key_count, uint32_t count, uint64_t *hashes);

/* Jump consistent hash: a segment added at the end takes an equal share from each of the rest. */
uint32_t dm_placement_segment(uint64_t hash, uint32_t segment_count);

#endif
