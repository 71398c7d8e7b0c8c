/* batch.h: the rows of one COPY statement, and the lines that they came from.
 *
 * Rows stream to the server, whose error tells the row. Where a bad row must not end the load, or
 * the server may name the wrong one, they go under a savepoint and are also kept. After an error
 * they are then sent again in pieces, until the bad row stands alone. */
#ifndef LOAD_BATCH_H
#define LOAD_BATCH_H

#include "load/copy.h"
#include "load/rejects.h"

typedef struct {
    Copy copy;
    Rejects *rejects;
    bool is_kept;
    Buffer rows; /* the caller appends each row here, and then calls batch_add */
    size_t row_count;
    size_t sent_bytes;
    Buffer origins;
    Buffer bad_rows;  /* refused by the reader; they wait so that all rejects come in order */
    Buffer originals; /* the rows as the files have them, and the reader's reasons */
} Batch;

Batch batch_open(PGconn *session, const Table *table, Rejects *rejects);

/* The statement for the rows that follow. The batch takes it over. */
void batch_use_statement(Batch *batch, char *statement);

void batch_add(Batch *batch, const char *file, uint64_t line, Span original);
void batch_add_bad_row(Batch *batch, const char *file, const Problem *problem, Span original);

/* Returns once every row so far is loaded or rejected. */
void batch_finish(Batch *batch);

#endif
