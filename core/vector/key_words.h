/* key_words.h: key values as 64-bit words, the first step of both hash.c and placement.c. */
#ifndef DM_KEY_WORDS_H
#define DM_KEY_WORDS_H

#include "vector/vector.h"

/* The words that placement.h defines, which are a stored format. NULL rows get arbitrary ones. */
void dm_key_words(const DmVector *key, uint32_t count, uint64_t *words);

#endif
