/* batch_wire.h: up to DM_BATCH_ROWS rows as bytes, column by column, for another node.
 * Batches can follow one another in a buffer. */
#ifndef DM_BATCH_WIRE_H
#define DM_BATCH_WIRE_H

#include "base/bytes.h"
#include "vector/vector.h"

/* Appends the `count` selected rows. Each batch takes a multiple of 8 bytes. */
void dm_batch_write(DmBuffer *buffer, const DmVector *vectors, uint32_t vector_count,
                    const DmRow *selection, uint32_t count);

/* The same for a network: integers get as narrow as their range allows, and strings that have codes
 * travel once each. Returns about how many bytes dm_batch_write would have taken. */
size_t dm_batch_encode(DmBuffer *buffer, const DmVector *vectors, uint32_t vector_count,
                       const DmRow *selection, uint32_t count);

/* Reads one batch from input aligned to 8 bytes, checks it against `types` (decimals may stand in
 * for numerics) and returns its row count. The vectors point into the input and the arena. */
uint32_t dm_batch_read(DmReader *reader, const DmType *types, uint32_t vector_count,
                       DmVector *vectors, DmArena *arena);

#endif
