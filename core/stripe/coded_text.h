/* coded_text.h: string blocks of the encoding DM_BLOCK_SYMBOLS.
 *
 * The strings of DM_STRETCH_ROWS rows are compressed as one text. A long loop without branches thus
 * expands them, and a few rows cost no more than their stretches. */
#ifndef DM_CODED_TEXT_H
#define DM_CODED_TEXT_H

#include "base/bytes.h"
#include "stripe/chunk.h"

/* Writes a chunk of plain strings anew, up to its records, and replaces those in `records`. Leaves
 * them and `tail` alone if that would save little. */
void dm_code_text(const DmChunk *plain, DmBuffer *coded, DmBlockRecord *records, DmChunkTail *tail,
                  DmArena *scratch);

/* The strings point into `scratch`. */
const DmString *dm_expand_text(const DmChunk *chunk, const DmBlock *block, const DmRow *selection,
                               uint32_t count, DmArena *scratch);

#endif
