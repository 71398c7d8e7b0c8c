/* numeric_large.c: numerics of any size, through GMP.
 *
 * GMP's integers are malloc'd and dm_raise unwinds nothing. So each function first reserves room
 * for its result in the arena, then computes, and raises only once its integers are cleared. */
#include <gmp.h>

#include "base/error.h"
#include "vector/numeric_layout.h"

_Static_assert(sizeof(mp_limb_t) == sizeof(uint64_t), "limbs are stored as 64-bit words");

#define DIGITS_PER_LIMB 19 /* at least */

static size_t limb_count(DmNumeric value)
{
    return dm_numeric_is_small(value) ? 2 : dm_large_limb_count(dm_large(value));
}

/* Room for `limbs` limbs times 10^digits, and a carry. */
static DmLargeNumeric *reserve(size_t limbs, size_t digits, DmArena *arena)
{
    size_t most_limbs = limbs + digits / DIGITS_PER_LIMB + 2;
    return dm_alloc(arena, sizeof(DmLargeNumeric) + most_limbs * sizeof(uint64_t));
}

static void init_int128(mpz_t integer, DmInt128 value)
{
    DmUint128 magnitude = dm_magnitude(value);
    mp_limb_t limbs[2] = {(uint64_t) magnitude, (uint64_t) (magnitude >> 64)};
    mpz_t view;
    mpz_init_set(integer, mpz_roinit_n(view, limbs, value < 0 ? -2 : 2));
}

static void init_power_of_ten(mpz_t power, uint32_t digits)
{
    mpz_init(power);
    mpz_ui_pow_ui(power, 10, digits);
}

/* Sets `integer` to integer * 10^digits, or to that quotient if `digits` is negative. */
static void shift(mpz_t integer, int32_t digits,
                  void (*divide)(mpz_ptr quotient, mpz_srcptr dividend, mpz_srcptr divisor))
{
    if (digits == 0 || mpz_sgn(integer) == 0)
        return;
    mpz_t power;
    init_power_of_ten(power, (uint32_t) (digits < 0 ? -digits : digits));
    (digits < 0 ? divide : mpz_mul)(integer, integer, power);
    mpz_clear(power);
}

/* Halves go away from zero. The quotient may be the dividend. */
static void divide_rounding(mpz_ptr quotient, mpz_srcptr dividend, mpz_srcptr divisor)
{
    bool negative = mpz_sgn(dividend) != mpz_sgn(divisor);
    mpz_t remainder;
    mpz_init(remainder);
    mpz_tdiv_qr(quotient, remainder, dividend, divisor);
    mpz_mul_2exp(remainder, remainder, 1);
    if (mpz_cmpabs(remainder, divisor) >= 0)
        (negative ? mpz_sub_ui : mpz_add_ui)(quotient, quotient, 1);
    mpz_clear(remainder);
}

static void init_unscaled(mpz_t integer, DmNumeric value)
{
    mpz_t view;
    if (dm_numeric_is_small(value))
        init_int128(integer, dm_small_unscaled(value));
    else
        mpz_init_set(integer, mpz_roinit_n(view, dm_large(value)->limbs, dm_large(value)->size));
}

/* value * 10^scale, rounded. */
static void init_at_scale(mpz_t integer, DmNumeric value, int32_t scale)
{
    init_unscaled(integer, value);
    shift(integer, scale - (int32_t) dm_numeric_scale(value), divide_rounding);
}

static bool overflows(const DmLargeNumeric *large)
{
    mpz_t view;
    mpz_roinit_n(view, large->limbs, large->size);
    uint32_t most_digits = DM_NUMERIC_MAX_INTEGER_DIGITS + large->scale;
    if (mpz_sizeinbase(view, 10) <= most_digits) /* which may count one too many */
        return false;
    mpz_t limit;
    init_power_of_ten(limit, most_digits);
    bool past = mpz_cmpabs(view, limit) >= 0;
    mpz_clear(limit);
    return past;
}

DmNumeric dm_large_finish(const DmLargeNumeric *large)
{
    uint32_t count = dm_large_limb_count(large);
    if (count <= 2 && large->scale <= DM_SMALL_MAX_SCALE) {
        DmUint128 magnitude = count > 0 ? large->limbs[0] : 0;
        magnitude |= count > 1 ? (DmUint128) large->limbs[1] << 64 : 0;
        if (magnitude >> DM_SMALL_BITS == 0)
            return dm_small((DmInt128) (large->size < 0 ? -magnitude : magnitude), large->scale);
    }
    if (large->scale > DM_NUMERIC_MAX_SCALE || overflows(large))
        dm_raise(DM_OUT_OF_RANGE, "value overflows numeric format");
    return (DmNumeric){{(uintptr_t) large, DM_TAG_LARGE}};
}

/* Moves `integer` into `room` and clears it. */
static DmNumeric settle(DmLargeNumeric *room, mpz_t integer, uint32_t scale)
{
    size_t count = mpz_size(integer);
    room->size = mpz_sgn(integer) * (int32_t) count;
    room->scale = scale;
    memcpy(room->limbs, mpz_limbs_read(integer), count * sizeof(uint64_t));
    mpz_clear(integer);
    return dm_large_finish(room);
}

DmNumeric dm_large_from_scaled(DmInt128 unscaled, uint32_t scale, DmArena *arena)
{
    DmLargeNumeric *room = reserve(2, 0, arena);
    mpz_t integer;
    init_int128(integer, unscaled);
    return settle(room, integer, scale);
}

/* Digits go through text, which GMP converts in less than quadratic time. */
DmNumeric dm_large_from_digits(const DmDigits *digits, DmArena *arena)
{
    static const int place_values[] = {1000, 100, 10, 1};
    int32_t exponent = 4 * (digits->weight + 1 - (int32_t) digits->count) + digits->scale;
    size_t length = (size_t) 4 * digits->count;
    DmLargeNumeric *room = reserve(0, length + DM_MAX(exponent, 0), arena);
    char *text = dm_alloc_zero(arena, length + 1);
    for (size_t i = 0; i < length; i++)
        text[i] = (char) ('0' + digits->digits[i / 4] / place_values[i % 4] % 10);
    mpz_t integer;
    (void) mpz_init_set_str(integer, length > 0 ? text : "0", 10);
    shift(integer, exponent, mpz_tdiv_q);
    if (digits->negative)
        mpz_neg(integer, integer);
    return settle(room, integer, (uint32_t) digits->scale);
}

DmDigits dm_large_to_digits(DmNumeric value, DmArena *arena)
{
    int32_t scale = (int32_t) dm_numeric_scale(value);
    int32_t fraction_digits = (scale + 3) / 4;
    char *text = dm_alloc(arena, (limb_count(value) + 1) * (DIGITS_PER_LIMB + 1));
    mpz_t integer;
    init_at_scale(integer, value, 4 * fraction_digits);
    int sign = mpz_sgn(integer);
    mpz_get_str(text, 10, integer);
    mpz_clear(integer);

    text += sign < 0;
    size_t length = sign == 0 ? 0 : strlen(text);
    uint32_t count = (uint32_t) (length + 3) / 4;
    int16_t *digits = DM_NEW_ARRAY(arena, int16_t, count);
    for (size_t i = 0; i < length; i++) {
        int16_t *digit = &digits[count - 1 - (length - 1 - i) / 4];
        *digit = (int16_t) (*digit * 10 + (text[i] - '0'));
    }
    int32_t weight = sign == 0 ? 0 : (int32_t) count - 1 - fraction_digits;
    while (count > 0 && digits[count - 1] == 0)
        count--;
    return (DmDigits){DM_FINITE, sign < 0, weight, scale, count, digits};
}

static DmNumeric at_common_scale(DmNumeric a, DmNumeric b, DmArena *arena,
                                 void (*operate)(mpz_ptr, mpz_srcptr, mpz_srcptr))
{
    uint32_t scale = DM_MAX(dm_numeric_scale(a), dm_numeric_scale(b));
    uint32_t gap = scale - DM_MIN(dm_numeric_scale(a), dm_numeric_scale(b));
    DmLargeNumeric *room = reserve(DM_MAX(limb_count(a), limb_count(b)), gap, arena);
    mpz_t x;
    mpz_t y;
    init_at_scale(x, a, (int32_t) scale);
    init_at_scale(y, b, (int32_t) scale);
    operate(x, x, y);
    mpz_clear(y);
    return settle(room, x, scale);
}

DmNumeric dm_large_add(DmNumeric a, DmNumeric b, DmArena *arena)
{
    return at_common_scale(a, b, arena, mpz_add);
}

DmNumeric dm_large_modulo(DmNumeric a, DmNumeric b, DmArena *arena)
{
    return at_common_scale(a, b, arena, mpz_tdiv_r);
}

DmNumeric dm_large_multiply(DmNumeric a, DmNumeric b, DmArena *arena)
{
    DmLargeNumeric *room = reserve(limb_count(a) + limb_count(b), 0, arena);
    int32_t exact_scale = (int32_t) (dm_numeric_scale(a) + dm_numeric_scale(b));
    int32_t scale = DM_MIN(exact_scale, DM_NUMERIC_MAX_SCALE);
    mpz_t x;
    mpz_t y;
    init_unscaled(x, a);
    init_unscaled(y, b);
    mpz_mul(x, x, y);
    mpz_clear(y);
    shift(x, scale - exact_scale, divide_rounding);
    return settle(room, x, (uint32_t) scale);
}

DmNumeric dm_large_divide(DmNumeric a, DmNumeric b, uint32_t scale, DmArena *arena)
{
    int32_t exponent = (int32_t) (scale + dm_numeric_scale(b)) - (int32_t) dm_numeric_scale(a);
    DmLargeNumeric *room = reserve(limb_count(a), DM_MAX(exponent, 0), arena);
    mpz_t x;
    mpz_t y;
    init_unscaled(x, a);
    init_unscaled(y, b);
    shift(exponent > 0 ? x : y, exponent > 0 ? exponent : -exponent, mpz_tdiv_q);
    divide_rounding(x, x, y);
    mpz_clear(y);
    return settle(room, x, scale);
}

DmNumeric dm_large_round(DmNumeric value, int32_t scale, DmArena *arena)
{
    int32_t added_digits = DM_MAX(scale - (int32_t) dm_numeric_scale(value), 0);
    DmLargeNumeric *room = reserve(limb_count(value), (size_t) added_digits, arena);
    mpz_t integer;
    init_at_scale(integer, value, scale);
    if (scale < 0)
        shift(integer, -scale, mpz_tdiv_q);
    return settle(room, integer, (uint32_t) DM_MAX(scale, 0));
}

DmNumeric dm_large_negate(DmNumeric value, DmArena *arena)
{
    DmLargeNumeric *room = reserve(limb_count(value), 0, arena);
    mpz_t integer;
    init_unscaled(integer, value);
    mpz_neg(integer, integer);
    return settle(room, integer, dm_numeric_scale(value));
}

int dm_large_compare(DmNumeric a, DmNumeric b)
{
    int32_t scale = (int32_t) DM_MAX(dm_numeric_scale(a), dm_numeric_scale(b));
    mpz_t x;
    mpz_t y;
    init_at_scale(x, a, scale);
    init_at_scale(y, b, scale);
    int order = mpz_cmp(x, y);
    mpz_clears(x, y, NULL);
    return (order > 0) - (order < 0);
}

int64_t dm_large_floor_decimal(DmNumeric value, uint32_t scale, bool *exact)
{
    mpz_t integer;
    init_unscaled(integer, value);
    shift(integer, (int32_t) scale - (int32_t) dm_numeric_scale(value), mpz_fdiv_q);
    bool fits = mpz_fits_slong_p(integer) && dm_is_decimal(mpz_get_si(integer));
    int64_t past_the_range = mpz_sgn(integer) > 0 ? INT64_MAX - 1 : INT64_MIN;
    int64_t decimal = fits ? mpz_get_si(integer) : past_the_range;
    mpz_clear(integer);
    *exact = fits && dm_large_compare(value, dm_small(decimal, scale)) == 0;
    return decimal;
}

int32_t dm_large_first_digit(DmNumeric value, int32_t *weight)
{
    int32_t fraction_digits = (int32_t) (dm_numeric_scale(value) + 3) / 4;
    mpz_t integer;
    init_at_scale(integer, value, 4 * fraction_digits);
    mpz_abs(integer, integer);
    /* GMP may count one decimal digit too many. */
    int32_t dropped = DM_MAX((int32_t) mpz_sizeinbase(integer, 10) - 2, 0) / 4;
    shift(integer, -4 * dropped, mpz_tdiv_q);
    int32_t digit = (int32_t) mpz_get_ui(integer);
    mpz_clear(integer);
    *weight = dropped + (digit >= 10000) - fraction_digits;
    return digit >= 10000 ? digit / 10000 : digit;
}
