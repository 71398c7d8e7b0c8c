/* machine_numbers.h: integers and floats of either width, and PostgreSQL's errors for them.
 * With a constant `kind`, the accessors compile to one load or store. */
#ifndef DM_MACHINE_NUMBERS_H
#define DM_MACHINE_NUMBERS_H

#include "base/error.h"
#include "vector/type.h"

DM_INLINE int64_t dm_load_integer(DmKind kind, const void *values, uint32_t row)
{
    return kind == DM_INT32 ? ((const int32_t *) values)[row] : ((const int64_t *) values)[row];
}

DM_INLINE void dm_store_integer(DmKind kind, void *values, uint32_t row, int64_t value)
{
    if (kind == DM_INT32)
        ((int32_t *) values)[row] = (int32_t) value;
    else
        ((int64_t *) values)[row] = value;
}

DM_INLINE double dm_load_float(DmKind kind, const void *values, uint32_t row)
{
    return kind == DM_FLOAT32 ? ((const float *) values)[row] : ((const double *) values)[row];
}

/* Returns the value as it was stored. */
DM_INLINE double dm_store_float(DmKind kind, void *values, uint32_t row, double value)
{
    if (kind == DM_FLOAT32)
        return ((float *) values)[row] = (float) value;
    return ((double *) values)[row] = value;
}

static inline const char *dm_integer_name(DmKind kind)
{
    return kind == DM_INT32 ? "integer" : "bigint";
}

/* `result` came from finite operands if `was_finite`, and is not exactly 0 if `was_nonzero`. */
static inline void dm_check_float(double result, bool was_finite, bool was_nonzero)
{
    if (__builtin_isinf(result) && was_finite)
        dm_raise(DM_OUT_OF_RANGE, "value out of range: overflow");
    if (result == 0 && was_nonzero)
        dm_raise(DM_OUT_OF_RANGE, "value out of range: underflow");
}

#endif
