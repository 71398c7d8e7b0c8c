/* numeric.c: arithmetic on special and small values. Whatever does not fit in 128 bits goes on
 * to numeric_large.c. */
#include "base/error.h"
#include "vector/numeric_layout.h"

/* PostgreSQL's rule for the scale of a quotient. */
#define QUOTIENT_SIGNIFICANT_DIGITS 16
#define QUOTIENT_MAX_SCALE 1000

#define E18 ((DmInt128) 1000000000000000000)
#define SIX_POWERS(first)                                                                          \
    (first), (first) *10, (first) *100, (first) *1000, (first) *10000, (first) *100000

const DmInt128 dm_powers_of_ten[DM_MAX_POWER_OF_TEN + 1] = {
    SIX_POWERS(E18 / E18),
    SIX_POWERS(E18 / 1000000000000),
    SIX_POWERS(E18 / 1000000),
    SIX_POWERS(E18),
    SIX_POWERS(E18 * 1000000),
    SIX_POWERS(E18 * 1000000000000),
    (E18 * E18),
    (E18 * E18 * 10),
    (E18 * E18 * 100),
};

static bool is_nan(DmNumeric value)
{
    return dm_numeric_tag(value) == DM_TAG_NAN;
}

static bool both_small(DmNumeric a, DmNumeric b)
{
    return dm_numeric_is_small(a) && dm_numeric_is_small(b);
}

/* Of anything but NaN. */
DM_INLINE int sign_of(DmNumeric value)
{
    if (dm_numeric_is_special(value))
        return dm_numeric_tag(value) == DM_TAG_PLUS_INFINITY ? 1 : -1;
    DmInt128 integer =
        dm_numeric_is_small(value) ? dm_small_unscaled(value) : dm_large(value)->size;
    return (integer > 0) - (integer < 0);
}

DmNumeric dm_numeric_special(DmNumericClass class)
{
    return (DmNumeric){{0, DM_TAG_NAN + (class - DM_NAN)}};
}

/* Infinity times a sign; for 0 that is NaN. */
static DmNumeric signed_infinity(int sign)
{
    if (sign == 0)
        return dm_numeric_special(DM_NAN);
    return dm_numeric_special(sign > 0 ? DM_PLUS_INFINITY : DM_MINUS_INFINITY);
}

/* These three return whether the result fits. */
DM_INLINE bool multiply(DmInt128 a, DmInt128 b, DmInt128 *product)
{
    if (DM_LIKELY(a == (int64_t) a && b == (int64_t) b)) {
        *product = (DmInt128) (int64_t) a * (int64_t) b;
        return true;
    }
    return !__builtin_mul_overflow(a, b, product);
}

DM_INLINE bool rescale(DmNumeric small, uint32_t scale, DmInt128 *unscaled)
{
    uint32_t digits = scale - dm_numeric_tag(small); /* wraps if the scale would shrink */
    *unscaled = dm_small_unscaled(small);
    return digits == 0 || (digits <= DM_MAX_POWER_OF_TEN &&
                           multiply(*unscaled, dm_powers_of_ten[digits], unscaled));
}

DM_INLINE bool align(DmNumeric a, DmNumeric b, DmInt128 *x, DmInt128 *y, uint32_t *scale)
{
    *scale = DM_MAX(dm_numeric_tag(a), dm_numeric_tag(b));
    return *scale <= DM_SMALL_MAX_SCALE && rescale(a, *scale, x) && rescale(b, *scale, y);
}

/* Spares the library call when both fit in a word. */
DM_INLINE DmUint128 divide(DmUint128 dividend, DmUint128 divisor)
{
    if ((dividend | divisor) >> 64 == 0)
        return (uint64_t) dividend / (uint64_t) divisor;
    return dividend / divisor;
}

static DmInt128 divide_rounding(DmInt128 dividend, DmInt128 divisor)
{
    DmUint128 x = dm_magnitude(dividend);
    DmUint128 y = dm_magnitude(divisor);
    DmUint128 quotient = divide(x + y / 2, y);
    return (DmInt128) ((dividend < 0) != (divisor < 0) ? -quotient : quotient);
}

DmNumeric dm_numeric_from_scaled(DmInt128 unscaled, uint32_t scale, DmArena *arena)
{
    return dm_small_fits(unscaled, scale) ? dm_small(unscaled, scale)
                                          : dm_large_from_scaled(unscaled, scale, arena);
}

DmNumeric dm_numeric_add(DmNumeric a, DmNumeric b, DmArena *arena)
{
    DmInt128 x;
    DmInt128 y;
    uint32_t scale;
    if (DM_LIKELY(align(a, b, &x, &y, &scale) && !__builtin_add_overflow(x, y, &x)))
        return dm_numeric_from_scaled(x, scale, arena);
    if (dm_numeric_is_special(a) && dm_numeric_is_special(b))
        return dm_numeric_tag(a) == dm_numeric_tag(b) ? a : dm_numeric_special(DM_NAN);
    if (dm_numeric_is_special(a))
        return a;
    return dm_numeric_is_special(b) ? b : dm_large_add(a, b, arena);
}

DmNumeric dm_numeric_negate(DmNumeric value, DmArena *arena)
{
    if (dm_numeric_is_small(value))
        return dm_small(-dm_small_unscaled(value), dm_numeric_tag(value));
    if (dm_numeric_is_special(value))
        return is_nan(value) ? value : signed_infinity(-sign_of(value));
    return dm_large_negate(value, arena);
}

DmNumeric dm_numeric_abs(DmNumeric value, DmArena *arena)
{
    return !is_nan(value) && sign_of(value) < 0 ? dm_numeric_negate(value, arena) : value;
}

DmNumeric dm_numeric_subtract(DmNumeric a, DmNumeric b, DmArena *arena)
{
    return dm_numeric_add(a, dm_numeric_negate(b, arena), arena);
}

DmNumeric dm_numeric_multiply(DmNumeric a, DmNumeric b, DmArena *arena)
{
    DmInt128 product;
    if (DM_LIKELY(both_small(a, b) &&
                  multiply(dm_small_unscaled(a), dm_small_unscaled(b), &product)))
        return dm_numeric_from_scaled(product, dm_numeric_tag(a) + dm_numeric_tag(b), arena);
    if (is_nan(a) || is_nan(b))
        return dm_numeric_special(DM_NAN);
    if (dm_numeric_is_special(a) || dm_numeric_is_special(b))
        return signed_infinity(sign_of(a) * sign_of(b));
    return dm_large_multiply(a, b, arena);
}

/* The first digit in base 10,000, and its weight. Both are 0 for zero. */
DM_INLINE int32_t first_digit(DmNumeric value, int32_t *weight)
{
    *weight = 0;
    if (sign_of(value) == 0)
        return 0;
    if (!dm_numeric_is_small(value))
        return dm_large_first_digit(value, weight);
    DmUint128 magnitude = dm_magnitude(dm_small_unscaled(value));
    uint64_t high = (uint64_t) (magnitude >> 64);
    int32_t bits = high ? 128 - __builtin_clzll(high) : 64 - __builtin_clzll((uint64_t) magnitude);
    int32_t exponent = bits * 1233 >> 12; /* log10(2) is about 1233 / 4096 */
    exponent -= magnitude < (DmUint128) dm_powers_of_ten[exponent];
    int32_t scale = (int32_t) dm_numeric_tag(value);
    *weight = (exponent - scale) >> 2;
    int32_t dropped = 4 * *weight + scale;
    return (int32_t) (dropped >= 0 ? divide(magnitude, (DmUint128) dm_powers_of_ten[dropped])
                                   : magnitude * (DmUint128) dm_powers_of_ten[-dropped]);
}

static uint32_t quotient_scale(DmNumeric a, DmNumeric b)
{
    int32_t a_weight;
    int32_t b_weight;
    bool shorter = first_digit(a, &a_weight) <= first_digit(b, &b_weight);
    int32_t scale = QUOTIENT_SIGNIFICANT_DIGITS - 4 * (a_weight - b_weight - shorter);
    int32_t least = (int32_t) DM_MAX(dm_numeric_scale(a), dm_numeric_scale(b));
    return (uint32_t) DM_MIN(DM_MAX(scale, least), QUOTIENT_MAX_SCALE);
}

static void check_divisor(DmNumeric divisor)
{
    if (sign_of(divisor) == 0)
        dm_raise(DM_DIVISION_BY_ZERO, "division by zero");
}

DmNumeric dm_numeric_divide(DmNumeric a, DmNumeric b, DmArena *arena)
{
    if (is_nan(a) || is_nan(b))
        return dm_numeric_special(DM_NAN);
    check_divisor(b);
    if (dm_numeric_is_special(a))
        return signed_infinity(dm_numeric_is_special(b) ? 0 : sign_of(a) * sign_of(b));
    if (dm_numeric_is_special(b))
        return dm_small(0, 0);
    uint32_t scale = quotient_scale(a, b);
    DmInt128 dividend;
    if (!both_small(a, b) || !rescale(a, scale + dm_numeric_tag(b), &dividend))
        return dm_large_divide(a, b, scale, arena);
    return dm_numeric_from_scaled(divide_rounding(dividend, dm_small_unscaled(b)), scale, arena);
}

DmNumeric dm_numeric_modulo(DmNumeric a, DmNumeric b, DmArena *arena)
{
    if (is_nan(a) || is_nan(b))
        return dm_numeric_special(DM_NAN);
    check_divisor(b);
    if (dm_numeric_is_special(a))
        return dm_numeric_special(DM_NAN);
    if (dm_numeric_is_special(b))
        return a;
    DmInt128 x;
    DmInt128 y;
    uint32_t scale;
    if (align(a, b, &x, &y, &scale))
        return dm_numeric_from_scaled(x % y, scale, arena);
    return dm_large_modulo(a, b, arena);
}

DmNumeric dm_numeric_round(DmNumeric value, int32_t scale, DmArena *arena)
{
    if (dm_numeric_is_special(value))
        return value;
    scale = DM_MIN(DM_MAX(scale, -DM_NUMERIC_MAX_INTEGER_DIGITS - 1), DM_NUMERIC_MAX_SCALE);
    if (!dm_numeric_is_small(value) || scale < 0)
        return dm_large_round(value, scale, arena);
    int32_t dropped = (int32_t) dm_numeric_tag(value) - scale;
    DmInt128 unscaled;
    if (dropped > 0 && dropped <= DM_MAX_POWER_OF_TEN)
        unscaled = divide_rounding(dm_small_unscaled(value), dm_powers_of_ten[dropped]);
    else if (!rescale(value, (uint32_t) scale, &unscaled))
        return dm_large_round(value, scale, arena);
    return dm_numeric_from_scaled(unscaled, (uint32_t) scale, arena);
}

/* -Infinity, then finite values, Infinity and NaN. */
static int class_rank(DmNumeric value)
{
    if (!dm_numeric_is_special(value))
        return 0;
    return is_nan(value) ? 2 : sign_of(value);
}

int dm_numeric_compare(DmNumeric a, DmNumeric b)
{
    DmInt128 x;
    DmInt128 y;
    uint32_t scale;
    if (DM_LIKELY(align(a, b, &x, &y, &scale)))
        return (x > y) - (x < y);
    if (dm_numeric_is_special(a) || dm_numeric_is_special(b))
        return (class_rank(a) > class_rank(b)) - (class_rank(a) < class_rank(b));
    return dm_large_compare(a, b);
}

int64_t dm_numeric_to_integer(DmNumeric value, int64_t greatest, const char *type_name,
                              DmArena *arena)
{
    if (dm_numeric_is_special(value))
        dm_raise(DM_NOT_SUPPORTED, "cannot convert %s to %s", is_nan(value) ? "NaN" : "infinity",
                 type_name);
    bool is_huge = dm_numeric_is_large(value) &&
                   dm_large_compare(dm_numeric_abs(value, arena), dm_small(UINT64_MAX, 0)) > 0;
    DmNumeric whole = is_huge ? value : dm_numeric_round(value, 0, arena);
    DmInt128 integer = dm_small_unscaled(whole);
    if (!dm_numeric_is_small(whole) || integer > greatest || integer < -greatest - 1)
        dm_raise(DM_OUT_OF_RANGE, "%s out of range", type_name);
    return (int64_t) integer;
}

int64_t dm_numeric_floor_decimal(DmNumeric value, uint32_t scale, bool *exact)
{
    *exact = is_nan(value);
    if (is_nan(value))
        return DM_DECIMAL_NAN;
    if (dm_numeric_is_special(value))
        return sign_of(value) > 0 ? INT64_MAX - 1 : INT64_MIN;
    if (!dm_numeric_is_small(value))
        return dm_large_floor_decimal(value, scale, exact);
    DmInt128 unscaled = dm_small_unscaled(value);
    DmInt128 remainder = 0;
    int32_t dropped = (int32_t) dm_numeric_tag(value) - (int32_t) scale;
    if (dropped > 0 && dropped <= DM_MAX_POWER_OF_TEN) {
        remainder = unscaled % dm_powers_of_ten[dropped];
        unscaled = unscaled / dm_powers_of_ten[dropped] - (remainder < 0);
    } else if (!rescale(value, scale, &unscaled)) {
        return dm_large_floor_decimal(value, scale, exact);
    }
    if (!dm_is_decimal(unscaled))
        return unscaled > 0 ? INT64_MAX - 1 : INT64_MIN;
    *exact = remainder == 0;
    return (int64_t) unscaled;
}
