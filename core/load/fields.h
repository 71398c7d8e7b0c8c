/* fields.h: the common spellings of the common types.
 *
 * A kernel either gives exactly what PostgreSQL's input function would, under any settings, or
 * declines. It never reports an error: what it declines goes to that function. */
#ifndef DM_FIELDS_H
#define DM_FIELDS_H

#include "base/arena.h"
#include "vector/numeric_layout.h"
#include "vector/padded_string.h"
#include "vector/utf8.h"

/* Kernels may read this far past a field's end. */
#define DM_FIELD_SLACK_BYTES 16

typedef enum {
    DM_SPELL_NOTHING, /* declines every field */
    DM_SPELL_BOOLEAN,
    DM_SPELL_SMALLINT,
    DM_SPELL_INTEGER,
    DM_SPELL_BIGINT,
    DM_SPELL_FLOAT,
    DM_SPELL_NUMERIC,
    DM_SPELL_DATE,
    DM_SPELL_TIME,
    DM_SPELL_TIMESTAMP,
    DM_SPELL_TIMESTAMPTZ,
    DM_SPELL_TEXT, /* valid UTF-8 */
    DM_SPELL_UUID,
    DM_SPELL_BYTEA
} DmSpelling;

typedef struct {
    DmSpelling spelling;
    DmType type;
    /* A numeric's precision or a text's characters, with 0 for any; a time's fractional digits. */
    uint32_t limit;
    bool knows_z;    /* as the name of UTC */
    bool knows_zone; /* of a timestamp that names none: always `zone_seconds` east of UTC */
    int32_t zone_seconds;
} DmFieldType;

/* The spellings that dm_parse_field does not try inline. */
bool dm_parse_field_slowly(const DmFieldType *field, const char *bytes, uint32_t length,
                           void *value, DmArena *arena);

/* Exactly YYYY-MM-DD. */
bool dm_parse_date(const char *bytes, int32_t *date);

/* One to eight digits, without a branch. */
DM_INLINE bool dm_parse_digits(const char *bytes, uint32_t count, uint64_t *value)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    word = (word ^ UINT64_C(0x3030303030303030)) << (64 - 8 * count);
    uint64_t others = (word | (word + UINT64_C(0x7676767676767676))) & DM_HIGH_BITS;
    word = (word * 10 + (word >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
    word = (word * 100 + (word >> 16)) & UINT64_C(0x0000ffff0000ffff);
    *value = (word * 10000 + (word >> 32)) & UINT32_MAX;
    return others == 0;
}

DM_INLINE bool dm_parse_short_integer(const char *bytes, uint32_t length, int64_t *value)
{
    bool is_negative = bytes[0] == '-';
    uint32_t count = length - is_negative;
    uint64_t magnitude;
    if (count - 1 >= 8 || !dm_parse_digits(bytes + is_negative, count, &magnitude))
        return false;
    *value = is_negative ? -(int64_t) magnitude : (int64_t) magnitude;
    return true;
}

/* A short whole part, and either no point or as many digits after it as the scale. */
DM_INLINE bool dm_parse_short_decimal(const DmFieldType *field, const char *bytes, uint32_t length,
                                      int64_t *value)
{
    uint32_t scale = field->type.scale;
    uint64_t whole;
    uint64_t fraction = 0;
    bool is_negative = bytes[0] == '-';
    uint32_t count = length - is_negative;
    bytes += is_negative;
    if (scale > 8 || length == 0)
        return false;
    if (scale > 0 && count > scale && bytes[count - scale - 1] == '.') {
        count -= scale + 1;
        if (!dm_parse_digits(bytes + count + 1, scale, &fraction))
            return false;
    }
    if (count - 1 >= 8 || !dm_parse_digits(bytes, count, &whole))
        return false;
    uint64_t magnitude = whole * (uint64_t) dm_powers_of_ten[scale] + fraction;
    *value = is_negative ? -(int64_t) magnitude : (int64_t) magnitude;
    return magnitude < (uint64_t) dm_powers_of_ten[field->limit];
}

DM_INLINE bool dm_parse_text(const DmFieldType *field, const char *bytes, uint32_t length,
                             DmString *value)
{
    while (field->type.pad > 0 && length > 0 && bytes[length - 1] == ' ')
        length--;
    *value = dm_padded_string(bytes, length);
    return field->limit == 0 || length <= field->limit ||
           dm_utf8_length(bytes, length) <= field->limit;
}

/* Writes a value of the field's type, which may point into `bytes` or `arena`. If it declines,
 * `value` holds anything. */
DM_INLINE bool dm_parse_field(const DmFieldType *field, const char *bytes, uint32_t length,
                              void *value, DmArena *arena)
{
    int64_t integer;
    switch (field->spelling) {
    case DM_SPELL_INTEGER:
        if (!dm_parse_short_integer(bytes, length, &integer))
            break;
        *(int32_t *) value = (int32_t) integer;
        return true;
    case DM_SPELL_BIGINT:
        if (dm_parse_short_integer(bytes, length, value))
            return true;
        break;
    case DM_SPELL_NUMERIC:
        if (field->type.kind == DM_DECIMAL && dm_parse_short_decimal(field, bytes, length, value))
            return true;
        break;
    case DM_SPELL_DATE:
        return length == 10 && dm_parse_date(bytes, value);
    case DM_SPELL_TEXT:
        return dm_parse_text(field, bytes, length, value);
    default:
        break;
    }
    return dm_parse_field_slowly(field, bytes, length, value, arena);
}

#endif
