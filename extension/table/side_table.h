/* side_table.h: the extension's heap tables that describe rows, such as the directory.
 *
 * Their rows follow MVCC, savepoints and two-phase commit. They are read and written directly,
 * whatever the user's privileges. Each row starts with a storage and a key, which are indexed. */
#ifndef DAMSON_SIDE_TABLE_H
#define DAMSON_SIDE_TABLE_H

#include "access/genam.h"
#include "access/htup.h"
#include "executor/tuptable.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "compat/calls.h"

typedef enum {
    DAMSON_DIRECTORY,
    DAMSON_MARKS,
    DAMSON_CHANGES, /* these two have rows only during an online rewrite */
    DAMSON_ORIGINS,
    DAMSON_SIDE_TABLE_COUNT
} DamsonSideTable;

/* Names a table's present contents. TRUNCATE and rewrites give it another. */
typedef struct {
    Oid filenode;
    Oid tablespace; /* InvalidOid for the database's own */
} DamsonStorage;

DamsonStorage damson_storage(Relation table);
DamsonStorage damson_storage_at(const RelFileLocator *node);

/* InvalidOid in a database without the extension. */
Oid damson_side_relid(DamsonSideTable side);

/* DROP EXTENSION may take them, or their indexes, before it takes the tables. */
bool damson_side_tables_exist(void);

Relation damson_side_open(DamsonSideTable which, LOCKMODE lock);

/* A unique check reads the side tables while it holds an index page, where it must not wait for a
 * lock. So whoever is about to add index entries calls this first. */
void damson_side_lock_for_index(Relation table);

/* A row inserted by this command is seen by all at once, and no rollback takes it back. */
#define DAMSON_FROZEN_COMMAND InvalidCommandId

/* `values` has every column, the first two of which this fills in. */
void damson_side_insert(DamsonSideTable side, DamsonStorage storage, Datum *values,
                        CommandId command);

/* The row is dead as soon as its transaction has ended. */
void damson_side_insert_transient(DamsonSideTable side, DamsonStorage storage, Datum *values);

typedef struct {
    Relation relation;
    Relation index;
    DamsonStorage storage;
    IndexScanDesc scan;
    TupleTableSlot *slot;
    SnapshotData not_dead;
} DamsonSideScan;

/* Without a snapshot, a scan yields all rows that any transaction can or could yet see. The lock is
 * kept until the transaction ends. */
void damson_side_begin(DamsonSideScan *scan, DamsonSideTable side, DamsonStorage storage,
                       Snapshot snapshot, LOCKMODE lock);

/* Starts over on the rows with keys from `low` to `high`. They come in order, from either end. */
void damson_side_seek(DamsonSideScan *scan, int64 low, int64 high);
const void *damson_side_next(DamsonSideScan *scan);
const void *damson_side_previous(DamsonSideScan *scan);
void damson_side_end(DamsonSideScan *scan);

void damson_side_delete(const DamsonSideScan *scan);

/* Deletes the rows with keys from `low` to `high`, but those of other running transactions. */
void damson_side_remove(DamsonSideTable side, DamsonStorage storage, int64 low, int64 high);

/* Calls `change` on the scan's row, which is changed in place: no rollback undoes that. It runs
 * under the page's lock, on a copy. */
void damson_side_overwrite(const DamsonSideScan *scan, void (*change)(void *row, void *argument),
                           void *argument);

/* Who inserted or deleted a row, and what has become of that transaction. */
typedef enum { DAMSON_NOBODY, DAMSON_OURS, DAMSON_RUNNING, DAMSON_COMMITTED } DamsonFate;

typedef struct {
    DamsonFate fate; /* one that aborted is nobody */
    TransactionId xid;
    CommandId command; /* if it is ours */
} DamsonStamp;

/* Whether it is ours or committed. */
static inline bool damson_is_done(DamsonStamp stamp)
{
    return stamp.fate == DAMSON_OURS || stamp.fate == DAMSON_COMMITTED;
}

/* Whether every snapshot, present and future, sees it. */
bool damson_is_seen_by_all(DamsonStamp stamp);

DamsonFate damson_fate(TransactionId xid);
DamsonStamp damson_side_inserter(const DamsonSideScan *scan);
DamsonStamp damson_side_deleter(const DamsonSideScan *scan);

#endif
