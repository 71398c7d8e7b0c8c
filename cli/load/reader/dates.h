/* dates.h: dates as people write them. The time of day is left to PostgreSQL. */
#ifndef READER_DATES_H
#define READER_DATES_H

#include "bytes.h"

enum { MOST_DATE_BYTES = 127 };

typedef struct {
    int value;
    int digits; /* 0 for the name of a month */
} DatePart;

typedef struct {
    DatePart parts[3];
    char time[MOST_DATE_BYTES + 2]; /* with the character that leads it, or empty */
} WrittenDate;

typedef struct {
    int year, month, day;
} Day;

/* False unless the text has three parts, followed by nothing or a time. */
bool date_parse(Span text, WrittenDate *date);

/* False if a month's name or a leading full year shows the order. */
bool date_depends_on_order(const WrittenDate *date);

/* False if the parts are not a day when taken in the order, which is one of ORDER_*. */
bool date_resolve(const WrittenDate *date, unsigned order, Day *day);

/* Appends the ISO form. */
void date_write(Day day, const WrittenDate *date, Buffer *out);

#endif
