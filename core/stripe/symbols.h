/* symbols.h: compresses text by giving one byte to each of its commonest runs of up to eight.
 *
 * The idea is FSST's (Boncz, Neumann and Leis, 2020). Here every byte that the text has gets a
 * symbol of its own, so there is no escape, and expanding has no branch.
 *
 * Ownership: a coder lives in the given arena. */
#ifndef DM_SYMBOLS_H
#define DM_SYMBOLS_H

#include "base/arena.h"

#define DM_SYMBOL_COUNT 256
#define DM_SYMBOL_BYTES 8 /* at most; text is followed by as many that may be read */

/* As it is stored. */
typedef struct {
    uint64_t bytes[DM_SYMBOL_COUNT];
    uint8_t lengths[DM_SYMBOL_COUNT];
} DmSymbols;

typedef struct DmCoder DmCoder;

/* `present` has a 1 for each byte that is to be coded, and those of the sample are among them.
 * Returns NULL if the sample would not shrink by a third. */
DmCoder *dm_coder_train(const uint8_t present[256], const char *sample, size_t bytes,
                        DmArena *arena);
const DmSymbols *dm_coder_symbols(const DmCoder *coder);

typedef struct {
    const char *text;
    const char *end;
    uint8_t *codes; /* has room for a code for each byte, and moves past those that it gets */
} DmCoding;

/* Takes two texts at once, since each symbol's lookup must wait for the one before. */
void dm_coder_compress(const DmCoder *coder, DmCoding *first, DmCoding *second);

/* Expanding may write this far past the text. */
#define DM_EXPANSION_SLACK_BYTES 2112

/* Returns whether the codes make exactly `bytes` of text. No length is above DM_SYMBOL_BYTES. */
bool dm_symbols_expand(const DmSymbols *symbols, const uint8_t *codes, size_t count, char *text,
                       size_t bytes);

#endif
