/* float_bits.h: floats as integers that compare and hash as PostgreSQL's floats do. */
#ifndef DM_FLOAT_BITS_H
#define DM_FLOAT_BITS_H

#include <math.h>

#include "base/base.h"

/* One pattern for both zeros, and one for every NaN. */
static inline uint64_t dm_canonical_float_bits(double value)
{
    double without_minus_zero = value + 0.0;
    uint64_t bits;
    memcpy(&bits, &without_minus_zero, sizeof bits);
    return isnan(value) ? UINT64_C(0x7ff8000000000000) : bits;
}

/* An integer that sorts as the float does. */
static inline int64_t dm_float_rank(double value)
{
    int64_t bits = (int64_t) dm_canonical_float_bits(value);
    return bits ^ ((bits >> 63) & INT64_MAX);
}

#endif
