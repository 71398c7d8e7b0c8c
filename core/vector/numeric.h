/* numeric.h: PostgreSQL's numeric, digit for digit, as scaled integers of any size.
 *
 * Ownership: a large value points into the arena that it was made in; see dm_value_keep.
 *            A zeroed DmNumeric is 0 with scale 0.
 * Failure:   raises PostgreSQL's own errors. */
#ifndef DM_NUMERIC_H
#define DM_NUMERIC_H

#include "base/bytes.h"
#include "vector/type.h"

typedef enum { DM_FINITE, DM_NAN, DM_PLUS_INFINITY, DM_MINUS_INFINITY } DmNumericClass;

/* PostgreSQL's own layout: digit i, in base 10,000, counts 10,000^(weight - i). */
typedef struct {
    DmNumericClass class;
    bool negative;
    int32_t weight;
    int32_t scale;
    uint32_t count;
    const int16_t *digits;
} DmDigits;

DmNumeric dm_numeric_from_digits(const DmDigits *digits, DmArena *arena);
DmDigits dm_numeric_to_digits(DmNumeric value, DmArena *arena);

DmNumeric dm_numeric_from_scaled(DmInt128 unscaled, uint32_t scale, DmArena *arena);
DmNumeric dm_numeric_from_decimal(int64_t decimal, uint32_t scale); /* knows DM_DECIMAL_NAN */

/* Whether `value` is finite and a decimal at its own scale. */
bool dm_numeric_to_decimal(DmNumeric value, int64_t *decimal, uint32_t *scale);

/* The greatest decimal of `scale` that is not above `value`, and whether it equals `value`.
 * NaN gives DM_DECIMAL_NAN; other values past the range give INT64_MAX - 1 or INT64_MIN. */
int64_t dm_numeric_floor_decimal(DmNumeric value, uint32_t scale, bool *exact);

DmNumeric dm_numeric_add(DmNumeric a, DmNumeric b, DmArena *arena);
DmNumeric dm_numeric_subtract(DmNumeric a, DmNumeric b, DmArena *arena);
DmNumeric dm_numeric_multiply(DmNumeric a, DmNumeric b, DmArena *arena);
DmNumeric dm_numeric_divide(DmNumeric a, DmNumeric b, DmArena *arena);
DmNumeric dm_numeric_modulo(DmNumeric a, DmNumeric b, DmArena *arena);
DmNumeric dm_numeric_negate(DmNumeric value, DmArena *arena);
DmNumeric dm_numeric_abs(DmNumeric value, DmArena *arena);
DmNumeric dm_numeric_round(DmNumeric value, int32_t scale, DmArena *arena);
int dm_numeric_compare(DmNumeric a, DmNumeric b);

/* The cast to the integer type `type_name`, whose values run from -greatest - 1 to `greatest`. */
int64_t dm_numeric_to_integer(DmNumeric value, int64_t greatest, const char *type_name,
                              DmArena *arena);

DmNumeric dm_numeric_special(DmNumericClass class); /* NaN or an infinity */

/* One word for each value, which equal values share whatever their scales: the residue that
 * placement.h defines. */
void dm_numeric_residues(const DmNumeric *values, uint32_t count, uint64_t *residues);
void dm_decimal_residues(const int64_t *values, uint32_t scale, uint32_t count, uint64_t *residues);

/* Whether `value` points to memory of its own. */
bool dm_numeric_is_large(DmNumeric value);

/* The same value, pointing to nothing outside `arena`. */
DmNumeric dm_numeric_copy(DmNumeric value, DmArena *arena);

/* The stored form, in stripes and on the wire. It takes a multiple of 8 bytes, and for a value
 * that is not large it is the DmNumeric itself. Reading checks it, and copies. */
void dm_numeric_write(DmBuffer *buffer, DmNumeric value);
DmNumeric dm_numeric_read(DmReader *reader, DmArena *arena);

#endif
