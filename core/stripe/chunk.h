/* chunk.h: a chunk in memory, for the files that check, decode and filter it. */
#ifndef DM_CHUNK_H
#define DM_CHUNK_H

#include "stripe/packed.h"
#include "stripe/symbols.h"

/* Strings are built with loads of a fixed size, which may pass the end of the last one. */
#define DM_STRING_SLACK_BYTES 16

struct DmChunk {
    const char *path; /* for errors */
    DmType type;
    uint32_t rows;
    const char *data; /* aligned to a line, and followed by DM_STRING_SLACK_BYTES */
    size_t bytes;

    const DmBlockRecord *blocks;
    const DmString *entries;
    uint32_t entry_count;
    uint64_t dictionary_id;
    const DmSymbols *symbols;
};

/* One block, with its offsets resolved. */
typedef struct {
    const DmBlockRecord *record;
    uint32_t rows;
    const uint64_t *nulls;  /* if only some rows are NULL */
    const uint64_t *starts; /* if it has runs */
    DmPacked packed;        /* a value per row or per run */
} DmBlock;

static inline uint32_t dm_stretch_count(uint32_t block_rows)
{
    return (block_rows + DM_STRETCH_ROWS - 1) / DM_STRETCH_ROWS;
}

/* Where a DM_BLOCK_SYMBOLS lists its stretches. */
static inline size_t dm_stretches_at(const DmBlockRecord *block, uint32_t rows)
{
    return block->values_at + dm_packed_bytes(dm_block_width(block), rows);
}

_Noreturn void dm_stripe_refuse(const char *path, const char *why);

/* Given the first group of fields, checks the data (invariant 4) and fills in the second. */
void dm_chunk_open(DmChunk *chunk, DmArena *arena);

DmBlock dm_chunk_block(const DmChunk *chunk, uint32_t block);

/* The selected integers of a packed or run block, as `base` plus their distance from its minimum.
 * `values` has room for `count` rounded up to 64. */
void dm_block_integers(const DmBlock *block, const DmRow *selection, uint32_t count, int64_t base,
                       uint32_t value_bytes, void *values);

/* Makes the selected strings of a list laid out as DM_BLOCK_BYTES. */
void dm_strings_from_list(const char *data, uint32_t list_at, const DmRow *selection,
                          uint32_t count, DmString *strings);

#endif
