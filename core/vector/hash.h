/* hash.h: hashes for the tables that live and die within a query. Free to change. */
#ifndef DM_HASH_H
#define DM_HASH_H

#include "vector/vector.h"

/* Hashes rows of `key_count` vectors, which must have exactly their planned types. Equal values
 * hash alike, as do NULLs. Both the high and the low bits are well mixed. No keys give zeros.
 *
 * Which keys collide depends on the seed, so a table that has a random one cannot be made slow by
 * the choice of its keys. */
void dm_hash_rows_seeded(uint64_t seed, const DmVector *keys, uint32_t key_count, uint32_t count,
                         uint64_t *hashes);

/* With a fixed seed, for hashes that nodes must agree on. */
void dm_hash_rows(const DmVector *keys, uint32_t key_count, uint32_t count, uint64_t *hashes);

#endif
