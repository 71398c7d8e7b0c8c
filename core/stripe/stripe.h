/* stripe.h: reads a stripe.
 *
 * A stripe is an immutable file of row groups. A group holds one chunk per column, which is the
 * unit of reading, of checksums and of dictionaries. A chunk is cut into blocks of DM_BATCH_ROWS
 * rows, which are the unit of decoding. Only a group's last block is short.
 *
 * Ownership: stripes and chunks live in the arena that they were made in.
 * Threads:   any may read one DmStripe at once. A chunk belongs to one.
 * Failure:   damage raises DM_DATA_CORRUPTED, and the message names the file. */
#ifndef DM_STRIPE_H
#define DM_STRIPE_H

#include "stripe/sketch.h"
#include "vector/vector.h"

#define DM_GROUP_ROWS (16 * DM_BATCH_ROWS) /* at most */

/* What the stripe directory knows about a stripe. Opening checks the file against it. */
typedef struct {
    const char *path;
    uint64_t id;
    uint64_t bytes;
    uint32_t rows;
} DmStripeFile;

typedef struct DmStripe DmStripe;
typedef struct DmChunk DmChunk;

/* Opens the file for reading. The caller closes the descriptor. */
int dm_stripe_file_open(const DmStripeFile *file);

/* Reads the footer. The result keeps `file`, but not the descriptor. */
DmStripe *dm_stripe_read(const DmStripeFile *file, int descriptor, DmArena *arena);

uint32_t dm_stripe_group_count(const DmStripe *stripe);
uint32_t dm_stripe_group_rows(const DmStripe *stripe, uint32_t group);

/* The position of the column with this id, or -1. Raises if it is stored as another type. */
int32_t dm_stripe_find_column(const DmStripe *stripe, uint32_t id, DmType type);

/* The ends of a group's values, if the column is integral or boolean: `low` is above `high` if all
 * are NULL. For other columns, the ends of all integers. Reads nothing. */
void dm_stripe_group_bounds(const DmStripe *stripe, uint32_t group, uint32_t position, int64_t *low,
                            int64_t *high);

void dm_stripe_read_sketch(const DmStripe *stripe, int descriptor, uint32_t position,
                           DmSketch *sketch);

DmChunk *dm_chunk_read(const DmStripe *stripe, int descriptor, uint32_t group, uint32_t position,
                       DmArena *arena);

/* Below, `selection` picks `count` of the block's rows; NULL picks all, and `count` is then the
 * block's size. `kept` has room for DM_BATCH_ROWS, and may be `selection` itself. */

/* The selected values, densely, with codes if the chunk has a dictionary. The result points into
 * `scratch` and into the chunk. */
DmVector dm_chunk_decode(const DmChunk *chunk, uint32_t block, const DmRow *selection,
                         uint32_t count, DmArena *scratch);

bool dm_chunk_has_nulls(const DmChunk *chunk, uint32_t block);

/* Keeps the rows of an integral column within [low, high], and returns how many they are. Tries
 * the block's minimum and maximum first, then compares without decoding. */
uint32_t dm_chunk_select_range(const DmChunk *chunk, uint32_t block, int64_t low, int64_t high,
                               const DmRow *selection, uint32_t count, DmRow *kept);

/* Keeps the rows whose bits are clear, in a bitmap where the block's start at bit `first`. Reads a
 * word past the block's last. */
uint32_t dm_select_unset(const uint64_t *bitmap, uint32_t first, uint32_t block_rows,
                         const DmRow *selection, uint32_t count, DmRow *kept);

/* The sorted distinct values of a string chunk, or NULL if it has no dictionary. */
const DmString *dm_chunk_dictionary(const DmChunk *chunk, uint32_t *entry_count);

/* Keeps the rows whose code has a 1 in `wanted`, which has a byte per entry. A NULL row is kept
 * if `keep_nulls`. */
uint32_t dm_chunk_select_codes(const DmChunk *chunk, uint32_t block, const uint8_t *wanted,
                               bool keep_nulls, const DmRow *selection, uint32_t count,
                               DmRow *kept);

#endif
