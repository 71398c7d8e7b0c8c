#include "postgres.h"

#include "catalog/numeric_datum.h"
#include "compat/calls.h"
#include "vector/numeric.h"

#define FORM_MASK 0xC000
#define FORM_LONG_NEGATIVE 0x4000
#define FORM_SHORT 0x8000
#define FORM_SPECIAL 0xC000

#define SPECIAL_MASK 0xF000
#define SPECIAL_NAN 0xC000
#define SPECIAL_PLUS_INFINITY 0xD000
#define SPECIAL_MINUS_INFINITY 0xF000

#define LONG_SCALE_MASK 0x3FFF
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_SCALE_MAX 63
#define SHORT_WEIGHT_MASK 0x7F /* two's complement */
#define SHORT_WEIGHT_SIGN 0x40

#define BASE 10000
#define BASE_FIGURES 4
#define DECIMAL_DIGITS 6 /* an int64_t has 19 figures, and the point may split a digit */

static const uint16 powers_of_ten[] = {1, 10, 100, 1000, 10000};

static inline int16 word_at(const void *words, uint32 index)
{
    int16 word;
    memcpy(&word, (const char *) words + index * sizeof word, sizeof word);
    return word;
}

/* Leaves `digits` unset, since in a datum with a short header they are not aligned. */
static inline DmDigits read_header(const struct varlena *datum, const char **digit_bytes)
{
    const char *data = VARDATA_ANY(datum);
    uint32 word_count = VARSIZE_ANY_EXHDR(datum) / sizeof(int16);
    uint16 header = (uint16) word_at(data, 0);
    DmDigits parts = {.class = DM_FINITE};
    uint32 header_words = 1;

    if ((header & FORM_MASK) == FORM_SHORT) {
        parts.negative = (header & SHORT_NEGATIVE) != 0;
        parts.scale = (header >> SHORT_SCALE_SHIFT) & SHORT_SCALE_MAX;
        parts.weight = ((header & SHORT_WEIGHT_MASK) ^ SHORT_WEIGHT_SIGN) - SHORT_WEIGHT_SIGN;
    } else if ((header & FORM_MASK) == FORM_SPECIAL) {
        uint16 special = header & SPECIAL_MASK;
        parts.class = special == SPECIAL_PLUS_INFINITY    ? DM_PLUS_INFINITY
                      : special == SPECIAL_MINUS_INFINITY ? DM_MINUS_INFINITY
                                                          : DM_NAN;
        header_words = word_count;
    } else {
        parts.negative = (header & FORM_MASK) == FORM_LONG_NEGATIVE;
        parts.scale = header & LONG_SCALE_MASK;
        parts.weight = word_at(data, 1);
        header_words = 2;
    }
    parts.count = word_count - header_words;
    *digit_bytes = data + header_words * sizeof(int16);
    return parts;
}

/* Whether the finite value is a decimal of `scale`, which is at least its own. */
static inline bool scale_up(const DmDigits *parts, const char *digits, uint32 scale, int64 *decimal)
{
    int32 whole_digits = parts->weight + 1 + (int32) (scale / BASE_FIGURES);
    uint32 last_figures = scale % BASE_FIGURES;
    if (whole_digits >= DECIMAL_DIGITS)
        return false;

    DmInt128 magnitude = 0;
    for (int32 at = 0; at < whole_digits; at++)
        magnitude = magnitude * BASE + ((uint32) at < parts->count ? word_at(digits, at) : 0);
    magnitude *= powers_of_ten[last_figures];
    if (whole_digits >= 0 && (uint32) whole_digits < parts->count)
        magnitude += word_at(digits, whole_digits) * powers_of_ten[last_figures] / BASE;

    *decimal = (int64) (parts->negative ? -magnitude : magnitude);
    return magnitude < DM_DECIMAL_NAN;
}

int64 damson_decimal_from_datum(const struct varlena *datum, uint32 scale)
{
    const char *digits;
    DmDigits parts = read_header(datum, &digits);
    int64 decimal;
    if (parts.class == DM_NAN)
        return DM_DECIMAL_NAN;
    if (parts.class != DM_FINITE || (uint32) parts.scale > scale ||
        !scale_up(&parts, digits, scale, &decimal))
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("numeric value does not fit its declared precision and scale"));
    return decimal;
}

DmNumeric damson_numeric_from_datum(const struct varlena *datum, DmArena *arena)
{
    const char *digits;
    DmDigits parts = read_header(datum, &digits);
    int64 decimal;
    if (parts.class == DM_FINITE && parts.scale <= DM_DECIMAL_MAX_SCALE &&
        scale_up(&parts, digits, parts.scale, &decimal))
        return dm_numeric_from_decimal(decimal, parts.scale);

    size_t bytes = parts.count * sizeof(int16);
    int16 *aligned = memcpy(palloc(bytes), digits, bytes);
    parts.digits = aligned;
    DmNumeric value = dm_numeric_from_digits(&parts, arena);
    pfree(aligned);
    return value;
}

static Datum assemble(const uint16 *header, uint32 header_words, const int16 *digits, uint32 count)
{
    size_t bytes = VARHDRSZ + (header_words + count) * sizeof(int16);
    struct varlena *datum = palloc(bytes);
    SET_VARSIZE(datum, bytes);
    memcpy(VARDATA(datum), header, header_words * sizeof(int16));
    if (count > 0)
        memcpy(VARDATA(datum) + header_words * sizeof(int16), digits, count * sizeof(int16));
    return PointerGetDatum(datum);
}

static Datum special_datum(DmNumericClass class)
{
    uint16 header = class == DM_PLUS_INFINITY    ? SPECIAL_PLUS_INFINITY
                    : class == DM_MINUS_INFINITY ? SPECIAL_MINUS_INFINITY
                                                 : SPECIAL_NAN;
    return assemble(&header, 1, NULL, 0);
}

/* Picks the form that PostgreSQL would, so that the bytes are the same too. */
static Datum finite_datum(DmDigits parts)
{
    for (; parts.count > 0 && parts.digits[0] == 0; parts.count--) {
        parts.digits++;
        parts.weight--;
    }
    while (parts.count > 0 && parts.digits[parts.count - 1] == 0)
        parts.count--;
    if (parts.count == 0) {
        parts.weight = 0;
        parts.negative = false;
    }
    if (parts.weight < PG_INT16_MIN || parts.weight > PG_INT16_MAX || parts.scale > LONG_SCALE_MASK)
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("value overflows numeric format"));

    if (parts.scale <= SHORT_SCALE_MAX && parts.weight >= -SHORT_WEIGHT_SIGN &&
        parts.weight < SHORT_WEIGHT_SIGN) {
        uint16 header = FORM_SHORT | (parts.negative ? SHORT_NEGATIVE : 0) |
                        parts.scale << SHORT_SCALE_SHIFT | (parts.weight & SHORT_WEIGHT_MASK);
        return assemble(&header, 1, parts.digits, parts.count);
    }
    uint16 header[] = {(parts.negative ? FORM_LONG_NEGATIVE : 0) | parts.scale,
                       (uint16) parts.weight};
    return assemble(header, 2, parts.digits, parts.count);
}

Datum damson_decimal_to_datum(int64 decimal, uint32 scale)
{
    if (decimal == DM_DECIMAL_NAN)
        return special_datum(DM_NAN);

    uint64 magnitude = decimal < 0 ? -(uint64) decimal : (uint64) decimal;
    uint32 last_figures = scale % BASE_FIGURES;
    int16 digits[DECIMAL_DIGITS];
    uint32 first = DECIMAL_DIGITS - 1;
    digits[first] = (int16) (magnitude % powers_of_ten[last_figures] *
                             powers_of_ten[BASE_FIGURES - last_figures]);
    for (magnitude /= powers_of_ten[last_figures]; magnitude > 0; magnitude /= BASE)
        digits[--first] = (int16) (magnitude % BASE);

    uint32 count = DECIMAL_DIGITS - first;
    return finite_datum((DmDigits){.negative = decimal < 0,
                                   .weight = (int32) count - 2 - (int32) (scale / BASE_FIGURES),
                                   .scale = (int32) scale,
                                   .count = count,
                                   .digits = digits + first});
}

Datum damson_numeric_to_datum(DmNumeric value)
{
    static DmArena scratch;
    int64 decimal;
    uint32 scale;
    if (dm_numeric_to_decimal(value, &decimal, &scale))
        return damson_decimal_to_datum(decimal, scale);

    dm_arena_reset(&scratch);
    DmDigits parts = dm_numeric_to_digits(value, &scratch);
    return parts.class == DM_FINITE ? finite_datum(parts) : special_datum(parts.class);
}
