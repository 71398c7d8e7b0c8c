/* number_functions.c: assisted rounding and conversion, for numerics of up to 35 digits. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "vector/machine_numbers.h"
#include "vector/numeric_layout.h"
#include "vector/operators.h"

#define MOST_DIGITS 35
#define MOST_TEXT_BYTES (MOST_DIGITS + 10)
#define MOST_EXACT_DOUBLE_SCALE 22

typedef struct {
    DmInt128 unscaled;
    uint32_t scale;
} Number;

static bool read_number(const DmExpr *expr, const void *subject, Number *number)
{
    DmKind kind = dm_arg(expr, 0)->type.kind;
    if (dm_kind_is_integer(kind)) {
        *number = (Number){dm_load_integer(kind, subject, 0), 0};
        return true;
    }
    DmNumeric numeric = *(const DmNumeric *) subject;
    *number = (Number){dm_small_unscaled(numeric), dm_numeric_tag(numeric)};
    return number->scale <= MOST_DIGITS;
}

static double whole_float(DmOp op, double value)
{
    if (op == DM_OP_SIGN)
        return (value > 0) - (value < 0);
    return op == DM_OP_FLOOR ? floor(value) : op == DM_OP_CEILING ? ceil(value) : trunc(value);
}

bool dm_attempt_rounding(const DmExpr *expr, const void *subject, void *result, DmArena *arena)
{
    if (expr->type.kind == DM_FLOAT64) {
        *(double *) result = whole_float(expr->op, *(const double *) subject);
        return true;
    }
    Number number;
    int64_t scale = expr->args.count > 1 ? dm_setting(expr, 1) : 0;
    if (!read_number(expr, subject, &number) || scale < 0 || scale > MOST_DIGITS)
        return false;
    if (scale > number.scale) {
        *(DmNumeric *) result =
            dm_numeric_round(*(const DmNumeric *) subject, (int32_t) scale, arena);
        return true;
    }
    DmInt128 unit = dm_powers_of_ten[number.scale - scale];
    DmInt128 rest = number.unscaled % unit;
    DmInt128 kept = number.unscaled / unit + (expr->op == DM_OP_CEILING && rest > 0) -
                    (expr->op == DM_OP_FLOOR && rest < 0);
    if (expr->op == DM_OP_SIGN)
        kept = (number.unscaled > 0) - (number.unscaled < 0);
    *(DmNumeric *) result = dm_small(kept, (uint32_t) scale);
    return true;
}

bool dm_attempt_fit_numeric(const DmExpr *expr, const void *subject, void *result, DmArena *arena)
{
    DmNumeric value = *(const DmNumeric *) subject;
    int64_t precision = dm_setting(expr, 1);
    int64_t scale = dm_setting(expr, 2);
    if (!dm_numeric_is_small(value) || precision < 1 || scale < 0 || scale > MOST_DIGITS)
        return false;
    value = dm_numeric_round(value, (int32_t) scale, arena);
    if (!dm_numeric_is_small(value) ||
        dm_magnitude(dm_small_unscaled(value)) >=
            (DmUint128) dm_powers_of_ten[DM_MIN(precision, DM_MAX_POWER_OF_TEN)])
        return false;
    if (expr->type.kind == DM_DECIMAL)
        *(int64_t *) result = (int64_t) dm_small_unscaled(value);
    else
        *(DmNumeric *) result = value;
    return true;
}

/* Writes backwards from `end`, and returns where the text starts. */
static char *print_number(Number number, char *end)
{
    DmUint128 left = dm_magnitude(number.unscaled);
    for (uint32_t digits = 0; left > 0 || digits <= number.scale; digits++) {
        if (digits > 0 && digits == number.scale)
            *--end = '.';
        DmUint128 rest = left >> 64 ? left / 10 : (uint64_t) left / 10;
        *--end = (char) ('0' + (left - rest * 10));
        left = rest;
    }
    if (number.unscaled < 0)
        *--end = '-';
    return end;
}

bool dm_attempt_print(const DmExpr *expr, const void *subject, void *result, DmArena *arena)
{
    Number number;
    char text[MOST_TEXT_BYTES];
    if (!read_number(expr, subject, &number))
        return false;
    const char *start = print_number(number, text + sizeof text);
    *(DmString *) result = dm_string(start, (uint32_t) (text + sizeof text - start));
    dm_value_keep(DM_STRING, result, arena);
    return true;
}

/* One division of exact doubles rounds correctly. Text with an exponent suits any locale. */
bool dm_attempt_to_float(const DmExpr *expr, const void *subject, void *result, DmArena *arena)
{
    Number number;
    if (!read_number(expr, subject, &number))
        return false;
    if (expr->type.kind == DM_FLOAT64 && dm_magnitude(number.unscaled) >> 53 == 0 &&
        number.scale <= MOST_EXACT_DOUBLE_SCALE) {
        *(double *) result =
            (double) (int64_t) number.unscaled / (double) dm_powers_of_ten[number.scale];
        return true;
    }
    char text[MOST_TEXT_BYTES + sizeof "e-00"];
    char *exponent = text + MOST_TEXT_BYTES;
    (void) snprintf(exponent, sizeof "e-00", "e-%u", number.scale % 100);
    const char *start = print_number((Number){number.unscaled, 0}, exponent);
    if (expr->type.kind == DM_FLOAT64)
        *(double *) result = strtod(start, NULL);
    else
        *(float *) result = strtof(start, NULL);
    return true;
}

/* Takes digits, perhaps with a minus before them and a point between two of them. */
static bool parse_number(const DmString *string, Number *number)
{
    const char *bytes = dm_string_bytes(string);
    uint32_t first = string->length > 0 && bytes[0] == '-';
    *number = (Number){0, 0};
    if (string->length == first || string->length > MOST_DIGITS)
        return false;
    for (uint32_t at = first; at < string->length; at++) {
        if (bytes[at] >= '0' && bytes[at] <= '9')
            number->unscaled = number->unscaled * 10 + (bytes[at] - '0');
        else if (bytes[at] == '.' && number->scale == 0 && at > first && at + 1 < string->length)
            number->scale = string->length - at - 1;
        else
            return false;
    }
    number->unscaled *= first ? -1 : 1;
    return true;
}

bool dm_attempt_parse(const DmExpr *expr, const void *subject, void *result, DmArena *arena)
{
    Number number;
    if (!parse_number(subject, &number))
        return false;
    if (expr->type.kind == DM_NUMERIC) {
        *(DmNumeric *) result = dm_small(number.unscaled, number.scale);
        return true;
    }
    if (number.scale > 0 ||
        dm_magnitude(number.unscaled) > (expr->type.kind == DM_INT32 ? INT32_MAX : INT64_MAX))
        return false;
    if (expr->type.kind == DM_INT32)
        *(int32_t *) result = (int32_t) number.unscaled;
    else
        *(int64_t *) result = (int64_t) number.unscaled;
    return true;
}
