/* capture.h: the log of a table's changed rows, which its writers keep while it has a shadow copy.
 *
 * The log is the side table damson._changes, so an entry commits with the change that it records.
 * It names rows by their ids (tid.h), and holds no values. See rewrite/README.md. */
#ifndef DAMSON_CAPTURE_H
#define DAMSON_CAPTURE_H

#include "table/directory.h"

/* Each shadow copy has a schema of its own. pg_dump leaves out those whose names start with pg_. */
#define DAMSON_SHADOW_PREFIX "pg_damson_"

/* Each level includes those before it. A stored format. */
typedef enum {
    DAMSON_CAPTURE_NOTHING,
    DAMSON_CAPTURE_ENDS,    /* writers log the versions that they delete or update */
    DAMSON_CAPTURE_ALL,     /* and those that they add */
    DAMSON_CAPTURE_MIRRORED /* and apply their own entries to the shadow before they commit */
} DamsonCapture;

/* A stored format. */
typedef enum { DAMSON_ROW_ENDED, DAMSON_ROW_ADDED } DamsonChangeKind;

/* Cheap. It belongs to the table's storage, so TRUNCATE ends it. */
DamsonCapture damson_capture(Relation table);

/* On this node. To raise it from nothing, the caller holds ShareUpdateExclusiveLock. */
void damson_set_capture(Relation table, DamsonCapture level);

/* Whether a log or a shadow's origins name the table's rows, so that they must not be moved. */
bool damson_rows_are_pinned(Relation table);

/* Removes what a capture that has ended left behind. The caller holds ShareUpdateExclusiveLock. */
void damson_drop_stale_changes(Relation table);

/* Every write path calls one of these. They do nothing unless the level asks for it. `rows` has a
 * bit for each row of the block that holds the cold row `number`. */
void damson_capture_row(Relation table, DamsonChangeKind kind, const ItemPointerData *tid,
                        CommandId command);
void damson_capture_ended_block(Relation table, uint64 number, const uint64 *rows,
                                CommandId command);
void damson_capture_stripe(Relation table, const DamsonEntry *entry, CommandId command);

/* On the coordinator: notes that this transaction writes the table, wherever its rows are. The
 * second returns, once, the OIDs of those that were being captured. */
void damson_note_captured_write(Relation table);
List *damson_take_captured_tables(void);

typedef struct {
    int64 first; /* a row id */
    uint32 count;
    const uint64 *rows; /* NULL if they are consecutive; else the bits of the block from `first` */
} DamsonChange;

typedef enum { DAMSON_KEEP_CHANGE, DAMSON_TAKE_CHANGE, DAMSON_STOP } DamsonVerdict;

/* Visits the entries that `snapshot` sees, or with SnapshotSelf this transaction's own. Those that
 * are taken are deleted. */
void damson_visit_changes(Relation table, DamsonChangeKind kind, Snapshot snapshot,
                          DamsonVerdict (*visit)(void *state, const DamsonChange *change),
                          void *state);

#endif
