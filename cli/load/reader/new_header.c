#include "new_header.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    uint64_t line;
    int fields;
    int filled;
    bool has_value; /* a number or a date, which a header would not have */
    bool follows_gap;
} Shape;

/* The first rows, as one delimiter splits them. */
typedef struct {
    char delimiter;
    Shape rows[HEADER_SEARCH_ROWS];
    int row_count;
    int width;   /* the usual number of fields */
    int filled;  /* the most that a row of that width fills */
    int header;  /* an index into the rows */
    int fitting; /* rows of that width, from the header on */
} Reading;

static Shape shape_of(const Record *record, const Format *format)
{
    Shape shape = {.line = record->line, .fields = record->flaw ? 0 : record->field_count};
    for (int at = 0; at < shape.fields; at++) {
        shape.filled += !value_is_missing(format, &record->fields[at]);
        shape.has_value |= value_looks_like_number_or_date(record->fields[at].text);
    }
    return shape;
}

static int count_of_width(const Reading *reading, int first, int width)
{
    int count = 0;
    for (int at = first; at < reading->row_count; at++)
        count += reading->rows[at].fields == width;
    return count;
}

static bool has_values_from(const Reading *reading, int first)
{
    for (int at = first; at < reading->row_count; at++)
        if (reading->rows[at].has_value)
            return true;
    return false;
}

/* A spreadsheet pads its title with empty fields. The header itself may lack a closing delimiter
 * that the rows have. */
static bool is_full(const Reading *reading, const Shape *row)
{
    bool lacks_closing =
        row->fields == reading->width - 1 && row->filled == reading->filled && row->fields > 1;
    return (row->fields == reading->width || lacks_closing) && 2 * row->filled > reading->filled;
}

/* A title such as "Sales, spring" can be as wide as the table. A gap then sets it apart from the
 * header, and the rows differ from both. */
static bool is_title(const Reading *reading, int at)
{
    const Shape *rows = reading->rows;
    return at + 2 < reading->row_count && rows[at + 1].follows_gap && !rows[at + 1].has_value &&
           is_full(reading, &rows[at + 1]) && !rows[at + 2].follows_gap && rows[at + 2].has_value;
}

/* One row of words between the header and rows that all have numbers: a second header, or units. */
static bool has_second_header(const Reading *reading)
{
    int second = reading->header + 1;
    for (int at = second; at < reading->row_count; at++)
        if (reading->rows[at].has_value != (at > second))
            return false;
    return second + 2 < reading->row_count && reading->rows[second].filled >= reading->filled;
}

static void locate_header(Reading *reading, bool lacks_header)
{
    for (int at = 0, most = 0; at < reading->row_count; at++) {
        int width = reading->rows[at].fields, count = count_of_width(reading, 0, width);
        if (width > 0 && (count > most || (count == most && width > reading->width))) {
            most = count;
            reading->width = width;
        }
    }
    for (int at = 0; at < reading->row_count; at++)
        if (reading->rows[at].fields == reading->width &&
            reading->rows[at].filled > reading->filled)
            reading->filled = reading->rows[at].filled;
    int header = 0;
    while (!lacks_header && header < reading->row_count &&
           (!is_full(reading, &reading->rows[header]) || is_title(reading, header)))
        header++;
    reading->header = header;
    if (header < reading->row_count)
        reading->fitting = 1 + count_of_width(reading, header + 1, reading->width);
}

static bool read_shapes(Records *records, const Format *format, Reading *reading, Problem *problem)
{
    Position start = records->next;
    records_set_delimiter(records, reading->delimiter);
    Record record;
    RecordStatus status;
    uint64_t next_line = start.line;
    for (int seen = 0;
         (status = header_next_candidate(records, &seen, &record, problem)) == RECORD_READ;) {
        if (!format->encoding_is_given && !record_check_encoding(&record, problem))
            return false;
        Shape *shape = &reading->rows[reading->row_count++];
        *shape = shape_of(&record, format);
        shape->follows_gap = record.line > next_line;
        next_line = records->next.line;
    }
    records->next = start;
    locate_header(reading, format->lacks_header);
    return status == RECORD_END;
}

/* A delimiter that splits the rows beats one that does not, and a plausible header beats numbers.
 */
static int rank(const Reading *reading, const Format *format)
{
    if (reading->fitting == 0)
        return 0;
    bool has_names = format->lacks_header || !reading->rows[reading->header].has_value;
    return reading->width == 1 ? 1 : (has_names ? 1000 : 2) + reading->fitting;
}

static bool choose_reading(Records *records, const Format *format, Reading *best, Problem *problem)
{
    char delimiters[sizeof USUAL_DELIMITERS];
    if (!header_delimiters(records, format, delimiters, problem))
        return false;
    char rival = 0;
    for (const char *delimiter = delimiters; *delimiter; delimiter++) {
        Reading reading = {.delimiter = *delimiter};
        if (!read_shapes(records, format, &reading, problem))
            return false;
        if (rank(&reading, format) > rank(best, format)) {
            *best = reading;
            rival = 0;
        } else if (rank(&reading, format) == rank(best, format) && reading.width > 1) {
            rival = *delimiter;
        }
    }
    if (best->fitting == 0)
        return complain(problem, 0, "the file has no row to take columns from");
    const Shape *header = &best->rows[best->header];
    if (rival)
        return complain(problem, header->line,
                        "both \"%s\" and \"%s\" could be the separator\nName it with --delimiter.",
                        shown((Span){&best->delimiter, 1}).text, shown((Span){&rival, 1}).text);
    if (!format->lacks_header && header->has_value)
        return complain(problem, header->line,
                        "the first full row holds a number or a date, so it may not be a header\n"
                        "Use --no-header if it is data, name the separator with --delimiter, or "
                        "create the table first.");
    if (!format->lacks_header && has_second_header(best))
        return complain(problem, header[1].line,
                        "this row could be data, or the header under a title\n"
                        "Create the table first: its columns then show the header.");
    if (delimiters[1] && best->header > 0 && !header->follows_gap &&
        !has_values_from(best, best->header))
        return complain(problem, header->line,
                        "this could be a header under a title, or a value that holds \"%s\"\n"
                        "Name the file's separator with --delimiter.",
                        shown((Span){&best->delimiter, 1}).text);
    records_set_delimiter(records, best->delimiter);
    return true;
}

static bool name_columns(const Record *record, NewHeader *header, Problem *problem)
{
    for (int at = 0; at < record->field_count; at++) {
        if (field_is_blank(&record->fields[at]))
            continue;
        Name name = name_for_column(record->fields[at].text), key = name_key(span_of(name.text));
        for (int other = 0; other < header->count; other++)
            if (strcmp(key.text, name_key(span_of(header->names[other].text)).text) == 0)
                return complain(problem, record->line, "the header names column \"%s\" twice",
                                shown(span_of(name.text)).text);
        header->names[header->count++] = name;
    }
    return true;
}

static bool has_unusual_delimiter(Span row)
{
    for (size_t at = 0; at < row.length; at++)
        if (is_one_of(row.data[at], USUAL_DELIMITERS ":~^\x01\x1f"))
            return true;
    return false;
}

static bool find_names(Records *records, const Format *format, NewHeader *header, Problem *problem)
{
    Reading best = {0};
    records_pin(records);
    if (!choose_reading(records, format, &best, problem))
        return false;
    Record record = {0};
    for (int seen = 0; record.line != best.rows[best.header].line;)
        if (header_next_candidate(records, &seen, &record, problem) != RECORD_READ)
            return false;
    if (!record_check_encoding(&record, problem))
        return false;
    if (best.width > MOST_COLUMNS)
        return complain(problem, record.line, "a table can have at most %d columns", MOST_COLUMNS);
    if (best.width == 1 && !format->delimiter && !best.rows[best.header].has_value &&
        !record.fields[0].is_quoted && has_unusual_delimiter(record.raw))
        return complain(problem, record.line,
                        "\"%s\" could be one column or several\n"
                        "Name the file's separator with --delimiter.",
                        shown(record.raw).text);
    header->names = allocate((size_t) best.width, sizeof(Name));
    if (!format->lacks_header)
        return name_columns(&record, header, problem);
    for (; header->count < best.width; header->count++)
        snprintf(header->names[header->count].text, sizeof(Name), "column%d", header->count + 1);
    return true;
}

bool new_header_find(Input input, NewHeader *header, Problem *problem)
{
    *header = (NewHeader){0};
    Records records = records_open(input.source, input.converter, input.format->has_escapes);
    bool found = find_names(&records, input.format, header, problem);
    records_close(&records);
    return found;
}
