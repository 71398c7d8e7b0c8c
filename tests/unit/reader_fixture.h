/* reader_fixture.h: runs the reader of "damson load" on bytes, and checks what comes out. */
#ifndef READER_FIXTURE_H
#define READER_FIXTURE_H

#include "check.h"
#include "reader/new_header.h"
#include "reader/survey.h"

static const Column sale[] = {{"id", KIND_INTEGER, .has_default = false},
                              {"shop_name", KIND_TEXT, .has_default = false},
                              {"sold_on", KIND_DATE, .has_default = false},
                              {"amount", KIND_NUMBER, .rounds_thousandths = true},
                              {"paid", KIND_BOOLEAN, .has_default = true}};
static const Columns table = {sale, COUNT_OF(sale)};

typedef struct {
    Span rest;
    size_t most_bytes; /* for each read */
} Feed;

static inline ssize_t feed(void *context, char *into, size_t capacity)
{
    Feed *source = context;
    size_t bytes = source->rest.length < capacity ? source->rest.length : capacity;
    bytes = bytes < source->most_bytes ? bytes : source->most_bytes;
    memcpy(into, source->rest.data, bytes);
    source->rest = span_from(source->rest, bytes);
    return (ssize_t) bytes;
}

static inline Span contents(const Buffer *buffer)
{
    return (Span){buffer->data ? buffer->data : "", buffer->length};
}

/* Appends the rows and the problems. Returns whether the file was read to its end. */
static inline bool transcribe(Span bytes, size_t most_bytes, const Format *format, Buffer *out)
{
    Feed source = {bytes, most_bytes};
    Reader reader;
    Problem problem = {0};
    Record record;
    ReadStatus status = READ_ROW;
    if (!reader_open(&reader, (Input){{feed, &source}, {0}, format}, table, &problem))
        status = READ_FAILED;
    while (status < READ_END) {
        size_t start = out->length;
        status = reader_next_row(&reader, &record, out, &problem);
        Span row = span_from(contents(out), start);
        if (status == READ_ROW) {
            CHECK(!utf8_first_invalid(row) && !span_has(row, '\r'));
            CHECK(memchr(row.data, '\n', row.length) == row.data + row.length - 1);
        } else {
            CHECK(row.length == 0 && (status == READ_END || problem.message[0] != '\0'));
        }
        if (status == READ_BAD_ROW)
            buffer_add(out, span_of(problem.message));
    }
    if (status == READ_FAILED)
        buffer_add(out, span_of(problem.message));
    reader_close(&reader);
    return status == READ_END;
}

static inline void choose_types(Span bytes, const Format *format)
{
    Feed source = {bytes, SIZE_MAX};
    Input input = {{feed, &source}, {0}, format};
    NewHeader header;
    Problem problem;
    if (new_header_find(input, &header, &problem)) {
        Column *columns = allocate((size_t) header.count, sizeof *columns);
        Findings *findings = allocate((size_t) header.count, sizeof *findings);
        for (int at = 0; at < header.count; at++)
            columns[at].name = header.names[at].text;
        Reader reader;
        source.rest = bytes;
        if (reader_open(&reader, input, (Columns){columns, header.count}, &problem) &&
            survey_rows(&reader, findings, &problem))
            for (int at = 0; at < header.count; at++)
                CHECK(survey_type(&findings[at]).text[0] != '\0');
        reader_close(&reader);
        free(columns);
        free(findings);
    }
    free(header.names);
}

/* Takes the low 8 bits. */
static inline Format format_from_flags(uint64_t flags)
{
    return (Format){.decimal = flags & 1 ? ',' : 0,
                    .date_order = flags & 2 ? ORDER_DMY : 0,
                    .has_escapes = (flags & 12) == 0,
                    .lacks_header = (flags & 112) == 0,
                    .encoding_is_given = (flags & 128) != 0};
}

/* The reader must survive any bytes, and must not care how they arrive. */
static inline void check_file(Span bytes, const Format *format)
{
    Buffer whole = {0}, trickled = {0};
    transcribe(bytes, SIZE_MAX, format, &whole);
    transcribe(bytes, 1, format, &trickled);
    CHECK(span_equals(contents(&whole), contents(&trickled)));
    choose_types(bytes, format);
    buffer_free(&whole);
    buffer_free(&trickled);
}

#endif
