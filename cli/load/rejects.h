/* rejects.h: what becomes of bad rows. */
#ifndef LOAD_REJECTS_H
#define LOAD_REJECTS_H

#include <stdio.h>

#include "load/files.h"

typedef struct {
    int limit;
    int count;
    const char *path;
    FILE *output; /* NULL if they are only reported */
} Rejects;

/* Refuses a path that is one of the files. */
Rejects rejects_open(int limit, const char *path, Files files);

/* Fails the load if the row is one too many. */
void rejects_add(Rejects *rejects, const char *file, const Problem *problem, Span row);

/* Call before the commit, so that no bad row can be lost with the file. */
void rejects_close(Rejects *rejects);

#endif
