/* numbers.h: numbers as people write them. */
#ifndef READER_NUMBERS_H
#define READER_NUMBERS_H

#include "bytes.h"

typedef struct {
    bool is_negative;
    Span whole; /* with the marks between its groups */
    Span fraction;
    Span exponent; /* from the E on */
    bool has_decimal_mark;
    char group_mark; /* ' ' for every kind of space, or 0 */
} Number;

/* The other one of '.' and ',' may stand between groups, as may spaces and apostrophes. */
bool number_parse(Span text, char decimal_mark, Number *number);

/* Appends PostgreSQL's form. */
void number_write(const Number *number, Buffer *out);

/* NaN and the infinities. */
bool number_is_special(Span text);

#endif
