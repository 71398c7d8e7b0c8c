/* bytes.h: writing and reading little-endian records.
 *
 * Failure: a reader never leaves its range; short input raises DM_DATA_CORRUPTED. */
#ifndef DM_BYTES_H
#define DM_BYTES_H

#include "base/arena.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stored formats are little-endian");

typedef struct {
    DmArena *arena;
    char *data; /* moves as it grows */
    size_t length;
    size_t capacity;
} DmBuffer;

/* Adds `bytes` of room and returns where they start. */
void *dm_buffer_extend(DmBuffer *buffer, size_t bytes);
void dm_put_bytes(DmBuffer *buffer, const void *source, size_t bytes);
void dm_put_u32(DmBuffer *buffer, uint32_t value);
void dm_put_u64(DmBuffer *buffer, uint64_t value);
void dm_put_text(DmBuffer *buffer, const char *text); /* may be NULL */

typedef struct {
    const char *next;
    size_t left_bytes;
    const char *subject; /* for errors: "plan", or a file's description */
} DmReader;

/* Results point into the input. */
const void *dm_get_bytes(DmReader *reader, size_t bytes);
uint32_t dm_get_u32(DmReader *reader);
uint64_t dm_get_u64(DmReader *reader);
const char *dm_get_text(DmReader *reader);
_Noreturn void dm_reader_refuse(const DmReader *reader, const char *why);

#endif
