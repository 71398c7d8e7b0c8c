#include "records.h"

#include <stdlib.h>

/* One attempt at a record. If the window ends first, the attempt starts over on a larger one. */
typedef struct {
    Records *records;
    Record *record;
    const char *next;
    const char *end;
    const char *breakage;
    bool is_in_quotes;
} Scan;

Records records_open(Source source, Converter converter, bool has_escapes)
{
    Records records = {.text = text_open(source, converter),
                       .next.line = 1,
                       .has_escapes = has_escapes,
                       .fields = allocate(MOST_FIELDS, sizeof(Field))};
    records_set_delimiter(&records, ',');
    return records;
}

void records_close(Records *records)
{
    text_close(&records->text);
    buffer_free(&records->unescaped);
    free(records->fields);
}

void records_set_delimiter(Records *records, char delimiter)
{
    memset(records->stops, 0, sizeof records->stops);
    records->stops['\n'] = records->stops['\r'] = true;
    records->stops['\\'] = records->has_escapes;
    records->stops[(unsigned char) delimiter] = true;
    records->delimiter = delimiter;
}

Position records_pin(Records *records)
{
    records->is_pinned = true;
    records->pin = records->next.offset;
    return records->next;
}

void records_return(Records *records, Position position)
{
    records->is_pinned = false;
    records->next = position;
}

static bool is_line_end(char byte)
{
    return byte == '\n' || byte == '\r';
}

/* CR CR LF is what CRLF becomes when Windows writes it as text. */
static const char *skip_line_end(const char *next, const char *end)
{
    Span rest = {next, (size_t) (end - next)};
    if (rest.length == 0)
        return next;
    return next + (span_starts_with(rest, "\r\r\n") ? 3 : span_starts_with(rest, "\r\n") ? 2 : 1);
}

static uint64_t count_line_ends(const char *next, const char *end)
{
    Span text = {next, (size_t) (end - next)};
    if (!span_has(text, '\n') && !span_has(text, '\r'))
        return 0;
    uint64_t count = 0;
    while (next < end) {
        count += is_line_end(*next);
        next = is_line_end(*next) ? skip_line_end(next, end) : next + 1;
    }
    return count;
}

static char unescape_byte(char byte)
{
    static const char letters[] = "bfnrtvZ0";
    return is_one_of(byte, letters) ? "\b\f\n\r\t\v\x1a"[strchr(letters, byte) - letters] : byte;
}

static void unescape(Scan *scan, Field *field)
{
    Buffer *into = &scan->records->unescaped;
    Span text = field->text;
    char *start = into->data + into->length, *out = start;
    for (size_t at = 0; at < text.length; at++) {
        char byte = text.data[at];
        if (byte == '\\' && scan->records->has_escapes && at + 1 < text.length) {
            byte = unescape_byte(text.data[++at]);
            if (byte == '\0')
                scan->record->flaw = "a value holds a NUL character, which PostgreSQL cannot store";
        } else if (byte == '"' && field->is_quoted) {
            at++;
        }
        *out++ = byte;
    }
    field->text = (Span){start, (size_t) (out - start)};
    into->length += field->text.length;
}

static void scan_unquoted(Scan *scan, Field *field)
{
    const bool *stops = scan->records->stops;
    const char *next = scan->next;
    bool has_escape = false;
    for (;;) {
        while (!stops[(unsigned char) *next])
            next++;
        if (*next != '\\')
            break;
        has_escape = true;
        next += next + 1 < scan->end ? 2 : 1;
    }
    field->text = (Span){scan->next, (size_t) (next - scan->next)};
    scan->next = next;
    if (has_escape) {
        field->is_null = span_equals(field->text, span_of("\\N"));
        unescape(scan, field);
    }
}

static const char *find_closing_quote(const Scan *scan, const char *next, bool *has_escape)
{
    for (; next < scan->end; next++) {
        if (!scan->records->has_escapes)
            next = memchr(next, '"', (size_t) (scan->end - next));
        if (!next)
            break;
        if (*next == '"' && next[1] != '"')
            return next;
        if (*next == '"' || (*next == '\\' && scan->records->has_escapes)) {
            *has_escape = true;
            next++;
        }
    }
    return NULL;
}

/* False if the field turns out not to be a quoted one. */
static bool scan_quoted(Scan *scan, const char *opening, Field *field)
{
    char delimiter = scan->records->delimiter;
    bool has_escape = false;
    const char *closing = find_closing_quote(scan, opening + 1, &has_escape);
    if (!closing) {
        scan->next = scan->end;
        scan->is_in_quotes = true;
        scan->breakage = "a quote is never closed";
        return true;
    }
    const char *after = closing + 1;
    while (*after == ' ' && delimiter != ' ')
        after++;
    if (*after != delimiter && !is_line_end(*after)) {
        /* Most programs that write tabs never quote. Elsewhere, a stray quote that has swallowed
         * several lines must not pass as one bad row. */
        if (delimiter == '\t')
            return false;
        scan->record->flaw = "text follows the quote that closes a value";
        if (count_line_ends(opening, closing) > 0)
            scan->breakage = "a quote is not closed where its value ends";
        scan->next = after;
        return false;
    }
    field->text = (Span){opening + 1, (size_t) (closing - opening - 1)};
    field->is_quoted = true;
    scan->next = after;
    if (has_escape)
        unescape(scan, field);
    return true;
}

static const char *opening_quote(const Scan *scan)
{
    char delimiter = scan->records->delimiter;
    const char *next = scan->next;
    while (*next == ' ' && delimiter != ' ' && delimiter != '\t')
        next++;
    /* Tabs and escapes together are the text format of COPY, which has no quotes. */
    return *next == '"' && !(delimiter == '\t' && scan->records->has_escapes) ? next : NULL;
}

/* Returns whether the record may hold line ends. */
static bool scan_fields(Scan *scan)
{
    Record *record = scan->record;
    bool may_span_lines = scan->records->has_escapes;
    for (;; scan->next++) {
        if (record->field_count == MOST_FIELDS) {
            scan->breakage = "the row has more fields than the limit of 20000";
            return may_span_lines;
        }
        Field *field = &record->fields[record->field_count++];
        *field = (Field){.is_indented = *scan->next == ' '};
        const char *opening = opening_quote(scan);
        may_span_lines |= opening != NULL;
        if (!opening || !scan_quoted(scan, opening, field))
            scan_unquoted(scan, field);
        if (scan->breakage || *scan->next != scan->records->delimiter)
            return may_span_lines;
    }
}

static RecordStatus pass_broken_line(const Scan *scan, const char *start, Problem *problem)
{
    Records *records = scan->records;
    complain(problem, records->next.line, "%s", scan->breakage);
    const char *next = start;
    while (!is_line_end(*next))
        next++;
    records->next.offset += (uint64_t) (skip_line_end(next, scan->end) - start);
    records->next.line++;
    return RECORD_BROKEN;
}

RecordStatus records_next(Records *records, Record *record, Problem *problem)
{
    Text *text = &records->text;
    for (;;) {
        const char *start = text->window.data + (records->next.offset - text->start);
        const char *end = text->window.data + text->window.length;
        size_t available = (size_t) (end - start);
        if (available == 0 && text->ended)
            return RECORD_END;
        *record = (Record){.line = records->next.line, .fields = records->fields};
        records->unescaped.length = 0;
        buffer_reserve(&records->unescaped, available);

        /* Not only the first line has a mark: files get joined with cat. */
        bool has_mark = span_starts_with((Span){start, available}, BYTE_ORDER_MARK);
        const char *first = start + (has_mark ? strlen(BYTE_ORDER_MARK) : 0);
        Scan scan = {.records = records, .record = record, .next = first, .end = end};
        bool may_span_lines = scan_fields(&scan);
        record->raw = (Span){first, (size_t) (scan.next - first)};

        if (record->raw.length > MOST_RECORD_BYTES && scan.is_in_quotes) {
            scan.breakage = "a quote is not closed within the limit of 16 MB for a row";
            return pass_broken_line(&scan, start, problem);
        }
        if (record->raw.length > MOST_RECORD_BYTES) {
            complain(problem, record->line, "the row is longer than the limit of 16 MB");
            return RECORD_FAILED;
        }
        bool is_cut = scan.next == end || (*scan.next == '\r' && end - scan.next < 3 &&
                                           (scan.next + 1 == end || scan.next[1] == '\r'));
        if (text->ended || !is_cut) {
            if (scan.breakage)
                return pass_broken_line(&scan, start, problem);
            records->next.offset += (uint64_t) (skip_line_end(scan.next, end) - start);
            records->next.line += 1 + (may_span_lines ? count_line_ends(first, scan.next) : 0);
            return RECORD_READ;
        }
        /* Doubling keeps the attempts at a long record linear. */
        size_t wanted_bytes = available < MOST_RECORD_BYTES / 4 ? available : MOST_RECORD_BYTES / 4;
        if (!text_extend(text, records->is_pinned ? records->pin : records->next.offset,
                         wanted_bytes, problem)) {
            problem->line = record->line + count_line_ends(start, end);
            return RECORD_FAILED;
        }
    }
}

bool record_is_blank(const Record *record)
{
    if (record->field_count == 1 && span_equals(record->raw, span_of("\x1a")))
        return true;
    for (int at = 0; at < record->field_count; at++)
        if (!field_is_blank(&record->fields[at]))
            return false;
    return !record->flaw && !(record->field_count == 1 && record->fields[0].is_quoted);
}

bool record_check_encoding(const Record *record, Problem *problem)
{
    const char *invalid = utf8_first_invalid(record->raw);
    if (!invalid)
        return true;
    uint64_t line = record->line + count_line_ends(record->raw.data, invalid);
    if (*invalid == '\0')
        return complain(problem, line,
                        "there is a NUL byte, which PostgreSQL cannot store\n"
                        "If the file is UTF-16, no --encoding reads it: save it as UTF-8.");
    return complain(problem, line,
                    "the byte 0x%02x is not valid UTF-8\n"
                    "Name the file's encoding with --encoding, such as WIN1252 or LATIN1.",
                    (unsigned char) *invalid);
}
