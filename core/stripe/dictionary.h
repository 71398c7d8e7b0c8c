/* dictionary.h: finds the sorted distinct values of a string chunk, if they are few enough.
 *
 * Ownership: everything lives in the given arena, and the entries point into the plain chunk. */
#ifndef DM_DICTIONARY_H
#define DM_DICTIONARY_H

#include "stripe/chunk.h"

typedef struct {
    DmString *entries;
    uint32_t entry_count;
    uint16_t *codes; /* for each row; meaningless where it is NULL */
} DmDictionary;

/* Reads a chunk that has no dictionary. Returns false if one would not pay. */
bool dm_dictionary_build(const DmChunk *plain, DmDictionary *dictionary, DmArena *arena);

#endif
