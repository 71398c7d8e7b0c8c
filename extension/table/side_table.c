#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/placement.h"
#include "compat/calls.h"
#include "table/side_table.h"

#define MOST_COLUMNS 8

typedef struct {
    const char *name;
    const char *index_name;
    Oid relid; /* these two are a cache */
    Oid index_relid;
} SideTable;

static SideTable sides[] = {[DAMSON_DIRECTORY] = {.name = "_stripes", .index_name = "_stripes_key"},
                            [DAMSON_MARKS] = {.name = "_marks", .index_name = "_marks_key"},
                            [DAMSON_CHANGES] = {.name = "_changes", .index_name = "_changes_key"},
                            [DAMSON_ORIGINS] = {.name = "_origins", .index_name = "_origins_key"}};

PG_FUNCTION_INFO_V1(damson_guard_side_table);

Datum damson_guard_side_table(PG_FUNCTION_ARGS)
{
    ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("Damson's internal tables cannot be changed directly"));
}

DamsonStorage damson_storage_at(const RelFileLocator *node)
{
    return (DamsonStorage){.filenode = node->relNumber,
                           .tablespace =
                               node->spcOid == MyDatabaseTableSpace ? InvalidOid : node->spcOid};
}

DamsonStorage damson_storage(Relation table)
{
    return damson_storage_at(&table->rd_locator);
}

static void forget_relids(Datum unused, Oid relid)
{
    for (SideTable *side = sides; side < sides + lengthof(sides); side++)
        if (!OidIsValid(relid) || relid == side->relid || relid == side->index_relid)
            side->relid = side->index_relid = InvalidOid;
}

/* The access method is the proof that the schema is the extension's. */
static SideTable look_up(DamsonSideTable which)
{
    static bool follows_invalidations;
    SideTable side = sides[which];
    if (OidIsValid(side.relid) && OidIsValid(side.index_relid))
        return side;
    if (!follows_invalidations) {
        CacheRegisterRelcacheCallback(forget_relids, (Datum) 0);
        follows_invalidations = true;
    }
    Oid schema = OidIsValid(get_am_oid(DAMSON_NAME, true)) ? get_namespace_oid(DAMSON_NAME, true)
                                                           : InvalidOid;
    side.relid = get_relname_relid(side.name, schema);
    side.index_relid = get_relname_relid(side.index_name, schema);
    sides[which] = side;
    return side;
}

Oid damson_side_relid(DamsonSideTable side)
{
    return look_up(side).relid;
}

static bool exists(SideTable side)
{
    return OidIsValid(side.relid) && OidIsValid(side.index_relid);
}

bool damson_side_tables_exist(void)
{
    for (DamsonSideTable side = 0; side < DAMSON_SIDE_TABLE_COUNT; side++)
        if (!exists(look_up(side)))
            return false;
    return true;
}

Relation damson_side_open(DamsonSideTable which, LOCKMODE lock)
{
    SideTable side = look_up(which);
    if (!exists(side))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("table \"damson.%s\" or its index does not exist", side.name));
    return table_open(side.relid, lock);
}

static Relation open_index(DamsonSideTable side, LOCKMODE lock)
{
    return index_open(look_up(side).index_relid, lock);
}

void damson_side_lock_for_index(Relation table)
{
    static LocalTransactionId locked_in = InvalidLocalTransactionId;
    static SubTransactionId locked_under;
    if (!table->rd_rel->relhasindex ||
        (locked_in == damson_own_transaction() && locked_under == GetCurrentSubTransactionId()))
        return;
    for (DamsonSideTable side = DAMSON_DIRECTORY; side <= DAMSON_MARKS; side++) {
        table_close(damson_side_open(side, AccessShareLock), NoLock);
        index_close(open_index(side, AccessShareLock), NoLock);
    }
    locked_in = damson_own_transaction();
    locked_under = GetCurrentSubTransactionId();
}

/* REINDEX CONCURRENTLY keeps copies of the index, under its name with a suffix. */
static void add_entries(DamsonSideTable side, Relation relation, Datum *values, bool *nulls,
                        ItemPointer tid)
{
    const char *name = sides[side].index_name;
    List *indexes = RelationGetIndexList(relation);
    ListCell *cell;
    foreach (cell, indexes) {
        Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);
        if (index->rd_index->indisready &&
            strncmp(RelationGetRelationName(index), name, strlen(name)) == 0)
            index_insert(index, values, nulls, tid, relation, UNIQUE_CHECK_NO, false, NULL);
        index_close(index, NoLock);
    }
    list_free(indexes);
}

static void insert(DamsonSideTable side, DamsonStorage storage, Datum *values, CommandId command,
                   bool transient)
{
    bool nulls[MOST_COLUMNS] = {0};
    values[0] = ObjectIdGetDatum(storage.filenode);
    values[1] = ObjectIdGetDatum(storage.tablespace);
    Relation relation = damson_side_open(side, RowExclusiveLock);
    HeapTuple tuple = heap_form_tuple(RelationGetDescr(relation), values, nulls);
    heap_insert(relation, tuple, command, command == DAMSON_FROZEN_COMMAND ? HEAP_INSERT_FROZEN : 0,
                NULL);
    add_entries(side, relation, values, nulls, &tuple->t_self);
    TM_FailureData failure;
    if (transient && heap_delete(relation, &tuple->t_self, command + 1, InvalidSnapshot, true,
                                 &failure, false) != TM_Ok)
        elog(ERROR, "could not delete a new row of \"%s\"", RelationGetRelationName(relation));
    heap_freetuple(tuple);
    table_close(relation, NoLock);
}

void damson_side_insert(DamsonSideTable side, DamsonStorage storage, Datum *values,
                        CommandId command)
{
    insert(side, storage, values, command, false);
}

void damson_side_insert_transient(DamsonSideTable side, DamsonStorage storage, Datum *values)
{
    insert(side, storage, values, FirstCommandId, true);
}

void damson_side_begin(DamsonSideScan *scan, DamsonSideTable side, DamsonStorage storage,
                       Snapshot snapshot, LOCKMODE lock)
{
    scan->relation = damson_side_open(side, lock);
    scan->index = open_index(side, AccessShareLock);
    scan->storage = storage;
    if (snapshot == NULL) {
        InitNonVacuumableSnapshot(scan->not_dead, GlobalVisTestFor(scan->relation));
        snapshot = &scan->not_dead;
    }
    scan->scan = index_beginscan(scan->relation, scan->index, snapshot, NULL, 4, 0);
    scan->slot = table_slot_create(scan->relation, NULL);
}

void damson_side_seek(DamsonSideScan *scan, int64 low, int64 high)
{
    ScanKeyData keys[4];
    ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(scan->storage.filenode));
    ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(scan->storage.tablespace));
    ScanKeyInit(&keys[2], 3, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(low));
    ScanKeyInit(&keys[3], 3, BTLessEqualStrategyNumber, F_INT8LE, Int64GetDatum(high));
    index_rescan(scan->scan, keys, lengthof(keys), NULL, 0);
}

static HeapTuple tuple_of(const DamsonSideScan *scan)
{
    return ((HeapTupleTableSlot *) scan->slot)->tuple;
}

static Buffer buffer_of(const DamsonSideScan *scan)
{
    return ((BufferHeapTupleTableSlot *) scan->slot)->buffer;
}

static const void *step(DamsonSideScan *scan, ScanDirection direction)
{
    CHECK_FOR_INTERRUPTS();
    return index_getnext_slot(scan->scan, direction, scan->slot) ? GETSTRUCT(tuple_of(scan)) : NULL;
}

const void *damson_side_next(DamsonSideScan *scan)
{
    return step(scan, ForwardScanDirection);
}

const void *damson_side_previous(DamsonSideScan *scan)
{
    return step(scan, BackwardScanDirection);
}

void damson_side_end(DamsonSideScan *scan)
{
    ExecDropSingleTupleTableSlot(scan->slot);
    index_endscan(scan->scan);
    index_close(scan->index, NoLock);
    table_close(scan->relation, NoLock);
}

void damson_side_delete(const DamsonSideScan *scan)
{
    simple_heap_delete(scan->relation, &scan->slot->tts_tid);
}

void damson_side_remove(DamsonSideTable side, DamsonStorage storage, int64 low, int64 high)
{
    DamsonSideScan scan;
    damson_side_begin(&scan, side, storage, SnapshotSelf, RowExclusiveLock);
    damson_side_seek(&scan, low, high);
    while (damson_side_next(&scan))
        damson_side_delete(&scan);
    damson_side_end(&scan);
}

/* The scan's pin keeps the row at its place in the page. */
void damson_side_overwrite(const DamsonSideScan *scan, void (*change)(void *row, void *argument),
                           void *argument)
{
    Buffer buffer = buffer_of(scan);
    ptrdiff_t offset = (char *) GETSTRUCT(tuple_of(scan)) - BufferGetPage(buffer);
    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    GenericXLogState *record = GenericXLogStart(scan->relation);
    change(GenericXLogRegisterBuffer(record, buffer, 0) + offset, argument);
    GenericXLogFinish(record);
    LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
}

/* In this order: a transaction is in the commit log before it stops running. */
DamsonFate damson_fate(TransactionId xid)
{
    if (TransactionIdIsCurrentTransactionId(xid))
        return DAMSON_OURS;
    if (TransactionIdIsNormal(xid) && TransactionIdIsInProgress(xid))
        return DAMSON_RUNNING;
    return TransactionIdDidCommit(xid) ? DAMSON_COMMITTED : DAMSON_NOBODY;
}

bool damson_is_seen_by_all(DamsonStamp stamp)
{
    if (stamp.fate != DAMSON_COMMITTED || !TransactionIdIsNormal(stamp.xid))
        return stamp.fate == DAMSON_COMMITTED;
    Relation marks = damson_side_open(DAMSON_MARKS, AccessShareLock);
    GlobalVisState *horizon = GlobalVisTestFor(marks);
    table_close(marks, NoLock);
    return GlobalVisTestIsRemovableXid(horizon, stamp.xid);
}

static void copy_header(const DamsonSideScan *scan, HeapTupleHeader header)
{
    LockBuffer(buffer_of(scan), BUFFER_LOCK_SHARE);
    *header = *tuple_of(scan)->t_data;
    LockBuffer(buffer_of(scan), BUFFER_LOCK_UNLOCK);
}

DamsonStamp damson_side_inserter(const DamsonSideScan *scan)
{
    HeapTupleHeaderData header;
    copy_header(scan, &header);
    DamsonStamp stamp = {.xid = HeapTupleHeaderGetXmin(&header)};
    stamp.fate = HeapTupleHeaderXminCommitted(&header) ? DAMSON_COMMITTED : damson_fate(stamp.xid);
    if (stamp.fate == DAMSON_OURS)
        stamp.command = HeapTupleHeaderGetCmin(&header);
    return stamp;
}

DamsonStamp damson_side_deleter(const DamsonSideScan *scan)
{
    HeapTupleHeaderData header;
    copy_header(scan, &header);
    if ((header.t_infomask & HEAP_XMAX_INVALID) || HEAP_XMAX_IS_LOCKED_ONLY(header.t_infomask))
        return (DamsonStamp){.fate = DAMSON_NOBODY};
    DamsonStamp stamp = {.xid = HeapTupleHeaderGetUpdateXid(&header)};
    stamp.fate = damson_fate(stamp.xid);
    if (stamp.fate == DAMSON_OURS)
        stamp.command = HeapTupleHeaderGetCmax(&header);
    return stamp;
}
