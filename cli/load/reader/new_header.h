/* new_header.h: finds the header of a file that has no table yet, from the shape of its rows. */
#ifndef READER_NEW_HEADER_H
#define READER_NEW_HEADER_H

#include "names.h"
#include "reader.h"

typedef struct {
    Name *names; /* the caller frees them, also after a failure */
    int count;
} NewHeader;

/* A reader for columns of these names then finds the same header. */
bool new_header_find(Input input, NewHeader *header, Problem *problem);

#endif
