/* row.h: one line of a table's file. Fields are separated by '|' and never need quoting. */
#ifndef TPCH_ROW_H
#define TPCH_ROW_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Days count from 1992-01-01. */
enum { DAY_COUNT = 2557 };

typedef struct {
    size_t length;
    char bytes[512]; /* twice the longest row */
} Row;

/* Each appends one field. */
void row_bytes(Row *row, const char *bytes, size_t length);
void row_text(Row *row, const char *text);
void row_integer(Row *row, int64_t value);
void row_hundredths(Row *row, int64_t hundredths);
void row_date(Row *row, int64_t day);
__attribute__((format(printf, 2, 3))) void row_format(Row *row, const char *format, ...);

/* The caller checks the file for errors when it closes it. */
void row_write(Row *row, FILE *file);

#endif
