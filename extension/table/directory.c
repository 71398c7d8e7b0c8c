#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/placement.h"
#include "table/directory.h"
#include "table/removal.h"
#include "table/stripe_files.h"

#define ENTRY_VERSION 1
#define ENTRY_COLUMNS 6
#define TALLY_ID 0

/* As a heap tuple holds the columns, none of which is ever NULL. */
typedef struct {
    Oid filenode;
    Oid tablespace;
    int64 stripe_id;
    int64 rows;
    int64 bytes;
    int32 version;
} Entry;

typedef struct {
    Relation directory;
    LOCKMODE lock;
    SysScanDesc scan;
    Oid tablespace;
    HeapTuple tuple;
} EntryScan;

PG_FUNCTION_INFO_V1(damson_guard_directory);

Datum damson_guard_directory(PG_FUNCTION_ARGS)
{
    ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("the stripe directory cannot be changed directly"));
}

static Oid find_relation(const char *name)
{
    Oid schema = get_namespace_oid(DAMSON_NAME, true);
    return OidIsValid(schema) ? get_relname_relid(name, schema) : InvalidOid;
}

/* The access method is the proof that the schema is the extension's. */
Oid damson_directory_relid(void)
{
    if (!OidIsValid(get_am_oid(DAMSON_NAME, true)))
        return InvalidOid;
    return find_relation("_stripes");
}

static Oid index_relid(void)
{
    return find_relation("_stripes_filenode");
}

static Relation open_directory(LOCKMODE lock)
{
    Oid relid = damson_directory_relid();
    if (!OidIsValid(relid))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("table \"damson._stripes\" does not exist"));
    return table_open(relid, lock);
}

static const Entry *entry_of(HeapTuple tuple)
{
    const Entry *entry = (const Entry *) GETSTRUCT(tuple);
    if (entry->version != ENTRY_VERSION)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("stripe directory entry has unknown version %d", entry->version));
    return entry;
}

DamsonStorage damson_storage(Relation table)
{
    Oid tablespace = table->rd_node.spcNode;
    return (DamsonStorage){.filenode = table->rd_node.relNode,
                           .tablespace =
                               tablespace == MyDatabaseTableSpace ? InvalidOid : tablespace};
}

/* DROP EXTENSION may take the index before it takes the tables. */
static EntryScan begin_scan(Relation table, Snapshot snapshot, LOCKMODE lock)
{
    DamsonStorage storage = damson_storage(table);
    Relation directory = open_directory(lock);
    Oid index = index_relid();
    ScanKeyData key;
    ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(storage.filenode));
    return (EntryScan){
        .directory = directory,
        .lock = lock,
        .scan = systable_beginscan(directory, index, OidIsValid(index), snapshot, 1, &key),
        .tablespace = storage.tablespace};
}

static const Entry *next_entry(EntryScan *scan)
{
    while ((scan->tuple = systable_getnext(scan->scan))) {
        const Entry *entry = entry_of(scan->tuple);
        if (entry->tablespace == scan->tablespace)
            return entry;
    }
    return NULL;
}

static void end_scan(EntryScan *scan)
{
    systable_endscan(scan->scan);
    table_close(scan->directory, scan->lock == AccessShareLock ? AccessShareLock : NoLock);
}

int damson_compare_stripe_ids(const void *a, const void *b)
{
    uint64 a_id = *(const uint64 *) a;
    uint64 b_id = *(const uint64 *) b;
    return (a_id > b_id) - (a_id < b_id);
}

static int compare_stripes(const void *a, const void *b)
{
    return damson_compare_stripe_ids(&((const DmStripeFile *) a)->id,
                                     &((const DmStripeFile *) b)->id);
}

DmStripeFile *damson_visible_stripes(Relation table, Snapshot snapshot, uint32 *count)
{
    uint32 capacity = 16;
    DmStripeFile *files = palloc(capacity * sizeof *files);
    *count = 0;
    EntryScan scan = begin_scan(table, snapshot, AccessShareLock);
    for (const Entry *entry; (entry = next_entry(&scan));) {
        if (entry->stripe_id == TALLY_ID)
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("the rows of table \"%s\" are on the segments",
                           RelationGetRelationName(table)));
        if (*count == capacity) {
            capacity *= 2;
            files = repalloc(files, capacity * sizeof *files);
        }
        files[(*count)++] = (DmStripeFile){.path = damson_stripe_path(entry->stripe_id),
                                           .id = entry->stripe_id,
                                           .bytes = entry->bytes,
                                           .rows = (uint32) entry->rows};
    }
    end_scan(&scan);
    qsort(files, *count, sizeof *files, compare_stripes);
    return files;
}

/* Not an MVCC snapshot, which would make a serializable transaction depend on what it plans. */
double damson_row_estimate(Relation table)
{
    double rows = 0;
    EntryScan scan = begin_scan(table, SnapshotSelf, AccessShareLock);
    for (const Entry *entry; (entry = next_entry(&scan));)
        rows += (double) entry->rows;
    end_scan(&scan);
    return rows;
}

static void add_entry(DamsonStorage storage, CommandId command, uint64 id, uint64 rows,
                      uint64 bytes)
{
    Datum values[ENTRY_COLUMNS] = {ObjectIdGetDatum(storage.filenode),
                                   ObjectIdGetDatum(storage.tablespace),
                                   UInt64GetDatum(id),
                                   UInt64GetDatum(rows),
                                   UInt64GetDatum(bytes),
                                   Int32GetDatum(ENTRY_VERSION)};
    bool nulls[ENTRY_COLUMNS] = {0};
    Relation directory = open_directory(RowExclusiveLock);
    Relation index = index_open(index_relid(), RowExclusiveLock);
    HeapTuple tuple = heap_form_tuple(RelationGetDescr(directory), values, nulls);
    heap_insert(directory, tuple, command, 0, NULL);
    index_insert(index, values, nulls, &tuple->t_self, directory, UNIQUE_CHECK_NO, false,
                 BuildIndexInfo(index));
    index_close(index, NoLock);
    table_close(directory, NoLock);
}

void damson_directory_add_stripe(DamsonStorage storage, CommandId command, uint64 id, uint32 rows,
                                 uint64 bytes)
{
    add_entry(storage, command, id, rows, bytes);
    damson_remove_on_abort(id);
}

void damson_directory_add_tally(DamsonStorage storage, CommandId command, uint64 rows)
{
    add_entry(storage, command, TALLY_ID, rows, 0);
}

void damson_directory_merge_tallies(Relation table)
{
    uint64 rows = 0;
    CommandCounterIncrement();
    EntryScan scan = begin_scan(table, SnapshotSelf, RowExclusiveLock);
    for (const Entry *entry; (entry = next_entry(&scan));) {
        if (entry->stripe_id == TALLY_ID) {
            rows += entry->rows;
            simple_heap_delete(scan.directory, &scan.tuple->t_self);
        }
    }
    end_scan(&scan);
    if (rows > 0)
        damson_directory_add_tally(damson_storage(table), GetCurrentCommandId(true), rows);
}

void damson_directory_clear(Relation table)
{
    CommandCounterIncrement(); /* ON COMMIT actions come without one after the last write */
    EntryScan scan = begin_scan(table, SnapshotSelf, RowExclusiveLock);
    for (const Entry *entry; (entry = next_entry(&scan));) {
        if (entry->stripe_id != TALLY_ID)
            damson_remove_on_commit(entry->stripe_id);
        simple_heap_delete(scan.directory, &scan.tuple->t_self);
    }
    end_scan(&scan);
}

static bool is_dead(TableScanDesc scan, HeapTuple tuple, TransactionId horizon)
{
    Buffer buffer = ((HeapScanDesc) scan)->rs_cbuf;
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    HTSV_Result state = HeapTupleSatisfiesVacuum(tuple, horizon, buffer);
    LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
    return state == HEAPTUPLE_DEAD;
}

void damson_directory_mark_needed(const uint64 *ids, uint32 count, bool *needed)
{
    Relation directory = open_directory(AccessShareLock);
    TransactionId horizon = GetOldestNonRemovableTransactionId(directory);
    TableScanDesc scan = table_beginscan(directory, SnapshotAny, 0, NULL);
    for (HeapTuple tuple; (tuple = heap_getnext(scan, ForwardScanDirection));) {
        const uint64 *found = bsearch(&entry_of(tuple)->stripe_id, ids, count, sizeof *ids,
                                      damson_compare_stripe_ids);
        if (found && !is_dead(scan, tuple, horizon))
            needed[found - ids] = true;
    }
    table_endscan(scan);
    table_close(directory, AccessShareLock);
}
