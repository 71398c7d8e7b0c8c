/* marks.h: the side table damson._marks, which says what has happened to cold rows.
 *
 * A mark stands for a heap tuple's xmax and ctid: it deletes or locks its row, as of the
 * transaction and command that inserted it. A batch mark covers rows of one stripe within one
 * block. */
#ifndef DAMSON_MARKS_H
#define DAMSON_MARKS_H

#include "nodes/lockoptions.h"

#include "table/side_table.h"
#include "table/tid.h"

#define DAMSON_BLOCK_WORDS (DAMSON_COLD_ROWS_PER_BLOCK / 64)

/* A stored format. */
typedef enum {
    DAMSON_MARK_LOCK,
    DAMSON_MARK_DELETE,
    DAMSON_MARK_MOVE, /* to another partition or segment */
    DAMSON_MARK_UPDATE
} DamsonMarkKind;

typedef struct {
    DamsonMarkKind kind;
    LockTupleMode mode;
    ItemPointerData successor; /* of an update; a batch's are consecutive cold rows from this one */
    DamsonStamp stamp;         /* only `command` is given when adding */
} DamsonMark;

static inline bool damson_bit_is_set(const uint64 *bits, uint64 at)
{
    return bits && (bits[at / 64] >> at % 64 & 1);
}

static inline void damson_set_bit(uint64 *bits, uint64 at)
{
    bits[at / 64] |= (uint64) 1 << at % 64;
}

/* Checking a row's marks and adding one must happen under one hold of its block's lock. Nobody may
 * wait for a transaction meanwhile. */
void damson_lock_cold_block(Relation table, uint64 number);
void damson_unlock_cold_block(Relation table, uint64 number);

void damson_add_mark(Relation table, uint64 number, const DamsonMark *mark);

/* `rows` has a bit for each row of the block that holds row `number`. */
void damson_add_batch_mark(Relation table, uint64 number, const uint64 *rows,
                           const DamsonMark *mark);

/* The mark that ends this version of the row. Its stamp is nobody's if there is none. `locks`, if
 * given, gets the DamsonMarks of running transactions, ours included, that lock the row. */
DamsonMark damson_ending_mark(Relation table, uint64 number, List **locks);

/* `rows` has a bit for each row of the block that starts at row `block_start`. */
typedef void (*DamsonMarkVisitor)(void *state, const DamsonMark *mark, uint64 block_start,
                                  const uint64 *rows);

/* Visits the marks of the blocks that hold rows `first` to `last`, in the order of blocks. With a
 * snapshot those are the ending marks that it sees, and they come without stamps. Without one they
 * are all that have not aborted, and the locks that are still held. */
void damson_visit_marks(Relation table, uint64 first, uint64 last, Snapshot snapshot,
                        DamsonMarkVisitor visit, void *state);

/* As without a snapshot, for a few rows of one block: it skips the other rows' single marks. */
void damson_visit_marks_of(Relation table, const uint64 *numbers, uint32 count,
                           DamsonMarkVisitor visit, void *state);

/* Deletes the marks of whole blocks. The caller's lock on the table or the block keeps out writers.
 */
void damson_remove_marks(Relation table, uint64 first, uint64 last);

#endif
