/* block_encode.h: appends the parts of one block to a chunk, and notes them in its record.
 *
 * `nulls` has a byte per row. The record's null_count is set before, and is less than `count`. */
#ifndef DM_BLOCK_ENCODE_H
#define DM_BLOCK_ENCODE_H

#include "base/bytes.h"
#include "stripe/format.h"

/* Pads the chunk with zeros to a whole line, and returns its length. */
uint32_t dm_chunk_align(DmBuffer *chunk);

/* Appends the positions of a list of `count` values, and returns where they are. */
uint32_t dm_encode_list(DmBuffer *chunk, const uint32_t *positions, uint32_t count);

void dm_encode_nulls(DmBuffer *chunk, const uint8_t *nulls, uint32_t count, DmBlockRecord *record);

/* Overwrites `values`. */
void dm_encode_integers(DmBuffer *chunk, int64_t *values, const uint8_t *nulls, uint32_t count,
                        DmBlockRecord *record);

#endif
