/* records.h: splits text into records, and those into fields.
 *
 * A record ends at LF, CRLF or CR. A field is quoted if a quote is its first character other than
 * spaces; anywhere else a quote is text. */
#ifndef READER_RECORDS_H
#define READER_RECORDS_H

#include "text.h"

enum { MOST_RECORD_BYTES = 16 << 20, MOST_FIELDS = 20000 };

typedef struct {
    Span text; /* without quotes and escapes */
    bool is_quoted;
    bool is_null;     /* \N, in a file with escapes */
    bool is_indented; /* a space follows the delimiter */
} Field;

/* Valid until the next call. */
typedef struct {
    uint64_t line; /* its first */
    Span raw;      /* without the line's end */
    Field *fields;
    int field_count;
    const char *flaw; /* why the fields cannot be trusted, or NULL */
} Record;

typedef struct {
    uint64_t offset;
    uint64_t line;
} Position;

typedef struct {
    Text text;
    Position next; /* the caller may set it back, as far as the pin */
    bool is_pinned;
    uint64_t pin;
    char delimiter;
    bool has_escapes;
    bool stops[256]; /* the bytes that an unquoted field's scan must look at */
    Field *fields;
    Buffer unescaped;
} Records;

typedef enum {
    RECORD_READ,
    RECORD_END,
    RECORD_BROKEN, /* another delimiter might read it; `next` is at the following line */
    RECORD_FAILED,
} RecordStatus;

Records records_open(Source source, Converter converter, bool has_escapes);
void records_close(Records *records);
void records_set_delimiter(Records *records, char delimiter);
RecordStatus records_next(Records *records, Record *record, Problem *problem);

/* Keeps the text from the next record on in memory, until records_return goes back to it. */
Position records_pin(Records *records);
void records_return(Records *records, Position position);

static inline bool field_is_blank(const Field *field)
{
    if (field->text.length > 0 && (signed char) field->text.data[0] > ' ')
        return false;
    return !field->is_null && span_trimmed(field->text).length == 0;
}

/* An empty line, a spreadsheet's empty row, or a mark for the end of the file. */
bool record_is_blank(const Record *record);

/* False, with a problem that names --encoding, unless the record is UTF-8. */
bool record_check_encoding(const Record *record, Problem *problem);

#endif
