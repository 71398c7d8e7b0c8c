/* type.h: how the engine holds values. What a value means (a date, a uuid) is the host's affair. */
#ifndef DM_TYPE_H
#define DM_TYPE_H

#include "base/base.h"

/* The numbers are stored in stripes. */
typedef enum {
    DM_BOOL = 0,    /* uint8_t, 0 or 1 */
    DM_INT32 = 1,   /* smallint, integer, date */
    DM_INT64 = 2,   /* bigint, time, timestamp, timestamptz */
    DM_FLOAT32 = 3, /* as in PostgreSQL, -0 equals 0, and NaN equals NaN and sorts last */
    DM_FLOAT64 = 4,
    DM_DECIMAL = 5, /* numeric as an int64_t times 10^-scale; see DM_DECIMAL_NAN */
    DM_NUMERIC = 6, /* any numeric, as a DmNumeric with a scale of its own */
    DM_STRING = 7,  /* text, bytea and the bytes of any other type, as a DmString */
    DM_KIND_COUNT
} DmKind;

/* NaN equals itself and sorts last, so decimals compare as plain integers. INT64_MIN is unused. */
#define DM_DECIMAL_NAN INT64_MAX
#define DM_DECIMAL_MAX_SCALE 18

typedef struct {
    uint8_t kind; /* a DmKind */
    /* DM_DECIMAL: every value's scale. DM_NUMERIC: the scale that most values should have, which
     * only speed depends on. */
    uint8_t scale;
    /* Nonzero if the bytes mean something only on this node, as an enum's do. The host numbers
     * such types, and converts their values on both sides of a Motion. */
    uint16_t local_type;
    /* char(n): values are held without trailing blanks, and n is here to restore them. */
    uint32_t pad;
} DmType;

#define DM_TYPE(of_kind) ((DmType){.kind = (of_kind)})

#define DM_STRING_INLINE_BYTES 12

/* Short strings are inline and padded with zeros, so equal ones have equal words. */
typedef union {
    struct {
        uint32_t length;
        char prefix[4];
        const char *pointer; /* to all the bytes, which belong to someone else */
    };
    struct {
        uint32_t inline_length;
        char inline_bytes[DM_STRING_INLINE_BYTES];
    };
    uint64_t words[2];
} DmString;

/* A small integer with a scale, or a pointer to a large one. Only numeric.h looks inside. */
typedef struct {
    uint64_t words[2];
} DmNumeric;

/* One value of any kind. Its first dm_kind_bytes() bytes are what a vector would hold. */
typedef union {
    uint8_t boolean;
    int32_t int32;
    int64_t int64; /* decimals too */
    float float32;
    double float64;
    DmNumeric numeric;
    DmString string;
} DmValue;

static inline uint32_t dm_kind_bytes(DmKind kind)
{
    static const uint8_t bytes[DM_KIND_COUNT] = {1, 4, 8, 4, 8, 8, 16, 16};
    return bytes[kind];
}

/* Whether values are stored, ordered and compared as signed integers. */
static inline bool dm_kind_is_integral(DmKind kind)
{
    return kind == DM_INT32 || kind == DM_INT64 || kind == DM_DECIMAL;
}

/* Borrows `bytes` if they are too many to be inline. */
static inline DmString dm_string(const char *bytes, uint32_t length)
{
    DmString string = {.words = {0, 0}};
    string.length = length;
    if (length > DM_STRING_INLINE_BYTES) {
        memcpy(string.prefix, bytes, sizeof string.prefix);
        string.pointer = bytes;
    } else if (length > 0) {
        memcpy(string.inline_bytes, bytes, length);
    }
    return string;
}

static inline const char *dm_string_bytes(const DmString *string)
{
    return string->length > DM_STRING_INLINE_BYTES ? string->pointer : string->inline_bytes;
}

static inline bool dm_string_equal(const DmString *a, const DmString *b)
{
    if (a->words[0] != b->words[0])
        return false;
    return a->words[1] == b->words[1] ||
           (a->length > DM_STRING_INLINE_BYTES && memcmp(a->pointer, b->pointer, a->length) == 0);
}

/* Byte order, which is the C collation's. */
static inline int dm_string_compare(const DmString *a, const DmString *b)
{
    uint32_t a_prefix = __builtin_bswap32((uint32_t) (a->words[0] >> 32));
    uint32_t b_prefix = __builtin_bswap32((uint32_t) (b->words[0] >> 32));
    if (a_prefix != b_prefix)
        return a_prefix < b_prefix ? -1 : 1;
    int order = memcmp(dm_string_bytes(a), dm_string_bytes(b), DM_MIN(a->length, b->length));
    return order != 0 ? order : (a->length > b->length) - (a->length < b->length);
}

#endif
