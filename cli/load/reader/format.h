/* format.h: what the reader is told about a file and about the table that it is for. */
#ifndef READER_FORMAT_H
#define READER_FORMAT_H

#include <stdbool.h>

enum { MOST_COLUMNS = 1600 };
enum { ORDER_DMY = 1, ORDER_MDY = 2, ORDER_YMD = 4, ANY_ORDER = 7 };

/* The user's flags. Zero stands for one that was not given. */
typedef struct {
    char delimiter;
    char decimal;
    unsigned date_order;
    const char *null_text;
    bool has_escapes;
    bool lacks_header;
    bool may_lack_columns;
    bool encoding_is_given;
} Format;

typedef enum {
    KIND_TEXT,
    KIND_INTEGER,
    KIND_NUMBER,
    KIND_MONEY,
    KIND_DATE, /* timestamps too */
    KIND_BOOLEAN,
    KIND_OTHER,
} Kind;

typedef struct {
    const char *name;
    Kind kind;
    bool rounds_thousandths; /* a number with fewer than three decimals */
    bool has_default;
    bool is_generated;
} Column;

typedef struct {
    const Column *columns;
    int count;
} Columns;

#endif
