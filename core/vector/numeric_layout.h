/* numeric_layout.h: the inside of a DmNumeric, for this folder alone.
 *
 * The low byte of words[1] is a tag. In a small value it is the scale, and the other 120 bits are
 * the unscaled integer, whose low half is words[0]. A large value points to a DmLargeNumeric from
 * words[0]. Whatever can be small is small. */
#ifndef DM_NUMERIC_LAYOUT_H
#define DM_NUMERIC_LAYOUT_H

#include "vector/numeric.h"

#define DM_NUMERIC_MAX_SCALE 16383
#define DM_NUMERIC_MAX_INTEGER_DIGITS 131072
#define DM_SMALL_BITS 119 /* a small magnitude is below 2 to this power */
#define DM_MAX_POWER_OF_TEN 38

/* The tags are stored. */
enum {
    DM_SMALL_MAX_SCALE = 251,
    DM_TAG_NAN = 252,
    DM_TAG_PLUS_INFINITY = 253,
    DM_TAG_MINUS_INFINITY = 254,
    DM_TAG_LARGE = 255
};

typedef struct {
    int32_t size; /* the number of limbs, negated for a negative value; the last is not 0 */
    uint32_t scale;
    uint64_t limbs[];
} DmLargeNumeric;

extern const DmInt128 dm_powers_of_ten[DM_MAX_POWER_OF_TEN + 1];

static inline uint32_t dm_numeric_tag(DmNumeric value)
{
    return (uint8_t) value.words[1];
}

static inline bool dm_numeric_is_small(DmNumeric value)
{
    return dm_numeric_tag(value) <= DM_SMALL_MAX_SCALE;
}

static inline bool dm_numeric_is_special(DmNumeric value)
{
    return !dm_numeric_is_small(value) && dm_numeric_tag(value) != DM_TAG_LARGE;
}

static inline DmUint128 dm_magnitude(DmInt128 value)
{
    return value < 0 ? -(DmUint128) value : (DmUint128) value;
}

static inline bool dm_small_fits(DmInt128 unscaled, uint32_t scale)
{
    return dm_magnitude(unscaled) >> DM_SMALL_BITS == 0 && scale <= DM_SMALL_MAX_SCALE;
}

static inline DmNumeric dm_small(DmInt128 unscaled, uint32_t scale)
{
    return (DmNumeric){{(uint64_t) unscaled, (uint64_t) (unscaled >> 64) << 8 | scale}};
}

static inline DmInt128 dm_small_unscaled(DmNumeric value)
{
    return (DmInt128) ((DmUint128) ((int64_t) value.words[1] >> 8) << 64 | value.words[0]);
}

static inline DmNumeric dm_widen_decimal(int64_t decimal, uint32_t scale)
{
    return decimal == DM_DECIMAL_NAN ? (DmNumeric){{0, DM_TAG_NAN}} : dm_small(decimal, scale);
}

static inline bool dm_is_decimal(DmInt128 unscaled)
{
    return unscaled > INT64_MIN && unscaled < DM_DECIMAL_NAN;
}

static inline const DmLargeNumeric *dm_large(DmNumeric value)
{
    const DmLargeNumeric *large;
    memcpy((void *) &large, &value.words[0], sizeof value.words[0]);
    return large;
}

static inline uint32_t dm_large_limb_count(const DmLargeNumeric *large)
{
    return large->size < 0 ? -(uint32_t) large->size : (uint32_t) large->size;
}

/* Of a finite value. */
static inline uint32_t dm_numeric_scale(DmNumeric value)
{
    return dm_numeric_is_small(value) ? dm_numeric_tag(value) : dm_large(value)->scale;
}

/* The general forms, in numeric_large.c. They take finite values, small or large, and divisors
 * other than zero. */
DmNumeric dm_large_from_scaled(DmInt128 unscaled, uint32_t scale, DmArena *arena);
DmNumeric dm_large_from_digits(const DmDigits *digits, DmArena *arena);
DmDigits dm_large_to_digits(DmNumeric value, DmArena *arena);
DmNumeric dm_large_add(DmNumeric a, DmNumeric b, DmArena *arena);
DmNumeric dm_large_multiply(DmNumeric a, DmNumeric b, DmArena *arena);
DmNumeric dm_large_divide(DmNumeric a, DmNumeric b, uint32_t scale, DmArena *arena);
DmNumeric dm_large_modulo(DmNumeric a, DmNumeric b, DmArena *arena);
DmNumeric dm_large_round(DmNumeric value, int32_t scale, DmArena *arena);
DmNumeric dm_large_negate(DmNumeric value, DmArena *arena);
int dm_large_compare(DmNumeric a, DmNumeric b);
int64_t dm_large_floor_decimal(DmNumeric value, uint32_t scale, bool *exact);

/* The first digit, in base 10,000, of a value other than zero, and that digit's weight. */
int32_t dm_large_first_digit(DmNumeric value, int32_t *weight);

/* The numeric for `large`, which it may point to, or the error that it is past the limits. */
DmNumeric dm_large_finish(const DmLargeNumeric *large);

#endif
