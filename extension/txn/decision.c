/* decision.c: the table damson._decisions. */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat/shared_memory.h"
#include "txn/board.h"
#include "txn/decision.h"
#include "txn/name.h"

/* Each commit deletes its session's previous row. The first also sweeps up what other sessions have
 * left behind, and so does one in this many. */
#define COMMITS_PER_SWEEP 4096

static struct {
    NameData name;
    ItemPointerData row;
    bool is_retired;
} last;

/* Shared. 0 until the monitor knows. */
static pg_atomic_uint64 *settled;

static Size settled_bytes(void)
{
    return sizeof *settled;
}

static void initialize(void *memory)
{
    settled = memory;
    pg_atomic_init_u64(settled, 0);
}

void damson_reserve_decisions(void)
{
    damson_reserve_shared_memory("Damson decisions", settled_bytes, initialize);
}

void damson_set_settled_below(uint64 xid)
{
    pg_atomic_write_u64(settled, xid);
}

static Oid decisions_table(void)
{
    return get_relname_relid("_decisions", get_namespace_oid("damson", true));
}

static const char *row_name(HeapTuple row)
{
    return NameStr(*(Name) GETSTRUCT(row));
}

/* A session that is deleting it too is not waited for. */
static void delete_row(Relation table, ItemPointer row)
{
    heap_delete(table, row, GetCurrentCommandId(true), InvalidSnapshot, false, &(TM_FailureData){0},
                false);
}

/* Another session may have deleted the row, and its place may hold another by now. */
static void delete_last(Relation table)
{
    HeapTupleData row = {.t_self = last.row};
    Buffer buffer;
    if (ItemPointerGetBlockNumber(&row.t_self) >= RelationGetNumberOfBlocks(table) ||
        !heap_fetch(table, SnapshotSelf, &row, &buffer, false))
        return;
    if (strcmp(row_name(&row), last.name.data) == 0)
        delete_row(table, &row.t_self);
    ReleaseBuffer(buffer);
}

static void sweep(Relation table, uint64 settled_below)
{
    TableScanDesc scan = table_beginscan(table, SnapshotSelf, 0, NULL);
    DamsonName name;
    for (HeapTuple row; (row = heap_getnext(scan, ForwardScanDirection));)
        if (damson_parse_name(row_name(row), &name) &&
            (name.run != damson_current_run() || name.xid < settled_below))
            delete_row(table, &row->t_self);
    table_endscan(scan);
}

void damson_record_decision(const NameData *name)
{
    static uint64 commits;
    Oid table_id = decisions_table();
    if (!OidIsValid(table_id))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot commit without table \"damson._decisions\""),
                errdetail("A cluster with segments needs the extension in every database."));
    Relation table = table_open(table_id, RowExclusiveLock);
    if (last.is_retired)
        delete_last(table);
    uint64 settled_below = pg_atomic_read_u64(settled);
    if (settled_below > 0 && commits++ % COMMITS_PER_SWEEP == 0)
        sweep(table, settled_below);

    HeapTuple row =
        heap_form_tuple(RelationGetDescr(table), &(Datum){PointerGetDatum(name)}, &(bool){false});
    last.is_retired = false;
    simple_heap_insert(table, row);
    last.name = *name;
    last.row = row->t_self;
    table_close(table, NoLock);
    ForceSyncCommit();
}

void damson_retire_decision(void)
{
    last.is_retired = true;
}

bool damson_was_committed(const char *name)
{
    Oid table_id = decisions_table();
    if (!OidIsValid(table_id))
        return false; /* the transaction would have created it */
    bool found = false;
    Relation table = table_open(table_id, AccessShareLock);
    TableScanDesc scan = table_beginscan(table, SnapshotSelf, 0, NULL);
    for (HeapTuple row; !found && (row = heap_getnext(scan, ForwardScanDirection));)
        found = strcmp(row_name(row), name) == 0;
    table_endscan(scan);
    table_close(table, AccessShareLock);
    return found;
}
