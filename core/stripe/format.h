/* format.h: the records of a stripe file. docs/stripe-format.md shows how they fit together.
 *
 * Invariants:
 *  1. Every byte but the magic is under one checksum, which is verified before the byte is used.
 *  2. The trailer has the same shape in every version, and the checksum covers the version, so
 *     that a newer file is told apart from a damaged one.
 *  3. A file is accepted only with the id, size and row count that the directory has for it.
 *  4. A checksum proves nothing about the writer. Each offset and count is checked as its footer
 *     or chunk is read, and codes are clamped, so no file makes a decoder leave its buffers.
 *  5. A block's minimum and maximum bound its values that are not NULL; a group's bound its
 * blocks'.
 *  6. A NULL row of an integer block repeats a neighbour, so it widens no range and breaks no run.
 *  7. A dictionary holds exactly the chunk's distinct values, in byte order.
 *  8. Any row of a block can be decoded without the others, or but for those of its stretch. */
#ifndef DM_STRIPE_FORMAT_H
#define DM_STRIPE_FORMAT_H

#include "stripe/stripe.h"

#define DM_STRIPE_MAGIC "DMSTRIPE"
#define DM_STRIPE_VERSION 1
#define DM_GROUP_BLOCKS (DM_GROUP_ROWS / DM_BATCH_ROWS)

/* Each part of a chunk starts on a cache line. */
#define DM_LINE_BYTES 64

_Static_assert(DM_BATCH_ROWS == 2048 && DM_SKETCH_REGISTERS == 1024, "fixed by the stripe format");

typedef struct {
    uint32_t version;
    uint32_t footer_bytes;
    uint64_t checksum; /* of the footer and the two fields above */
    char magic[8];
} DmStripeTrailer;

/* The footer is this, a DmColumnRecord per column, a DmChunkRecord per group and column, and a
 * uint64_t row count per group. */
typedef struct {
    uint64_t stripe_id;
    uint32_t column_count;
    uint32_t group_count;
} DmFooterHead;

typedef struct {
    uint64_t offset;
    uint64_t bytes;
    uint64_t checksum;
} DmExtent;

typedef struct {
    uint32_t id;
    uint16_t kind;
    uint16_t scale; /* of DM_DECIMAL; else 0 */
    DmExtent sketch;
} DmColumnRecord;

typedef struct {
    DmExtent extent;
    int64_t min; /* above max if all rows are NULL; meaningful if dm_kind_has_bounds */
    int64_t max;
} DmChunkRecord;

typedef enum {
    DM_BLOCK_NULLS = 0,  /* nothing: every row is NULL */
    DM_BLOCK_PACKED = 1, /* each row's distance from the minimum; see packed.h */
    DM_BLOCK_RUNS = 2,   /* a bitmap of the rows that start a run, then a packed value per run */
    DM_BLOCK_BYTES = 3, /* uint32_t positions in the chunk: each row's start, then the last's end */
    DM_BLOCK_SYMBOLS =
        4 /* each row's length, packed; then such positions of each stretch's codes */
} DmBlockEncoding;

#define DM_STRETCH_ROWS 32

#define DM_RUNS_MAX_WIDTH 32

/* A chunk ends with one of these per block, and a DmChunkTail. */
typedef struct {
    int64_t min;
    int64_t max;
    uint32_t values_at;
    uint32_t nulls_at; /* a bitmap, if only some rows are NULL */
    uint16_t null_count;
    uint16_t run_count;
    uint16_t encoding;
    uint16_t scale; /* of the decimals that stand in for numerics */
} DmBlockRecord;

typedef struct {
    uint32_t entry_count; /* 0 without a dictionary */
    uint32_t entries_at;  /* laid out as DM_BLOCK_BYTES */
    uint32_t symbols_at;  /* a DmSymbols; 0 for none */
    uint32_t unused;
} DmChunkTail;

_Static_assert(sizeof(DmStripeTrailer) == 24 && sizeof(DmFooterHead) == 16 &&
                   sizeof(DmColumnRecord) == 32 && sizeof(DmChunkRecord) == 40 &&
                   sizeof(DmBlockRecord) == 32 && sizeof(DmChunkTail) == 16,
               "records have no padding");

static inline bool dm_kind_has_bounds(DmKind kind)
{
    return kind == DM_BOOL || dm_kind_is_integral(kind);
}

static inline uint32_t dm_block_count(uint32_t group_rows)
{
    return (group_rows + DM_BATCH_ROWS - 1) / DM_BATCH_ROWS;
}

static inline uint32_t dm_block_rows(uint32_t group_rows, uint32_t block)
{
    return DM_MIN(group_rows - block * DM_BATCH_ROWS, DM_BATCH_ROWS);
}

/* The bits that a distance from the block's minimum takes. */
static inline uint32_t dm_block_width(const DmBlockRecord *block)
{
    uint64_t span = (uint64_t) block->max - (uint64_t) block->min;
    return span == 0 ? 0 : 64 - (uint32_t) __builtin_clzll(span);
}

#define DM_BITMAP_WORDS (DM_BATCH_ROWS / 64)

static inline size_t dm_bitmap_bytes(uint32_t rows)
{
    return dm_align((rows + 7) / 8, DM_LINE_BYTES);
}

static inline uint32_t dm_bitmap_at(const uint64_t *bitmap, uint32_t row)
{
    return (bitmap[row / 64] >> (row % 64)) & 1;
}

#endif
