/* side_table.h: the extension's heap tables that describe cold rows: the directory and the marks.
 *
 * Their rows follow MVCC, savepoints and two-phase commit. They are read and written directly,
 * whatever the user's privileges. Each row starts with a storage and a key, which are indexed. */
#ifndef DAMSON_SIDE_TABLE_H
#define DAMSON_SIDE_TABLE_H

#include "access/genam.h"
#include "access/htup.h"
#include "storage/buf.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

typedef enum { DAMSON_DIRECTORY, DAMSON_MARKS } DamsonSideTable;

/* Names a table's present contents. TRUNCATE and rewrites give it another. */
typedef struct {
    Oid filenode;
    Oid tablespace; /* InvalidOid for the database's own */
} DamsonStorage;

DamsonStorage damson_storage(Relation table);
DamsonStorage damson_storage_at(const RelFileNode *node);

/* InvalidOid in a database without the extension. */
Oid damson_side_relid(DamsonSideTable side);
Relation damson_side_open(DamsonSideTable side, LOCKMODE lock);

/* A unique check reads the side tables while it holds an index page, where it must not wait for a
 * lock. So whoever is about to add index entries calls this first. */
void damson_side_lock_for_index(Relation table);

/* `values` has every column, the first two of which this fills in. */
ItemPointerData damson_side_insert(DamsonSideTable side, DamsonStorage storage, Datum *values,
                                   CommandId command);

typedef struct {
    Relation relation;
    LOCKMODE lock;
    SysScanDesc scan;
    HeapTuple tuple;
    SnapshotData not_dead;
} DamsonSideScan;

/* Yields the rows with keys from `low` to `high`, in order. Without a snapshot those are all that
 * any transaction can or could yet see. */
void damson_side_begin(DamsonSideScan *scan, DamsonSideTable side, DamsonStorage storage, int64 low,
                       int64 high, Snapshot snapshot, LOCKMODE lock);
const void *damson_side_next(DamsonSideScan *scan);
Buffer damson_side_buffer(const DamsonSideScan *scan);
void damson_side_end(DamsonSideScan *scan);

/* Who inserted or deleted a row, and what has become of that transaction. */
typedef enum { DAMSON_NOBODY, DAMSON_OURS, DAMSON_RUNNING, DAMSON_COMMITTED } DamsonFate;

typedef struct {
    DamsonFate fate; /* one that aborted is nobody */
    TransactionId xid;
    CommandId command; /* if it is ours */
} DamsonStamp;

DamsonFate damson_fate(TransactionId xid);
DamsonStamp damson_side_inserter(const DamsonSideScan *scan);
DamsonStamp damson_side_deleter(const DamsonSideScan *scan);

#endif
