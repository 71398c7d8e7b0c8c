#include "stripe/sketch.h"

#include <math.h>

#include "vector/placement.h"

#define INDEX_BITS 10
#define LARGEST_RANK (64 - INDEX_BITS + 1)

_Static_assert(DM_SKETCH_REGISTERS == 1 << INDEX_BITS, "a register per index");

/* Sketches are stored, so they use the hash that never changes. */
void dm_sketch_add(DmSketch *sketch, const DmVector *vector, uint32_t count)
{
    uint64_t hashes[DM_BATCH_ROWS];
    dm_placement_hash(vector, 1, count, hashes);
    for (uint32_t row = 0; row < count; row++) {
        uint8_t *slot = &sketch->registers[hashes[row] >> (64 - INDEX_BITS)];
        int rank = __builtin_ctzll(hashes[row] | UINT64_C(1) << (LARGEST_RANK - 1)) + 1;
        if (DM_UNLIKELY(rank > *slot) && !dm_vector_is_null(vector, row))
            *slot = (uint8_t) rank;
    }
}

void dm_sketch_merge(DmSketch *into, const DmSketch *from)
{
    for (uint32_t i = 0; i < DM_SKETCH_REGISTERS; i++)
        into->registers[i] = DM_MAX(into->registers[i], from->registers[i]);
}

/* What the empty registers add to the harmonic sum, given their share, which is below 1. This is
 * sigma in Ertl's estimator, which needs no switch to another formula for small counts. */
static double empty_weight(double share)
{
    double sum = share;
    for (int doublings = 0; share > 0; doublings++) {
        share *= share;
        sum += ldexp(share, doublings);
    }
    return sum;
}

double dm_sketch_estimate(const DmSketch *sketch)
{
    const double registers = DM_SKETCH_REGISTERS;
    uint32_t empty_count = 0;
    double sum = 0;
    for (uint32_t i = 0; i < DM_SKETCH_REGISTERS; i++) {
        if (sketch->registers[i] == 0)
            empty_count++;
        else
            sum += ldexp(1, -DM_MIN(sketch->registers[i], LARGEST_RANK));
    }
    if (empty_count == DM_SKETCH_REGISTERS)
        return 0;
    sum += registers * empty_weight(empty_count / registers);
    return registers * registers / (2 * M_LN2 * sum);
}
