/* values.h: turns a field into a value in the text format of COPY.
 *
 * A file is taken to keep one convention for dates, one for numbers and one for NULL. Each value
 * narrows down which; one that contradicts another is never a mere bad row, since either of the two
 * may be the wrong one. */
#ifndef READER_VALUES_H
#define READER_VALUES_H

#include "format.h"
#include "records.h"

/* The first lines that spell NULL one way, and that have text which such a file would not mean
 * literally. */
typedef struct {
    uint64_t marker_line;
    uint64_t doubt_line;
} NullEvidence;

typedef struct {
    const Format *format;
    char delimiter;
    unsigned date_orders; /* those that fit all dates so far */
    uint64_t date_order_line;
    bool has_decimal_point;
    NullEvidence word_null;      /* NULL */
    NullEvidence backslash_null; /* \N */
    uint64_t literal_null_line;  /* the first that loaded the word NULL as text */
} Conventions;

typedef enum {
    VALUE_GOOD,
    VALUE_BAD,
    VALUE_UNSETTLED, /* it has two readings, but a later value may rule one out */
    VALUE_NEEDS_FLAG,
} Verdict;

Conventions conventions_of(const Format *format, char delimiter);

/* Appends the value if it is good, and otherwise describes the problem. */
Verdict value_write(Conventions *conventions, const Column *column, const Field *field,
                    uint64_t line, Buffer *out, Problem *problem);

/* Whether a column that does not hold text reads the field as NULL. */
bool value_is_missing(const Format *format, const Field *field);

bool value_looks_like_number_or_date(Span text);

#endif
