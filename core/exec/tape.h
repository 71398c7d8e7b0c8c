/* tape.h: batches of rows in temporary files, read back in the order in which they were written.
 *
 * Ownership: a DmTape is a handle, and a zeroed one is empty. Its chunks last until it is dropped
 *            or the query ends. Writers and readers keep their buffers in the arenas given.
 * Threads:   a writer or a reader belongs to one. Many may read a tape that nobody writes. */
#ifndef DM_TAPE_H
#define DM_TAPE_H

#include "base/bytes.h"
#include "exec/operator.h"
#include "exec/spill_file.h"

typedef struct {
    DmSpillExtent *first;
    DmSpillExtent *last;
    uint64_t rows;
    uint64_t bytes;      /* before compression */
    uint64_t long_bytes; /* of the strings that are not inline */
} DmTape;

/* What a writer gathers before it writes. It grows with the memory limit. */
size_t dm_chunk_bytes(const DmOperator *op);

/* Moves the rows of `from` to the end of `into`. */
void dm_tape_splice(DmTape *into, DmTape *from);
void dm_tape_drop(const DmOperator *op, DmTape *tape);

typedef struct {
    const DmVector *vectors;
    uint32_t width;
    const DmRow *selection; /* NULL for all */
    uint32_t count;
    uint64_t label; /* comes back with the rows */
} DmTapeRows;

/* Starts zeroed, but for its buffer's arena. */
typedef struct {
    DmTape tape;
    DmBuffer buffer;
} DmTapeWriter;

/* The rows count as spilled by `op`. */
void dm_tape_write(DmTapeWriter *writer, DmOperator *op, DmWorker *worker, DmTapeRows rows);

/* Hands over all that has been written. The writer can then start another tape. */
DmTape dm_tape_finish(DmTapeWriter *writer, DmOperator *op, DmWorker *worker);

typedef struct {
    const DmType *types;
    uint32_t width;
    DmArena *arena; /* holds nothing else */
    const DmSpillExtent *next;
    const DmSpillExtent *last;
    DmReader chunk;
    /* The batch that was read last. It is valid until the next read. */
    DmVector *vectors;
    uint64_t label;
} DmTapeReader;

DmTapeReader dm_tape_open(DmTape tape, const DmType *types, uint32_t width, DmArena *arena);

/* Returns the next batch's row count, or 0 at the end. Small batches with one label are joined. */
uint32_t dm_tape_read(DmTapeReader *reader, const DmWorker *worker);

static inline bool dm_tape_has_ended(const DmTapeReader *reader)
{
    return !reader->next && reader->chunk.left_bytes == 0;
}

/* Writes each row to one of several tapes. */
#define DM_DEALT_BITS 6
#define DM_DEALT_TAPES (1 << DM_DEALT_BITS)
#define DM_NOT_DEALT DM_DEALT_TAPES

typedef struct {
    DmTapeWriter writers[DM_DEALT_TAPES];
} DmDealer;

DmDealer *dm_dealer_create(DmArena *arena, DmArena *buffer_arena);

/* `rows` has no selection, and `places` names each one's tape. Lists those that are DM_NOT_DEALT in
 * `left`, unless that is NULL, and returns how many they are. */
uint32_t dm_deal(DmDealer *dealer, DmOperator *op, DmWorker *worker, DmTapeRows rows,
                 const uint8_t *places, DmRow *left);

/* Writes out what is buffered. The writers' tapes are then whole, and their buffers are unused. */
void dm_dealer_flush(DmDealer *dealer, DmOperator *op, DmWorker *worker);

#endif
