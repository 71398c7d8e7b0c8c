#include "load/create.h"

#include "load/reader/new_header.h"
#include "load/reader/survey.h"
#include "load/report.h"

static Columns columns_of(File *file, Converter converter, const Format *file_format)
{
    NewHeader header;
    Problem problem;
    if (!new_header_find((Input){file_open(file), converter, file_format}, &header, &problem))
        fail_in_file(file->name, &problem);
    file_close(file);
    Column *columns = allocate((size_t) header.count, sizeof *columns);
    for (int at = 0; at < header.count; at++)
        columns[at] = (Column){.name = header.names[at].text, .kind = KIND_TEXT};
    return (Columns){columns, header.count};
}

const char *create_statement(PGconn *session, const char *sql_name, Files files,
                             Converter converter, const Format *file_format)
{
    progress_begin("Receiving", 0);
    for (int at = 0; at < files.count; at++)
        file_make_rereadable(&files.files[at]);
    Columns table = columns_of(&files.files[0], converter, file_format);

    Findings *findings = allocate((size_t) table.count, sizeof *findings);
    progress_begin("Choosing types", files_total_bytes(files));
    for (File *file = files.files; file < files.files + files.count; file++) {
        Reader reader;
        Problem problem;
        if (!reader_open(&reader, (Input){file_open(file), converter, file_format}, table,
                         &problem) ||
            !survey_rows(&reader, findings, &problem))
            fail_in_file(file->name, &problem);
        reader_close(&reader);
        file_close(file);
    }

    Buffer statement = {0};
    buffer_add(&statement, span_of(format("CREATE TABLE %s (", sql_name)));
    for (int at = 0; at < table.count; at++)
        buffer_add(&statement, span_of(format("%s\n    %s %s", at > 0 ? "," : "",
                                              session_quote(session, table.columns[at].name),
                                              survey_type(&findings[at]).text)));
    buffer_add(&statement, span_of("\n) USING damson"));
    buffer_add_byte(&statement, '\0');
    return statement.data;
}
