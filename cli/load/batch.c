#include "load/batch.h"

#include <stdlib.h>

#include "load/report.h"

enum {
    SEND_BYTES = 128 * 1024,
    /* libpq hears of an error only at the end of a COPY, so even a stream is cut now and then. */
    STREAM_BYTES = 1 << 30,
    MEMORY_BYTES = 32 << 20,
    PIECE_AFTER_BAD_ROW = 2048,
};

/* A stream has an origin only where a row is not on the line after the previous one. */
typedef struct {
    size_t row;
    const char *file;
    uint64_t line;
    uint32_t text_end; /* in `rows` */
    uint32_t original_start;
    uint32_t original_bytes;
} Origin;

static Origin *origins_in(const Buffer *list)
{
    return (Origin *) list->data;
}

static size_t count_in(const Buffer *list)
{
    return list->length / sizeof(Origin);
}

Batch batch_open(PGconn *session, const Table *table, Rejects *rejects)
{
    Batch batch = {.copy = {session, table},
                   .rejects = rejects,
                   .is_kept = rejects->limit > 0 || rejects->output || table->has_late_checks};
    buffer_reserve(&batch.originals, 0);
    return batch;
}

void batch_use_statement(Batch *batch, char *statement)
{
    if (batch->copy.statement && strcmp(batch->copy.statement, statement) != 0)
        batch_finish(batch);
    free(batch->copy.statement);
    batch->copy.statement = statement;
}

static void add_origin(Batch *batch, Buffer *list, const char *file, uint64_t line, Span original)
{
    Origin origin = {.row = batch->row_count,
                     .file = file,
                     .line = line,
                     .text_end = (uint32_t) batch->rows.length,
                     .original_start = (uint32_t) batch->originals.length,
                     .original_bytes = batch->rejects->output ? (uint32_t) original.length : 0};
    buffer_add(&batch->originals, (Span){original.data, origin.original_bytes});
    buffer_add(list, (Span){(const char *) &origin, sizeof origin});
}

static bool is_full(const Batch *batch)
{
    return batch->sent_bytes >= STREAM_BYTES || batch->rows.length + batch->origins.length +
                                                        batch->bad_rows.length +
                                                        batch->originals.length >=
                                                    MEMORY_BYTES;
}

static void begin_copy(Batch *batch)
{
    if (batch->is_kept)
        session_run(batch->copy.session, "SAVEPOINT piece");
    copy_begin(&batch->copy);
}

static bool end_copy(Batch *batch, Problem *problem)
{
    bool loaded = copy_end(&batch->copy, problem);
    if (batch->is_kept)
        session_run(batch->copy.session,
                    loaded ? "RELEASE piece" : "ROLLBACK TO piece; RELEASE piece");
    return loaded;
}

static Span unsent_rows(const Batch *batch)
{
    return span_from((Span){batch->rows.data, batch->rows.length},
                     batch->is_kept ? batch->sent_bytes : 0);
}

static void send_rows(Batch *batch)
{
    if (batch->sent_bytes == 0)
        begin_copy(batch);
    Span rows = unsent_rows(batch);
    copy_send(&batch->copy, rows);
    batch->sent_bytes += rows.length;
    if (!batch->is_kept)
        batch->rows.length = 0;
}

static bool follows_last_row(const Batch *batch, const char *file, uint64_t line)
{
    if (batch->row_count == 0)
        return false;
    const Origin *last = &origins_in(&batch->origins)[count_in(&batch->origins) - 1];
    return last->file == file && last->line + (batch->row_count - last->row) == line;
}

void batch_add(Batch *batch, const char *file, uint64_t line, Span original)
{
    if (batch->is_kept || !follows_last_row(batch, file, line))
        add_origin(batch, &batch->origins, file, line, original);
    batch->row_count++;
    if (unsent_rows(batch).length >= SEND_BYTES)
        send_rows(batch);
    if (is_full(batch))
        batch_finish(batch);
}

void batch_add_bad_row(Batch *batch, const char *file, const Problem *problem, Span original)
{
    add_origin(batch, &batch->bad_rows, file, problem->line, original);
    buffer_add(&batch->originals, (Span){problem->message, strlen(problem->message) + 1});
    size_t allowed = (size_t) (batch->rejects->limit - batch->rejects->count);
    if (count_in(&batch->bad_rows) > allowed || is_full(batch))
        batch_finish(batch);
}

static Span original_of(const Batch *batch, const Origin *origin)
{
    return (Span){batch->originals.data + origin->original_start, origin->original_bytes};
}

/* Rejects the reader's bad rows that come before the given row. */
static void reject_waiting(Batch *batch, size_t *done, size_t row)
{
    for (; *done < count_in(&batch->bad_rows); ++*done) {
        const Origin *origin = &origins_in(&batch->bad_rows)[*done];
        if (origin->row > row)
            return;
        Span original = original_of(batch, origin);
        Problem problem;
        complain(&problem, origin->line, "%s", original.data + original.length);
        rejects_add(batch->rejects, origin->file, &problem, original);
    }
}

static _Noreturn void fail_at_origin(const Batch *batch, Problem problem)
{
    const Origin *first = origins_in(&batch->origins);
    const Origin *origin = first + count_in(&batch->origins) - 1;
    if (problem.line == 0 || problem.line > batch->row_count) {
        problem.line = 0;
        fail_in_file(first->file == origin->file ? first->file
                                                 : format("%s to %s", first->file, origin->file),
                     &problem);
    }
    size_t row = problem.line - 1;
    while (origin->row > row)
        origin--;
    problem.line = origin->line + (row - origin->row);
    fail_in_file(origin->file, &problem);
}

static bool try_piece(Batch *batch, size_t first, size_t count, Problem *problem)
{
    const Origin *origins = origins_in(&batch->origins);
    size_t start = first > 0 ? origins[first - 1].text_end : 0;
    begin_copy(batch);
    copy_send(&batch->copy,
              (Span){batch->rows.data + start, origins[first + count - 1].text_end - start});
    return end_copy(batch, problem);
}

/* The row that the server names is only a suspect: it is rejected once it has failed alone, after
 * all rows before it. Where the suspicion was wrong, the piece is halved. */
static void send_in_pieces(Batch *batch, uint64_t named_row, size_t *waiting_done)
{
    const size_t nobody = SIZE_MAX;
    size_t piece = (batch->row_count + 1) / 2;
    size_t suspect = named_row >= 1 && named_row <= batch->row_count ? named_row - 1 : nobody;
    for (size_t next = 0; next < batch->row_count;) {
        size_t end = suspect == nobody ? next + piece : suspect == next ? next + 1 : suspect;
        size_t count = (end < batch->row_count ? end : batch->row_count) - next;
        Problem problem;
        if (try_piece(batch, next, count, &problem)) {
            piece = piece < batch->row_count ? 2 * piece : piece;
            suspect = suspect == next ? nobody : suspect;
            next += count;
        } else if (count == 1) {
            const Origin *origin = &origins_in(&batch->origins)[next];
            reject_waiting(batch, waiting_done, next++);
            problem.line = origin->line;
            rejects_add(batch->rejects, origin->file, &problem, original_of(batch, origin));
            piece = PIECE_AFTER_BAD_ROW;
            suspect = nobody;
        } else if (suspect == nobody && problem.line >= 1 && problem.line <= count) {
            suspect = next + problem.line - 1;
        } else {
            piece = count / 2;
            suspect = nobody;
        }
    }
}

void batch_finish(Batch *batch)
{
    size_t waiting_done = 0;
    Problem problem;
    if (batch->row_count > 0)
        send_rows(batch);
    if (batch->row_count > 0 && !end_copy(batch, &problem)) {
        if (!batch->is_kept)
            fail_at_origin(batch, problem);
        send_in_pieces(batch, problem.line, &waiting_done);
    }
    reject_waiting(batch, &waiting_done, batch->row_count);
    batch->row_count = batch->sent_bytes = 0;
    batch->rows.length = batch->origins.length = 0;
    batch->bad_rows.length = batch->originals.length = 0;
}
