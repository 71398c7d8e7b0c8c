#include "row.h"

#include <stdarg.h>
#include <string.h>
#include <time.h>

enum { FIRST_DAY_UNIX = 694224000, DAY_SECONDS = 86400, DATE_LENGTH = 10 };

void row_bytes(Row *row, const char *bytes, size_t length)
{
    memcpy(row->bytes + row->length, bytes, length);
    row->length += length;
    row->bytes[row->length++] = '|';
}

void row_text(Row *row, const char *text)
{
    row_bytes(row, text, strlen(text));
}

/* printf would take most of the generator's time. */
static void append_number(Row *row, int64_t value, int decimals)
{
    char digits[24];
    char *end = digits + sizeof digits;
    char *first = end;
    int64_t rest = value < 0 ? -value : value;
    for (int place = 0; rest > 0 || place <= decimals; place++, rest /= 10) {
        if (place > 0 && place == decimals)
            *--first = '.';
        *--first = (char) ('0' + rest % 10);
    }
    if (value < 0)
        *--first = '-';
    row_bytes(row, first, (size_t) (end - first));
}

void row_integer(Row *row, int64_t value)
{
    append_number(row, value, 0);
}

void row_hundredths(Row *row, int64_t hundredths)
{
    append_number(row, hundredths, 2);
}

void row_date(Row *row, int64_t day)
{
    static char dates[DAY_COUNT][DATE_LENGTH + 1];
    if (dates[day][0] == '\0') {
        time_t midnight = FIRST_DAY_UNIX + day * DAY_SECONDS;
        strftime(dates[day], sizeof dates[day], "%Y-%m-%d", gmtime(&midnight));
    }
    row_bytes(row, dates[day], DATE_LENGTH);
}

void row_format(Row *row, const char *format, ...)
{
    char field[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(field, sizeof field, format, arguments);
    va_end(arguments);
    row_text(row, field);
}

void row_write(Row *row, FILE *file)
{
    row->bytes[row->length - 1] = '\n';
    fwrite(row->bytes, 1, row->length, file);
}
