/* key_poll.h: samples a stream of hashes for those that have too large a share of it.
 *
 * Threads: a poll belongs to one. A zeroed poll is ready. */
#ifndef DM_KEY_POLL_H
#define DM_KEY_POLL_H

#include "vector/vector.h"

#define DM_BALLOT_COUNT 256

/* The hash that has had the majority among those that share its low bits. */
typedef struct {
    uint64_t hash;
    uint64_t votes;
} DmBallot;

typedef struct {
    DmBallot ballots[DM_BALLOT_COUNT];
    uint64_t sample_count;
    uint32_t batch_count;
} DmKeyPoll;

/* Makes the hash win with its first vote. */
void dm_key_poll_favour(DmKeyPoll *poll, uint64_t hash);

/* Lists a row for each hash that has just won, and returns how many. A hash that goes on voting may
 * win again. Rows with a flag in `abstains` only count towards the whole. */
uint32_t dm_key_poll_vote(DmKeyPoll *poll, const uint64_t *hashes, const uint8_t *abstains,
                          uint32_t count, uint32_t segment_count, DmRow *winners);

#endif
