/* header.h: finds a file's header and delimiter, by looking for the table's columns. */
#ifndef READER_HEADER_H
#define READER_HEADER_H

#include "format.h"
#include "records.h"

/* The delimiters that need no flag, and how far down a header is looked for. */
#define USUAL_DELIMITERS ",;\t|"
enum { HEADER_SEARCH_ROWS = 100, HEADER_SEARCH_BYTES = 1 << 20 };

enum { FIELD_UNNAMED = -1, FIELD_GENERATED = -2 };

/* What each row looks like. */
typedef struct {
    int *column_of; /* for each field, an index into the table's columns or FIELD_* */
    int least_fields;
    int most_fields;  /* those past the least are unnamed */
    bool is_indented; /* the delimiter comes with a space */
    Buffer header;
    uint64_t header_line; /* 0 without a header */
    bool has_title;
} Layout;

/* Leaves `records` at the first row, with its delimiter set. */
bool header_find(Records *records, const Format *format, Columns table, Layout *layout,
                 Problem *problem);
void layout_free(Layout *layout);

/* The delimiters to try: the user's, that of Excel's first line "sep=;", or the usual ones. */
bool header_delimiters(Records *records, const Format *format, char *delimiters, Problem *problem);

/* The next record that is readable and not blank, among the first ones. */
RecordStatus header_next_candidate(Records *records, int *rows_seen, Record *record,
                                   Problem *problem);

#endif
