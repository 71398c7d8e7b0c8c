/* lines.h: turns lines of COPY's text or CSV format into vectors.
 *
 * It reports no error of the input's. A field that its kernel declines becomes a *doubt*, for the
 * host to fill in. At a line that is malformed, is not UTF-8, has a NULL where none may be or may
 * end the input, it stops, and the host's own parser has to go on from there.
 *
 * Ownership: results live in the given arena, and point into the text, which is left as it is.
 * Threads:   nothing here has state. */
#ifndef DM_LINES_H
#define DM_LINES_H

#include "load/bundle.h"
#include "load/fields.h"

/* Text is followed by this many bytes that may be read. */
#define DM_LINES_SLACK_BYTES 128

typedef struct {
    DmFieldType type;
    uint32_t column; /* its position among the table's */
    bool refuses_null;
    bool doubts_null;    /* as a domain does */
    bool force_not_null; /* CSV's options */
    bool force_null;
} DmLineField;

typedef struct {
    bool is_csv;
    bool ends_with_return; /* lines end in "\r\n" */
    char delimiter;        /* like the next two, ASCII and no line's end */
    char quote;
    char escape;
    const char *null_text;
    uint32_t null_length;
    const DmLineField *fields;
    uint32_t field_count; /* at least 1 */
    /* For each of the table's columns, a full batch of its default. Unused if it has a field. */
    const DmVector *defaults;
    uint32_t column_count;
} DmLineFormat;

typedef struct {
    const char *bytes; /* unescaped; NULL for a NULL */
    uint32_t length;
    uint32_t field;
    uint32_t line; /* from 1, as PostgreSQL counts: the last, if quotes span several */
    void *value;   /* where its value belongs, unless it is NULL */
} DmDoubt;

typedef struct {
    DM_LIST(DmRowBatch) batches;
    DM_LIST(DmDoubt) doubts; /* in the order of the input */
    uint32_t line_count;
    size_t parsed_bytes; /* fewer than the text's if it stopped */
} DmParsedLines;

/* The length of the whole lines in text that begins with a line. */
size_t dm_whole_lines(const DmLineFormat *format, const char *text, size_t bytes);

/* The text ends with a newline. */
DmParsedLines dm_parse_lines(const DmLineFormat *format, const char *text, size_t bytes,
                             DmArena *arena);

#endif
