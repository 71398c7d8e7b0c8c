/* unpack.h: undoes gzip and zstd. The first bytes tell which, not the file's name. */
#ifndef READER_UNPACK_H
#define READER_UNPACK_H

#include <sys/types.h>

#include "bytes.h"

/* Works like read(2): returns 0 at the end, and -1 with errno set. */
typedef struct {
    ssize_t (*read)(void *context, char *into, size_t capacity);
    void *context;
} Source;

typedef struct Unpacker Unpacker;

Unpacker *unpack_open(Source source);
void unpack_close(Unpacker *unpacker);

/* Returns 0 only at the end of a complete archive, and -1 with a problem. */
ssize_t unpack_read(Unpacker *unpacker, char *into, size_t capacity, Problem *problem);

#endif
