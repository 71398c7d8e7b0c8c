/* numeric_forms.c: numerics to and from digits, decimals, residues and stored bytes. */
#include "vector/numeric_layout.h"

#define PRIME ((UINT64_C(1) << 61) - 1)
#define INVERSE_OF_TEN UINT64_C(2075258708292324556) /* times 10 is 1, modulo PRIME */
#define MOST_LIMBS ((DM_NUMERIC_MAX_INTEGER_DIGITS + DM_NUMERIC_MAX_SCALE) / 19 + 1)
#define SMALL_DIGITS 8 /* in base 10,000, this many are always small */

DmNumeric dm_numeric_from_digits(const DmDigits *digits, DmArena *arena)
{
    if (digits->class != DM_FINITE)
        return dm_numeric_special(digits->class);
    int32_t count = (int32_t) digits->count;
    int32_t exponent = 4 * (digits->weight + 1 - count) + digits->scale;
    if (exponent <= -4 || 4 * count + DM_MAX(exponent, 0) > 4 * SMALL_DIGITS + 3)
        return dm_large_from_digits(digits, arena);
    DmInt128 unscaled = 0;
    for (int32_t i = 0; i < count; i++)
        unscaled = unscaled * 10000 + digits->digits[i];
    if (exponent >= 0)
        unscaled *= dm_powers_of_ten[exponent];
    else
        unscaled /= dm_powers_of_ten[-exponent];
    return dm_numeric_from_scaled(digits->negative ? -unscaled : unscaled, (uint32_t) digits->scale,
                                  arena);
}

DmDigits dm_numeric_to_digits(DmNumeric value, DmArena *arena)
{
    if (dm_numeric_is_special(value))
        return (DmDigits){.class = DM_NAN + (dm_numeric_tag(value) - DM_TAG_NAN)};
    if (dm_numeric_is_large(value) ||
        dm_magnitude(dm_small_unscaled(value)) > INT64_MAX * (DmUint128) INT32_MAX)
        return dm_large_to_digits(value, arena);
    int32_t scale = (int32_t) dm_numeric_tag(value);
    int32_t fraction_digits = (scale + 3) / 4;
    DmInt128 unscaled = dm_small_unscaled(value) * dm_powers_of_ten[4 * fraction_digits - scale];
    int16_t *end = DM_ARRAY(arena, int16_t, SMALL_DIGITS) + SMALL_DIGITS;
    int16_t *first = end;
    DmUint128 high = dm_magnitude(unscaled);
    for (; high > UINT64_MAX; high /= 10000)
        *--first = (int16_t) (high % 10000);
    for (uint64_t low = (uint64_t) high; low > 0; low /= 10000)
        *--first = (int16_t) (low % 10000);
    int32_t weight = first == end ? 0 : (int32_t) (end - first) - 1 - fraction_digits;
    while (end > first && end[-1] == 0)
        end--;
    return (DmDigits){DM_FINITE, unscaled < 0, weight, scale, (uint32_t) (end - first), first};
}

DmNumeric dm_numeric_from_decimal(int64_t decimal, uint32_t scale)
{
    return dm_widen_decimal(decimal, scale);
}

bool dm_numeric_to_decimal(DmNumeric value, int64_t *decimal, uint32_t *scale)
{
    if (dm_numeric_tag(value) > DM_DECIMAL_MAX_SCALE || !dm_is_decimal(dm_small_unscaled(value)))
        return false;
    *decimal = (int64_t) value.words[0];
    *scale = dm_numeric_tag(value);
    return true;
}

bool dm_numeric_is_large(DmNumeric value)
{
    return dm_numeric_tag(value) == DM_TAG_LARGE;
}

static size_t large_bytes(const DmLargeNumeric *large)
{
    return sizeof *large + dm_large_limb_count(large) * sizeof(uint64_t);
}

DmNumeric dm_numeric_copy(DmNumeric value, DmArena *arena)
{
    if (dm_numeric_is_large(value))
        value.words[0] = (uintptr_t) dm_copy(arena, dm_large(value), large_bytes(dm_large(value)));
    return value;
}

/* 2^61 is 1 modulo PRIME, so the high bits fold onto the low ones. */
static uint64_t reduce(DmUint128 value)
{
    uint64_t folded =
        ((uint64_t) value & PRIME) + ((uint64_t) (value >> 61) & PRIME) + (uint64_t) (value >> 122);
    folded = (folded & PRIME) + (folded >> 61);
    return folded >= PRIME ? folded - PRIME : folded;
}

/* The residue of 10^-scale. */
static uint64_t unit_residue(uint32_t scale)
{
    uint64_t residue = 1;
    for (uint64_t square = INVERSE_OF_TEN; scale > 0; scale >>= 1) {
        if (scale & 1)
            residue = reduce((DmUint128) residue * square);
        square = reduce((DmUint128) square * square);
    }
    return residue;
}

static uint64_t scaled_residue(uint64_t magnitude, bool negative, uint64_t unit)
{
    return reduce((DmUint128) magnitude * (negative ? PRIME - unit : unit));
}

static uint64_t finite_residue(DmNumeric value, uint64_t unit)
{
    if (dm_numeric_is_small(value)) {
        DmInt128 unscaled = dm_small_unscaled(value);
        return scaled_residue(reduce(dm_magnitude(unscaled)), unscaled < 0, unit);
    }
    const DmLargeNumeric *large = dm_large(value);
    uint64_t magnitude = 0;
    for (uint32_t i = dm_large_limb_count(large); i-- > 0;)
        magnitude = reduce((DmUint128) magnitude << 64 | large->limbs[i]);
    return scaled_residue(magnitude, large->size < 0, unit);
}

void dm_numeric_residues(const DmNumeric *values, uint32_t count, uint64_t *residues)
{
    uint32_t scale = 0;
    uint64_t unit = 1;
    for (uint32_t row = 0; row < count; row++) {
        if (dm_numeric_is_special(values[row])) {
            residues[row] = PRIME + (dm_numeric_tag(values[row]) - DM_TAG_NAN);
            continue;
        }
        if (dm_numeric_scale(values[row]) != scale) {
            scale = dm_numeric_scale(values[row]);
            unit = unit_residue(scale);
        }
        residues[row] = finite_residue(values[row], unit);
    }
}

void dm_decimal_residues(const int64_t *values, uint32_t scale, uint32_t count, uint64_t *residues)
{
    uint64_t unit = unit_residue(scale);
    for (uint32_t row = 0; row < count; row++) {
        int64_t value = values[row];
        uint64_t residue = scaled_residue((uint64_t) dm_magnitude(value), value < 0, unit);
        residues[row] = value == DM_DECIMAL_NAN ? PRIME : residue;
    }
}

/* A large value is stored with its size and scale in place of the pointer, and then its limbs. */
void dm_numeric_write(DmBuffer *buffer, DmNumeric value)
{
    if (!dm_numeric_is_large(value)) {
        dm_put_bytes(buffer, &value, sizeof value);
        return;
    }
    const DmLargeNumeric *large = dm_large(value);
    dm_put_bytes(buffer, large, sizeof *large);
    dm_put_u64(buffer, DM_TAG_LARGE);
    dm_put_bytes(buffer, large->limbs, large_bytes(large) - sizeof *large);
}

static DmNumeric read_large(DmReader *reader, uint64_t size_and_scale, DmArena *arena)
{
    DmLargeNumeric head = {(int32_t) size_and_scale, (uint32_t) (size_and_scale >> 32)};
    uint32_t count = dm_large_limb_count(&head);
    if (count > MOST_LIMBS || head.scale > DM_NUMERIC_MAX_SCALE)
        dm_reader_refuse(reader, "a numeric is too large");
    DmLargeNumeric *large = dm_alloc(arena, large_bytes(&head));
    *large = head;
    memcpy(large->limbs, dm_get_bytes(reader, count * sizeof(uint64_t)), count * sizeof(uint64_t));
    if (count > 0 && large->limbs[count - 1] == 0)
        dm_reader_refuse(reader, "a numeric is malformed");
    return dm_large_finish(large);
}

DmNumeric dm_numeric_read(DmReader *reader, DmArena *arena)
{
    DmNumeric value;
    memcpy(&value, dm_get_bytes(reader, sizeof value), sizeof value);
    if (value.words[1] == DM_TAG_LARGE)
        return read_large(reader, value.words[0], arena);
    DmInt128 unscaled = dm_small_unscaled(value);
    if (dm_numeric_is_small(value) ? !dm_small_fits(unscaled, 0) : unscaled != 0)
        dm_reader_refuse(reader, "a numeric is malformed");
    return value;
}
