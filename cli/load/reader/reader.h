/* reader.h: turns a CSV or TSV file, as people save it, into rows in the text format of COPY.
 *
 *   Source -> unpack -> text -> records -> header, values -> Row
 *
 * This folder uses neither a server nor a file, and reports rather than exits, so that tests and
 * fuzzers can run it on bytes. Its memory is bounded by the longest row and the look-ahead.
 *
 * Ownership: the input's format and the columns must outlive the reader.
 * Failure:   after READ_FAILED the reader is fit only to be closed. */
#ifndef READER_READER_H
#define READER_READER_H

#include "header.h"
#include "values.h"

/* How far a value with two readings is followed in search of one that settles it. */
enum { LOOK_AHEAD_BYTES = 16 << 20 };

typedef struct {
    Source source;
    Converter converter;
    const Format *format;
} Input;

typedef struct {
    Records records;
    Layout layout;
    Conventions conventions;
    Columns table;
} Reader;

typedef enum {
    READ_ROW,
    READ_BAD_ROW, /* the problem says why; the rows after it can still be read */
    READ_END,
    READ_FAILED,
} ReadStatus;

/* Reads up to the first row. The reader must be closed even if this fails. */
bool reader_open(Reader *reader, Input input, Columns table, Problem *problem);
void reader_close(Reader *reader);

/* The next row as fields, which fit the layout unless the row is bad. */
ReadStatus reader_next_record(Reader *reader, Record *record, Problem *problem);

/* The same, and appends a good row to `out`: the fields that have a column, in the file's order. */
ReadStatus reader_next_row(Reader *reader, Record *record, Buffer *out, Problem *problem);

#endif
