/* shell_wire.h: what a shell asks of a segment, and the answers.
 *
 * A DAMSON_REQUEST_SHELL is a DamsonAsk, the table's name and the operands. Its reply is a
 * DamsonAnswer and the results. Every part takes a multiple of 8 bytes.
 *
 *   operation     operands                        results
 *   LOOK_UP       index, keys                     `count` times: row id, row (the last may be
 * empty) FETCH         `count` row ids                 for each a row, empty if it is not seen
 *   FOLLOW
 *   CHECK_SEEN
 *   RECHECK       index
 *   INSERT        row, `count` arbiter indexes    `count` indexes in doubt
 *   UPDATE        row                             old row, `count` indexes in doubt
 *   DELETE                                        old row
 *   LOCK                                          row
 *   UPDATE_TWIN   old row, row
 *   DELETE_TWIN   old row */
#ifndef DAMSON_SHELL_WIRE_H
#define DAMSON_SHELL_WIRE_H

#include "table/columns.h"

/* Past this, a lookup sends row ids alone. */
#define DAMSON_LOOKUP_BYTES ((size_t) 1 << 20)

typedef enum {
    DAMSON_LOOK_UP,
    DAMSON_FETCH,
    DAMSON_FOLLOW,     /* to the newest version that the snapshot sees */
    DAMSON_CHECK_SEEN, /* whether the snapshot sees the row, or this transaction made it */
    DAMSON_RECHECK,    /* a deferred unique constraint */
    DAMSON_INSERT,
    DAMSON_UPDATE,
    DAMSON_DELETE,
    DAMSON_LOCK,
    DAMSON_UPDATE_TWIN,
    DAMSON_DELETE_TWIN,
    DAMSON_OPERATION_COUNT
} DamsonOperation;

typedef enum {
    DAMSON_SEE_SNAPSHOT,
    DAMSON_SEE_ANY,
    DAMSON_SEE_SETTLED /* what is there once its writers have ended, as ON CONFLICT needs */
} DamsonSight;

typedef struct {
    int64 row_id;
    uint32 count;
    uint8 operation;
    uint8 sight;
    uint8 table_lock; /* for a read; any but the weakest keeps rows from being moved */
    bool keeps_ids;   /* later requests may name the rows that this one finds */
    uint8 lock_mode, wait_policy, lock_flags;
    bool moves_away;
    bool wants_old_row;
    uint8 unused[3];
} DamsonAsk;

typedef struct {
    int64 row_id;
    uint32 count;
    CommandId command; /* the coordinator's, for TM_SelfModified */
    uint8 result;      /* a TM_Result */
    uint8 lock_mode;
    bool traversed;
    uint8 unused[5];
} DamsonAnswer;

/* Values in a form that any node can read. Identical values give identical bytes. */
typedef struct {
    const char *data;
    size_t bytes; /* 0 for no row */
} DamsonImage;

/* These leave garbage in `arena` and in the current memory context. */
DmVector damson_vector_of(const DamsonCodec *codec, Datum value, bool is_null, DmArena *arena);
DamsonImage damson_image_of_values(const DamsonColumns *columns, const Datum *values,
                                   const bool *nulls, DmArena *arena);
DamsonImage damson_image_of(const DamsonColumns *columns, TupleTableSlot *slot, DmArena *arena);

/* The slot gets its own copy. */
void damson_image_to_slot(const DamsonColumns *columns, DamsonImage image, TupleTableSlot *slot,
                          DmArena *arena);

void damson_put_image(DmBuffer *buffer, DamsonImage image);
DamsonImage damson_get_image(DmReader *reader);

/* An index goes by its name. */
void damson_put_index(DmBuffer *buffer, Oid index);
Oid damson_get_index(DmReader *reader, Relation table);

#endif
