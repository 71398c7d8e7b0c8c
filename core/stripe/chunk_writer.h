/* chunk_writer.h: encodes one column's chunks, one after another.
 *
 * Each block is encoded as it fills, while it is still in the CPU's cache. Strings are laid out
 * plainly, and encoded again with a dictionary or symbols at the end of the chunk if that pays.
 *
 * Ownership: the writer lives in the arena given to dm_chunk_writer_init. `scratch` is reset by
 *            the caller, but only when a block or the chunk has just ended. */
#ifndef DM_CHUNK_WRITER_H
#define DM_CHUNK_WRITER_H

#include "base/bytes.h"
#include "stripe/format.h"

typedef struct {
    DmType type;
    DmArena *scratch;
    DmSketch sketch; /* of all its chunks */

    DmBuffer chunk;
    DmBlockRecord blocks[DM_GROUP_BLOCKS];
    uint32_t rows;

    /* The open block: int64_t, DmNumeric, or for strings their uint32_t positions in the chunk. */
    void *staged;
    uint8_t nulls[DM_BATCH_ROWS];
    uint32_t staged_count;
} DmChunkWriter;

void dm_chunk_writer_init(DmChunkWriter *writer, DmType type, DmArena *arena, DmArena *scratch);

/* The bytes of the strings among these rows. */
size_t dm_string_vector_bytes(const DmVector *vector, uint32_t count);

/* The rows must fit in the open block. */
void dm_chunk_writer_add(DmChunkWriter *writer, const DmVector *vector, uint32_t count);

/* Returns the chunk, which is valid until the next call, and sets the record's size and bounds. */
const char *dm_chunk_writer_finish(DmChunkWriter *writer, DmChunkRecord *record);

#endif
