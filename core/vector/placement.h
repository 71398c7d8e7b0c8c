/* placement.h: which segment a row belongs to. A stored format: it can never change.
 *
 * Equal values hash alike across DM_INT32 and DM_INT64, across the two floats, and across
 * decimals and numerics of any scale.
 *
 * Each key becomes a 64-bit word:
 *   NULL              0x6e756c6c6e756c6c
 *   boolean, integer  its value, sign-extended
 *   float             its bits as a double, with -0 as 0 and any NaN as 0x7ff8000000000000
 *   decimal, numeric  its residue: the fraction unscaled / 10^scale modulo the prime P = 2^61 - 1,
 *                     from 0 to P - 1; NaN is P, Infinity P + 1 and -Infinity P + 2
 *   string            XXH3_64bits of its bytes, without a seed
 * The hash starts at 0. For each key in turn, modulo 2^64 (this is SplitMix64's step):
 *   x = hash + word + 0x9e3779b97f4a7c15
 *   x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9
 *   x = (x ^ x >> 27) * 0x94d049bb133111eb
 *   hash = x ^ x >> 31 */
#ifndef DM_PLACEMENT_H
#define DM_PLACEMENT_H

#include "vector/vector.h"

void dm_placement_hash(const DmVector *keys, uint32_t key_count, uint32_t count, uint64_t *hashes);

/* Jump consistent hash, exactly as Lamping and Veach give it: a segment added at the end takes an
 * equal share from each of the rest. */
uint32_t dm_placement_segment(uint64_t hash, uint32_t segment_count);

#endif
