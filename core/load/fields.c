#include "load/fields.h"

#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "vector/calendar.h"
#include "vector/numeric.h"

#define MOST_DIGITS 37 /* so that rounding up still fits 128 bits */
#define LONGEST_FLOAT_BYTES 63
#define MICROSECONDS_PER_SECOND INT64_C(1000000)
#define GREATEST_ZONE_HOURS 15

/* What is left of a field. */
typedef struct {
    const char *next;
    const char *end;
} Text;

static bool take(Text *text, char wanted)
{
    bool found = text->next < text->end && *text->next == wanted;
    text->next += found;
    return found;
}

static bool is_at_digit(const Text *text)
{
    return text->next < text->end && (uint8_t) (*text->next - '0') < 10;
}

/* Appends the digits to `value`, which wraps, and returns how many they were. */
static uint32_t take_digits(Text *text, DmUint128 *value)
{
    const char *first = text->next;
    while (is_at_digit(text))
        *value = *value * 10 + (uint8_t) (*text->next++ - '0');
    return (uint32_t) (text->next - first);
}

static bool take_two_digits(Text *text, int64_t greatest, int64_t *value)
{
    DmUint128 digits = 0;
    if (take_digits(text, &digits) != 2)
        return false;
    *value = (int64_t) digits;
    return *value <= greatest;
}

static bool parse_boolean(Text text, uint8_t *value)
{
    static const char *const words[] = {"f", "t", "0",     "1",    "false", "true",
                                        "F", "T", "False", "True", "FALSE", "TRUE"};
    size_t length = (size_t) (text.end - text.next);
    for (size_t at = 0; length > 0 && at < DM_LENGTH(words); at++) {
        if (words[at][0] == text.next[0] && strlen(words[at]) == length &&
            memcmp(words[at], text.next, length) == 0) {
            *value = at % 2;
            return true;
        }
    }
    return false;
}

static bool parse_integer(Text text, int64_t greatest, int64_t *value)
{
    bool is_negative = take(&text, '-');
    DmUint128 magnitude = 0;
    uint32_t count = take_digits(&text, &magnitude);
    *value = (int64_t) (is_negative ? -(uint64_t) magnitude : (uint64_t) magnitude);
    return text.next == text.end && count > 0 && count <= MOST_DIGITS &&
           magnitude <= (DmUint128) greatest + is_negative;
}

static bool parse_narrow_integer(Text text, int64_t greatest, int32_t *value)
{
    int64_t wide;
    bool parsed = parse_integer(text, greatest, &wide);
    *value = (int32_t) wide;
    return parsed;
}

typedef struct {
    bool is_negative;
    DmUint128 magnitude; /* wraps past MOST_DIGITS */
    uint32_t digit_count;
    uint32_t scale;
} Number;

static Number take_number(Text *text)
{
    Number number = {.is_negative = take(text, '-')};
    number.digit_count = take_digits(text, &number.magnitude);
    if (take(text, '.'))
        number.scale = take_digits(text, &number.magnitude);
    number.digit_count += number.scale;
    return number;
}

/* Rounds half away from zero. */
static bool fit_number(Number *number, uint32_t precision, uint32_t scale)
{
    if (number->scale > scale) {
        DmUint128 divisor = (DmUint128) dm_powers_of_ten[number->scale - scale];
        number->magnitude = (number->magnitude + divisor / 2) / divisor;
    } else if (number->digit_count + scale - number->scale <= MOST_DIGITS) {
        number->magnitude *= (DmUint128) dm_powers_of_ten[scale - number->scale];
    } else {
        return false;
    }
    number->scale = scale;
    return precision > MOST_DIGITS || number->magnitude < (DmUint128) dm_powers_of_ten[precision];
}

static bool parse_numeric(const DmFieldType *field, Text text, void *value, DmArena *arena)
{
    Number number = take_number(&text);
    if (text.next < text.end || number.digit_count == 0 || number.digit_count > MOST_DIGITS ||
        (field->limit > 0 && !fit_number(&number, field->limit, field->type.scale)))
        return false;
    DmInt128 unscaled =
        number.is_negative ? -(DmInt128) number.magnitude : (DmInt128) number.magnitude;
    if (field->type.kind == DM_DECIMAL)
        *(int64_t *) value = (int64_t) unscaled;
    else
        *(DmNumeric *) value = dm_numeric_from_scaled(unscaled, number.scale, arena);
    return true;
}

/* The host changes the process's locale now and then. */
static locale_t plain_locale;

static void make_plain_locale(void)
{
    plain_locale = newlocale(LC_ALL_MASK, "C", NULL);
}

/* Zero is declined with the other results that may stand for an underflow. */
static bool parse_float_by_library(DmKind kind, Text text, void *value)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char terminated[LONGEST_FLOAT_BYTES + 1];
    pthread_once(&once, make_plain_locale);
    if (text.end - text.next > LONGEST_FLOAT_BYTES || !plain_locale)
        return false;
    *(char *) mempcpy(terminated, text.next, (size_t) (text.end - text.next)) = '\0';
    if (kind == DM_FLOAT32) {
        *(float *) value = strtof_l(terminated, NULL, plain_locale);
        return isnormal(*(float *) value);
    }
    *(double *) value = strtod_l(terminated, NULL, plain_locale);
    return isnormal(*(double *) value);
}

/* Where both operands are exact, one division rounds as strtod does. */
static bool parse_float(DmKind kind, Text whole_text, void *value)
{
    Text text = whole_text;
    Number number = take_number(&text);
    bool has_exponent = take(&text, 'e') || take(&text, 'E');
    DmUint128 exponent = 0;
    if (has_exponent && !take(&text, '-'))
        take(&text, '+');
    if (number.digit_count == 0 || (has_exponent && take_digits(&text, &exponent) == 0) ||
        text.next < text.end)
        return false;
    bool is_narrow = kind == DM_FLOAT32;
    if (has_exponent || number.digit_count > MOST_DIGITS ||
        number.magnitude >> (is_narrow ? 24 : 53) != 0 || number.scale > (is_narrow ? 10 : 19))
        return parse_float_by_library(kind, whole_text, value);
    int64_t magnitude = (int64_t) number.magnitude;
    if (is_narrow) {
        float quotient = (float) magnitude / (float) (uint64_t) dm_powers_of_ten[number.scale];
        *(float *) value = number.is_negative ? -quotient : quotient;
    } else {
        double quotient = (double) magnitude / (double) (uint64_t) dm_powers_of_ten[number.scale];
        *(double *) value = number.is_negative ? -quotient : quotient;
    }
    return true;
}

/* A year of four digits comes first whatever DateStyle says. */
bool dm_parse_date(const char *bytes, int32_t *date)
{
    static const uint16_t days_before[] = {0,   31,  59,  90,  120, 151, 181,
                                           212, 243, 273, 304, 334, 365};
    uint64_t start;
    uint16_t end;
    memcpy(&start, bytes, sizeof start);
    memcpy(&end, bytes + sizeof start, sizeof end);
    uint64_t digits =
        (start & UINT32_MAX) | (start >> 8 & UINT64_C(0xffff00000000)) | (uint64_t) end << 48;
    uint64_t number;
    if (!dm_parse_digits((const char *) &digits, 8, &number) || bytes[4] != '-' || bytes[7] != '-')
        return false;
    uint32_t year = (uint32_t) number / 10000;
    uint32_t month = (uint32_t) number / 100 % 100;
    uint32_t day = (uint32_t) number % 100;
    if (year == 0 || month - 1 >= 12)
        return false;
    uint32_t leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0));
    uint32_t first = days_before[month - 1] + (leap & (month > 2));
    uint32_t next = days_before[month] + (leap & (month > 1));
    uint32_t past = year - 1;
    uint32_t days_before_2000 = 730119;
    *date = (int32_t) (past * 365 + past / 4 - past / 100 + past / 400 + first + day - 1 -
                       days_before_2000);
    return day - 1 < next - first;
}

/* HH:MM:SS, and a fraction that needs no rounding. */
static bool take_time(Text *text, uint32_t most_digits, int64_t *microseconds)
{
    int64_t hours;
    int64_t minutes;
    int64_t seconds;
    if (!take_two_digits(text, 23, &hours) || !take(text, ':') ||
        !take_two_digits(text, 59, &minutes) || !take(text, ':') ||
        !take_two_digits(text, 59, &seconds))
        return false;
    *microseconds = ((hours * 60 + minutes) * 60 + seconds) * MICROSECONDS_PER_SECOND;
    if (!take(text, '.'))
        return true;
    DmUint128 fraction = 0;
    uint32_t count = take_digits(text, &fraction);
    if (count == 0 || count > most_digits)
        return false;
    *microseconds += (int64_t) (fraction * (uint64_t) dm_powers_of_ten[6 - count]);
    return true;
}

static bool take_zone(const DmFieldType *field, Text *text, int64_t *seconds_east)
{
    if (text->next == text->end) {
        *seconds_east = field->zone_seconds;
        return field->knows_zone;
    }
    *seconds_east = 0;
    if (take(text, 'Z'))
        return field->knows_z;
    bool is_west = take(text, '-');
    int64_t hours;
    int64_t minutes = 0;
    if ((!is_west && !take(text, '+')) || !take_two_digits(text, GREATEST_ZONE_HOURS, &hours) ||
        (take(text, ':') && !take_two_digits(text, 59, &minutes)))
        return false;
    *seconds_east = (hours * 60 + minutes) * (is_west ? -60 : 60);
    return true;
}

static bool parse_timestamp(const DmFieldType *field, Text text, int64_t *value)
{
    int32_t date;
    int64_t time = 0;
    int64_t seconds_east = 0;
    if (text.end - text.next < 10 || !dm_parse_date(text.next, &date))
        return false;
    text.next += 10;
    if (text.next < text.end &&
        !((take(&text, ' ') || take(&text, 'T')) && take_time(&text, field->limit, &time)))
        return false;
    if (field->spelling == DM_SPELL_TIMESTAMPTZ && !take_zone(field, &text, &seconds_east))
        return false;
    *value = date * DM_MICROSECONDS_PER_DAY + time - seconds_east * MICROSECONDS_PER_SECOND;
    return text.next == text.end;
}

static int hex_digit(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    digit |= 'a' - 'A';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

static bool take_hex(Text *text, size_t count, char *bytes)
{
    if ((size_t) (text->end - text->next) < 2 * count)
        return false;
    for (size_t at = 0; at < count; at++) {
        int high = hex_digit(*text->next++);
        int low = hex_digit(*text->next++);
        if (high < 0 || low < 0)
            return false;
        bytes[at] = (char) (high << 4 | low);
    }
    return true;
}

static bool parse_uuid(Text text, DmString *value, DmArena *arena)
{
    char *bytes = dm_alloc(arena, 16);
    if (!take_hex(&text, 4, bytes) || !take(&text, '-') || !take_hex(&text, 2, bytes + 4) ||
        !take(&text, '-') || !take_hex(&text, 2, bytes + 6) || !take(&text, '-') ||
        !take_hex(&text, 2, bytes + 8) || !take(&text, '-') || !take_hex(&text, 6, bytes + 10))
        return false;
    *value = dm_string(bytes, 16);
    return text.next == text.end;
}

static bool parse_bytea(Text text, DmString *value, DmArena *arena)
{
    if (!take(&text, '\\') || !take(&text, 'x'))
        return false;
    uint32_t count = (uint32_t) (text.end - text.next) / 2;
    char *bytes = dm_alloc(arena, count);
    if (!take_hex(&text, count, bytes))
        return false;
    *value = dm_string(bytes, count);
    return text.next == text.end;
}

bool dm_parse_field_slowly(const DmFieldType *field, const char *bytes, uint32_t length,
                           void *value, DmArena *arena)
{
    Text text = {bytes, bytes + length};
    switch (field->spelling) {
    case DM_SPELL_BOOLEAN:
        return parse_boolean(text, value);
    case DM_SPELL_SMALLINT:
        return parse_narrow_integer(text, INT16_MAX, value);
    case DM_SPELL_INTEGER:
        return parse_narrow_integer(text, INT32_MAX, value);
    case DM_SPELL_BIGINT:
        return parse_integer(text, INT64_MAX, value);
    case DM_SPELL_FLOAT:
        return parse_float(field->type.kind, text, value);
    case DM_SPELL_NUMERIC:
        return parse_numeric(field, text, value, arena);
    case DM_SPELL_TIME:
        return take_time(&text, field->limit, value) && text.next == text.end;
    case DM_SPELL_TIMESTAMP:
    case DM_SPELL_TIMESTAMPTZ:
        return parse_timestamp(field, text, value);
    case DM_SPELL_UUID:
        return parse_uuid(text, value, arena);
    case DM_SPELL_BYTEA:
        return parse_bytea(text, value, arena);
    default:
        return false;
    }
}
