#include "header.h"

#include <stdlib.h>

#include "names.h"
#include "values.h"

enum { NO_COLUMN = -1, SEVERAL_COLUMNS = -2 };

typedef struct {
    Records *records;
    const Format *format;
    Columns table;
    Name *keys; /* of the columns */
    Layout *layout;
    Problem *problem;
} Search;

typedef struct {
    int matches;
    char delimiter;
    uint64_t line;
} Candidate;

void layout_free(Layout *layout)
{
    free(layout->column_of);
    buffer_free(&layout->header);
}

bool header_delimiters(Records *records, const Format *format, char *delimiters, Problem *problem)
{
    Position start = records->next;
    Record first;
    RecordStatus status = records_next(records, &first, problem);
    bool is_declared = status == RECORD_READ && first.raw.length == strlen("sep=;") &&
                       span_starts_with(first.raw, "sep=") && first.raw.data[4] > 0 &&
                       !is_one_of(first.raw.data[4], "\"\\");
    memcpy(delimiters, USUAL_DELIMITERS, sizeof USUAL_DELIMITERS);
    if (format->delimiter || is_declared) {
        delimiters[0] = format->delimiter ? format->delimiter : first.raw.data[4];
        delimiters[1] = '\0';
    }
    if (!is_declared)
        records->next = start;
    return status != RECORD_FAILED;
}

RecordStatus header_next_candidate(Records *records, int *rows_seen, Record *record,
                                   Problem *problem)
{
    while (*rows_seen < HEADER_SEARCH_ROWS && records->next.offset < HEADER_SEARCH_BYTES) {
        RecordStatus status = records_next(records, record, problem);
        if (status == RECORD_END || status == RECORD_FAILED)
            return status;
        if (status == RECORD_READ && record_is_blank(record))
            continue;
        ++*rows_seen;
        if (status == RECORD_READ)
            return status;
    }
    return RECORD_END;
}

static int find_column(const Search *search, const Field *field)
{
    Span text = span_trimmed(field->text);
    Name key = name_key(text);
    int found = NO_COLUMN;
    for (int at = 0; at < search->table.count; at++) {
        if (strcmp(key.text, search->keys[at].text) != 0)
            continue;
        if (span_equals(text, span_of(search->table.columns[at].name)))
            return at;
        found = found == NO_COLUMN ? at : SEVERAL_COLUMNS;
    }
    return found;
}

static int count_matches(const Search *search, const Record *record)
{
    bool is_matched[MOST_COLUMNS] = {0};
    int matches = 0;
    for (int at = 0; at < record->field_count; at++) {
        int column = field_is_blank(&record->fields[at]) ? NO_COLUMN
                                                         : find_column(search, &record->fields[at]);
        matches += column == SEVERAL_COLUMNS || (column >= 0 && !is_matched[column]);
        if (column >= 0)
            is_matched[column] = true;
    }
    return matches;
}

/* The header is the first row that names the most columns. */
static bool choose_header(const Search *search, const char *delimiters, Candidate *best)
{
    Records *records = search->records;
    Position start = records->next;
    *best = (Candidate){.delimiter = delimiters[0]};
    for (const char *delimiter = delimiters; *delimiter; delimiter++) {
        records_set_delimiter(records, *delimiter);
        records->next = start;
        Record record;
        for (int rows = 0; best->matches < search->table.count;) {
            RecordStatus status = header_next_candidate(records, &rows, &record, search->problem);
            if (status == RECORD_FAILED)
                return false;
            if (status == RECORD_END)
                break;
            int matches = record.flaw ? 0 : count_matches(search, &record);
            if (matches > best->matches || (matches == best->matches && record.line < best->line))
                *best = (Candidate){matches, *delimiter, record.line};
        }
    }
    records_set_delimiter(records, best->delimiter);
    records->next = start;
    return true;
}

static bool complain_of_no_header(const Search *search)
{
    Record record;
    RecordStatus status;
    search->records->is_pinned = false;
    while ((status = records_next(search->records, &record, search->problem)) == RECORD_READ &&
           record_is_blank(&record))
        continue;
    if (status == RECORD_END)
        return complain(search->problem, 0, "the file is empty");
    if (status != RECORD_READ || !record_check_encoding(&record, search->problem))
        return false;
    return complain(search->problem, record.line,
                    "\"%s\" names no column of the table, and no header follows\n"
                    "Name an unusual separator with --delimiter. If the file has no header, "
                    "use --no-header.",
                    shown(record.raw).text);
}

static bool complain_of_unknown_name(const Search *search, const Record *header, Span name)
{
    Buffer names = {0};
    for (int at = 0; at < search->table.count && names.length < 600; at++) {
        buffer_add(&names, span_of(at > 0 ? ", " : ""));
        buffer_add(&names, span_of(search->table.columns[at].name));
    }
    bool may_be_several = false;
    for (size_t at = 0; at < name.length; at++)
        may_be_several |= is_one_of(name.data[at], USUAL_DELIMITERS ":~^");
    complain(search->problem, header->line,
             "the table has no column \"%s\"\nIts columns are %.*s%s%s", shown(name).text,
             (int) names.length, names.data, names.length < 600 ? "." : "...",
             may_be_several ? " Name the file's separator with --delimiter." : "");
    buffer_free(&names);
    return false;
}

static bool map_header(const Search *search, const Record *header)
{
    Layout *layout = search->layout;
    bool is_named[MOST_COLUMNS] = {0};
    layout->column_of = allocate((size_t) header->field_count, sizeof(int));
    layout->most_fields = header->field_count;
    layout->is_indented = header->field_count > 1;
    for (int at = 0; at < header->field_count; at++) {
        const Field *field = &header->fields[at];
        layout->column_of[at] = FIELD_UNNAMED;
        layout->is_indented &= at == 0 || field->is_indented;
        if (field_is_blank(field))
            continue;
        Span name = span_trimmed(field->text);
        int column = find_column(search, field);
        if (column == NO_COLUMN)
            return complain_of_unknown_name(search, header, name);
        if (column == SEVERAL_COLUMNS)
            return complain(search->problem, header->line,
                            "\"%s\" could mean several columns\nSpell it as the table does.",
                            shown(name).text);
        if (is_named[column])
            return complain(search->problem, header->line, "the header names column \"%s\" twice",
                            search->table.columns[column].name);
        is_named[column] = true;
        layout->column_of[at] =
            search->table.columns[column].is_generated ? FIELD_GENERATED : column;
        layout->least_fields = at + 1;
    }
    for (int at = 0; at < search->table.count; at++) {
        const Column *column = &search->table.columns[at];
        if (!is_named[at] && !column->has_default && !search->format->may_lack_columns)
            return complain(search->problem, header->line,
                            "the header lacks column \"%s\", which has no default\n"
                            "To leave such columns NULL, use --allow-missing.",
                            column->name);
    }
    layout->header_line = header->line;
    buffer_add(&layout->header, header->raw);
    return true;
}

/* Rows above the header are dropped, so none may be data: a full row whose numbers and dates are
 * where the table has them. */
static bool looks_like_data(const Search *search, const Record *record)
{
    const Layout *layout = search->layout;
    if (record->field_count < layout->least_fields || record->field_count > layout->most_fields)
        return false;
    bool has_evidence = false;
    for (int at = 0; at < record->field_count; at++) {
        if (layout->column_of[at] < 0 || field_is_blank(&record->fields[at]))
            continue;
        Kind kind = search->table.columns[layout->column_of[at]].kind;
        if (kind != KIND_INTEGER && kind != KIND_NUMBER && kind != KIND_DATE)
            continue;
        if (!value_looks_like_number_or_date(record->fields[at].text))
            return false;
        has_evidence = true;
    }
    int filled = 0;
    for (int at = 0; at < record->field_count; at++)
        filled += !field_is_blank(&record->fields[at]);
    return has_evidence && filled > 1 && 2 * filled > layout->least_fields;
}

static bool read_header(const Search *search, uint64_t header_line)
{
    Records *records = search->records;
    Position start = records->next;
    Record record = {0};
    for (int rows = 0; record.line != header_line;)
        if (header_next_candidate(records, &rows, &record, search->problem) != RECORD_READ ||
            !record_check_encoding(&record, search->problem))
            return false;
    if (!map_header(search, &record))
        return false;

    records->next = start;
    for (int rows = 0;;) {
        if (header_next_candidate(records, &rows, &record, search->problem) != RECORD_READ)
            return false;
        search->layout->has_title = rows > 1;
        if (record.line == header_line)
            return true;
        if (looks_like_data(search, &record))
            return complain(search->problem, record.line, "a row of data stands above the header");
    }
}

/* The fields are the table's columns in order. The first row shows the delimiter. */
static bool map_without_header(const Search *search, const char *delimiters)
{
    Records *records = search->records;
    Layout *layout = search->layout;
    layout->column_of = allocate((size_t) search->table.count, sizeof(int));
    for (int at = 0; at < search->table.count; at++)
        if (!search->table.columns[at].is_generated)
            layout->column_of[layout->least_fields++] = at;
    layout->most_fields = layout->least_fields;

    Position start = records->next;
    char chosen = delimiters[0];
    int fitting = 0;
    Record first = {0};
    for (const char *delimiter = delimiters; *delimiter; delimiter++) {
        records_set_delimiter(records, *delimiter);
        int rows = 0;
        RecordStatus status = header_next_candidate(records, &rows, &first, search->problem);
        records->next = start;
        if (status == RECORD_FAILED)
            return false;
        if (status == RECORD_END || first.flaw)
            continue;
        int count = first.field_count;
        count -= count > layout->least_fields && first.fields[count - 1].text.length == 0;
        if (count == layout->least_fields && fitting++ == 0)
            chosen = *delimiter;
    }
    records_set_delimiter(records, chosen);
    if (fitting == 1 || (fitting > 1 && layout->least_fields == 1) || !delimiters[1] ||
        first.line == 0)
        return true;
    return complain(search->problem, first.line,
                    "%s usual separator splits the row into the table's %d columns\n"
                    "Name the file's separator with --delimiter.",
                    fitting ? "more than one" : "no", layout->least_fields);
}

/* Some programs end each row with a delimiter. In a single row that could be a shifted value. */
static bool allow_closing_delimiter(const Search *search)
{
    Layout *layout = search->layout;
    Record record;
    int rows = 0;
    RecordStatus status;
    while ((status = header_next_candidate(search->records, &rows, &record, search->problem)) ==
           RECORD_READ)
        if (record.field_count != layout->most_fields + 1 ||
            record.fields[layout->most_fields].text.length > 0)
            return true;
    if (rows >= 2) {
        int *column_of = allocate((size_t) layout->most_fields + 1, sizeof(int));
        memcpy(column_of, layout->column_of, (size_t) layout->most_fields * sizeof(int));
        free(layout->column_of);
        layout->column_of = column_of;
        column_of[layout->most_fields++] = FIELD_UNNAMED;
        layout->least_fields = layout->most_fields;
    }
    return status != RECORD_FAILED;
}

static bool find_layout(const Search *search)
{
    char delimiters[sizeof USUAL_DELIMITERS];
    if (!header_delimiters(search->records, search->format, delimiters, search->problem))
        return false;
    if (search->format->lacks_header)
        return map_without_header(search, delimiters);
    Candidate best;
    if (!choose_header(search, delimiters, &best))
        return false;
    return best.matches > 0 ? read_header(search, best.line) : complain_of_no_header(search);
}

bool header_find(Records *records, const Format *format, Columns table, Layout *layout,
                 Problem *problem)
{
    *layout = (Layout){0};
    if (table.count > MOST_COLUMNS)
        return complain(problem, 0, "a table can have at most %d columns", MOST_COLUMNS);
    Search search = {records, format, table, allocate((size_t) table.count, sizeof(Name)),
                     layout,  problem};
    for (int at = 0; at < table.count; at++)
        search.keys[at] = name_key(span_of(table.columns[at].name));
    records_pin(records);
    bool found = find_layout(&search);
    Position first_row = records->next;
    found = found && allow_closing_delimiter(&search);
    records_return(records, first_row);
    free(search.keys);
    return found;
}
