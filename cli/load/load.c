/* load.c: "damson load". The reader makes rows of the files, and batches take them to the server,
 * all in one transaction. Every failure ends the process, which rolls it back. */
#include <inttypes.h>

#include "commands.h"
#include "load/batch.h"
#include "load/create.h"
#include "load/reader/reader.h"
#include "load/report.h"

static char *copy_statement(const char *file, const Table *table, const Layout *layout)
{
    Buffer names = {0};
    for (int at = 0; at < layout->most_fields; at++) {
        if (layout->column_of[at] < 0)
            continue;
        buffer_add(&names, span_of(names.length > 0 ? ", " : ""));
        buffer_add(&names, span_of(table->sql_column_names[layout->column_of[at]]));
    }
    if (names.length == 0)
        fail_load("%s has only generated columns", file);
    char *statement =
        format("COPY %s (%.*s) FROM STDIN", table->sql_name, (int) names.length, names.data);
    buffer_free(&names);
    return statement;
}

static void load_file(Batch *batch, File *file, Converter converter, const Format *file_format)
{
    const Table *table = batch->copy.table;
    Reader reader;
    Problem problem;
    if (!reader_open(&reader, (Input){file_open(file), converter, file_format}, table->columns,
                     &problem))
        fail_in_file(file->name, &problem);
    batch_use_statement(batch, copy_statement(file->name, table, &reader.layout));

    Record record;
    for (ReadStatus status;
         (status = reader_next_row(&reader, &record, &batch->rows, &problem)) != READ_END;) {
        if (status == READ_ROW)
            batch_add(batch, file->name, record.line, record.raw);
        else if (status == READ_BAD_ROW)
            batch_add_bad_row(batch, file->name, &problem, record.raw);
        else
            fail_in_file(file->name, &problem);
    }
    if (reader.layout.has_title)
        report_note("%s: the lines above this header are taken as a title",
                    describe_place(file->name, reader.layout.header_line));
    if (reader.conventions.literal_null_line)
        report_note("%s: the word NULL is taken as text; \"--null NULL\" makes it a missing value",
                    describe_place(file->name, reader.conventions.literal_null_line));
    reader_close(&reader);
    file_close(file);
}

/* The reader sends ISO dates, but arrays and ranges reach the server as they are. Under YMD it
 * refuses 04/03/2025 instead of guessing. */
static void begin(PGconn *session, const LoadOptions *options)
{
    unsigned order = options->format.date_order;
    session_run(session, format("BEGIN; SET LOCAL datestyle = %s", order == ORDER_DMY   ? "dmy"
                                                                   : order == ORDER_MDY ? "mdy"
                                                                                        : "ymd"));
    if (options->reject_limit > 0)
        session_run(session, "SET CONSTRAINTS ALL IMMEDIATE");
}

static void print_summary(const Batch *batch)
{
    uint64_t rows = batch->copy.loaded_rows;
    const Rejects *rejects = batch->rejects;
    printf("Loaded %" PRIu64 " row%s into %s.", rows, rows == 1 ? "" : "s",
           batch->copy.table->sql_name);
    if (rejects->count > 0)
        printf(" Rejected %d%s.", rejects->count,
               rejects->path ? format(": see \"%s\"", rejects->path) : "");
    putchar('\n');
}

void command_load(const Options *options)
{
    const LoadOptions *flags = &options->load;
    const char *name = options->rest[1];
    if (!name || name[0] == '\0')
        fail_usage("\"load\" needs a table");
    Files files = files_find(options->rest + 2);
    PGconn *session = session_open(options->folder);
    Converter converter = converter_open(options->folder, flags->encoding);

    const char *sql_name = table_find(session, name);
    if (sql_name && flags->creates)
        fail_load("table %s already exists\nLeave out --create to add to it.", sql_name);
    if (!sql_name && !flags->creates)
        fail_load("table \"%s\" does not exist\n--create makes it from the file.", name);
    Rejects rejects = rejects_open(flags->reject_limit, flags->rejects_path, files);
    const char *definition = NULL;
    if (flags->creates) {
        sql_name = table_new_name(session, name);
        definition = create_statement(session, sql_name, files, converter, &flags->format);
    }

    begin(session, flags);
    if (definition)
        session_run(session, definition);
    Table table = table_describe(session, sql_name);
    Batch batch = batch_open(session, &table, &rejects);
    progress_begin("Loading", files_total_bytes(files));
    for (int at = 0; at < files.count; at++)
        load_file(&batch, &files.files[at], converter, &flags->format);
    batch_finish(&batch);
    rejects_close(&rejects);
    session_commit(session);
    converter_close(converter);
    PQfinish(session);

    if (definition)
        printf("%s;\n", definition);
    print_summary(&batch);
}
