/* copy.h: one COPY statement, and which row it stumbled over. */
#ifndef LOAD_COPY_H
#define LOAD_COPY_H

#include "load/table.h"

typedef struct {
    PGconn *session;
    const Table *table;
    char *statement;
    uint64_t loaded_rows; /* by all that succeeded */
} Copy;

void copy_begin(Copy *copy);
void copy_send(Copy *copy, Span rows);

/* False if a row is at fault. The problem's line then counts this statement's rows from 1, or is 0
 * if the server names none. Any other error fails the load. */
bool copy_end(Copy *copy, Problem *problem);

#endif
