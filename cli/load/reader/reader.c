#include "reader.h"

bool reader_open(Reader *reader, Input input, Columns table, Problem *problem)
{
    *reader =
        (Reader){.records = records_open(input.source, input.converter, input.format->has_escapes),
                 .table = table};
    bool found = header_find(&reader->records, input.format, table, &reader->layout, problem);
    reader->conventions = conventions_of(input.format, reader->records.delimiter);
    return found;
}

void reader_close(Reader *reader)
{
    records_close(&reader->records);
    layout_free(&reader->layout);
}

/* Files that were joined with cat repeat their header, and pg_dump ends its rows with "\.". */
static bool holds_no_data(const Reader *reader, const Record *record)
{
    const Layout *layout = &reader->layout;
    if (layout->header_line && layout->least_fields > 1 &&
        span_equals(record->raw, (Span){layout->header.data, layout->header.length}))
        return true;
    return record_is_blank(record) ||
           (reader->records.has_escapes && span_equals(record->raw, span_of("\\.")));
}

static bool fits_layout(const Layout *layout, const Record *record, Problem *problem)
{
    int count = record->field_count;
    if (record->flaw)
        return complain(problem, record->line, "%s", record->flaw);
    if (count < layout->least_fields)
        return complain(problem, record->line, "the row has %d field%s instead of %d%s", count,
                        count == 1 ? "" : "s", layout->least_fields,
                        count == 1 ? "\nIf the separator is wrong, name it with --delimiter." : "");
    if (count > layout->most_fields)
        return complain(problem, record->line,
                        "the row has %d fields instead of %d\n"
                        "Quote a value that holds the separator, or name another with --delimiter.",
                        count, layout->most_fields);
    for (int at = 0; at < count; at++)
        if (layout->column_of[at] == FIELD_UNNAMED && !field_is_blank(&record->fields[at]))
            return complain(problem, record->line, "field %d holds \"%s\", but has no header",
                            at + 1, shown(record->fields[at].text).text);
    return true;
}

/* Where the header and the row both have a space after every delimiter, spaces are layout. */
static void drop_indents(Record *record)
{
    for (int at = 1; at < record->field_count; at++)
        if (!record->fields[at].is_indented && record->fields[at].text.length > 0)
            return;
    for (Field *field = record->fields; field < record->fields + record->field_count; field++)
        if (!field->is_quoted)
            field->text = span_trimmed(field->text);
}

ReadStatus reader_next_record(Reader *reader, Record *record, Problem *problem)
{
    do {
        RecordStatus status = records_next(&reader->records, record, problem);
        if (status != RECORD_READ)
            return status == RECORD_END ? READ_END : READ_FAILED;
        /* Empty lines count as look-ahead too, or they could fill the memory. */
        if (reader->records.is_pinned &&
            reader->records.next.offset - reader->records.pin > LOOK_AHEAD_BYTES)
            return READ_END;
    } while (holds_no_data(reader, record));
    /* Unless the user vouches for the encoding, the rows that pass may be misread as well. */
    if (!record_check_encoding(record, problem))
        return reader->conventions.format->encoding_is_given ? READ_BAD_ROW : READ_FAILED;
    if (!fits_layout(&reader->layout, record, problem))
        return READ_BAD_ROW;
    if (reader->layout.is_indented)
        drop_indents(record);
    return READ_ROW;
}

static Verdict write_row(Reader *reader, const Record *record, Buffer *out, Problem *problem)
{
    size_t start = out->length;
    for (int at = 0; at < record->field_count; at++) {
        int column = reader->layout.column_of[at];
        if (column < 0)
            continue;
        Verdict verdict = value_write(&reader->conventions, &reader->table.columns[column],
                                      &record->fields[at], record->line, out, problem);
        if (verdict != VALUE_GOOD) {
            out->length = start;
            return verdict;
        }
        buffer_add_byte(out, '\t');
    }
    out->length -= out->length > start;
    buffer_add_byte(out, '\n');
    return VALUE_GOOD;
}

/* Lets the values ahead narrow the conventions, and comes back to the record. */
static bool look_ahead(Reader *reader, Record *record, Problem *problem)
{
    Records *records = &reader->records;
    uint64_t offset =
        records->text.start + (uint64_t) (record->raw.data - records->text.window.data);
    records->next = (Position){offset, record->line};
    Position start = records_pin(records);
    Buffer unused = {0};
    ReadStatus status;
    while ((status = reader_next_record(reader, record, problem)) < READ_END) {
        for (int at = 0; status == READ_ROW && at < record->field_count; at++) {
            int column = reader->layout.column_of[at];
            unused.length = 0;
            if (column >= 0)
                value_write(&reader->conventions, &reader->table.columns[column],
                            &record->fields[at], record->line, &unused, problem);
        }
    }
    buffer_free(&unused);
    records_return(records, start);
    return status == READ_END && reader_next_record(reader, record, problem) == READ_ROW;
}

ReadStatus reader_next_row(Reader *reader, Record *record, Buffer *out, Problem *problem)
{
    ReadStatus status = reader_next_record(reader, record, problem);
    if (status != READ_ROW)
        return status;
    Verdict verdict = write_row(reader, record, out, problem);
    if (verdict == VALUE_UNSETTLED) {
        if (!look_ahead(reader, record, problem))
            return READ_FAILED;
        verdict = write_row(reader, record, out, problem);
    }
    return verdict == VALUE_GOOD ? READ_ROW : verdict == VALUE_BAD ? READ_BAD_ROW : READ_FAILED;
}
