/* random.h: seeded random numbers. Each row has a stream of its own, so a row depends on nothing
 * but the seed, the scale and its number. */
#ifndef TPCH_RANDOM_H
#define TPCH_RANDOM_H

#include <stdint.h>

typedef struct {
    uint64_t state;
} Random;

/* SplitMix64. */
static inline uint64_t random_next(Random *random)
{
    uint64_t bits = random->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

/* An independent stream for each `index`. */
static inline Random random_branch(Random parent, uint64_t index)
{
    Random mixed = {random_next(&parent) ^ index};
    return (Random){random_next(&mixed)};
}

/* Both bounds are included. */
static inline int64_t random_between(Random *random, int64_t low, int64_t high)
{
    return low + (int64_t) (((unsigned __int128) random_next(random) * (high - low + 1)) >> 64);
}

#define COUNT(array) ((int64_t) (sizeof(array) / sizeof *(array)))
#define PICK(random, array) ((array)[random_between(random, 0, COUNT(array) - 1)])

#endif
