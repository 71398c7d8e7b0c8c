#include "exec/key_poll.h"

/* A hash wins once it has this many samples, and a tenth of what one segment should get. */
#define SAMPLE_STRIDE 8
#define LEAST_VOTES 32
#define SHARES_PER_SEGMENT 10
#define MOST_SHARES 100

void dm_key_poll_favour(DmKeyPoll *poll, uint64_t hash)
{
    poll->ballots[hash % DM_BALLOT_COUNT] = (DmBallot){hash, UINT32_MAX};
}

uint32_t dm_key_poll_vote(DmKeyPoll *poll, const uint64_t *hashes, const uint8_t *abstains,
                          uint32_t count, uint32_t segment_count, DmRow *winners)
{
    uint32_t shares = DM_MIN(SHARES_PER_SEGMENT * segment_count, MOST_SHARES);
    uint64_t enough = DM_MAX(LEAST_VOTES, poll->sample_count / shares);
    uint32_t winner_count = 0;
    for (uint32_t row = poll->batch_count++ % SAMPLE_STRIDE; row < count; row += SAMPLE_STRIDE) {
        DmBallot *ballot = &poll->ballots[hashes[row] % DM_BALLOT_COUNT];
        poll->sample_count++;
        if (abstains[row])
            continue;
        if (ballot->hash != hashes[row] && ballot->votes > 0) {
            ballot->votes--;
            continue;
        }
        ballot->hash = hashes[row];
        if (++ballot->votes >= enough) {
            ballot->votes = 0;
            winners[winner_count++] = (DmRow) row;
        }
    }
    return winner_count;
}
