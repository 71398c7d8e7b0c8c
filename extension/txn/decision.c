/* decision.c: the table damson._decisions, and the names of prepared transactions.
 *
 * A name is a stored format: damson1_<system identifier>_<xid>_<random>, in hexadecimal. */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "txn/decision.h"

#define NAME_FORMAT "damson1_%llx_%llx_%llx"

static DamsonDecision last_recorded;
static bool last_is_retired;
static List *retired;

static Oid decisions_table(void)
{
    return get_relname_relid("_decisions", get_namespace_oid("damson", true));
}

static const char *row_name(HeapTuple row)
{
    return NameStr(*(Name) GETSTRUCT(row));
}

/* Another session may have deleted the row, and its place may hold another by now. A session that
 * is deleting it is not waited for. */
static void delete_row(Relation table, Snapshot snapshot, const DamsonDecision *decision)
{
    HeapTupleData row = {.t_self = decision->row};
    Buffer buffer;
    if (ItemPointerGetBlockNumber(&row.t_self) >= RelationGetNumberOfBlocks(table) ||
        !heap_fetch(table, snapshot, &row, &buffer, false))
        return;
    if (strcmp(row_name(&row), decision->name) == 0)
        heap_delete(table, &row.t_self, GetCurrentCommandId(true), InvalidSnapshot, false,
                    &(TM_FailureData){0}, false);
    ReleaseBuffer(buffer);
}

static void delete_retired(Relation table)
{
    Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
    if (last_is_retired)
        delete_row(table, snapshot, &last_recorded);
    last_is_retired = false;
    ListCell *cell;
    foreach (cell, retired)
        delete_row(table, snapshot, lfirst(cell));
    damson_retire_decisions(NIL);
    UnregisterSnapshot(snapshot);
}

void damson_record_decision(char name[DAMSON_PREPARED_NAME_BYTES])
{
    /* After a crash, an xid that never reached the WAL is handed out again. */
    unsigned long long random;
    if (!pg_strong_random(&random, sizeof random))
        elog(ERROR, "could not generate a random transaction name");
    memset(name, 0, DAMSON_PREPARED_NAME_BYTES);
    snprintf(name, DAMSON_PREPARED_NAME_BYTES, NAME_FORMAT,
             (unsigned long long) GetSystemIdentifier(),
             (unsigned long long) U64FromFullTransactionId(GetTopFullTransactionId()), random);

    Relation table = table_open(decisions_table(), RowExclusiveLock);
    delete_retired(table);
    HeapTuple row =
        heap_form_tuple(RelationGetDescr(table), &(Datum){PointerGetDatum(name)}, &(bool){false});
    simple_heap_insert(table, row);
    memcpy(last_recorded.name, name, DAMSON_PREPARED_NAME_BYTES);
    last_recorded.row = row->t_self;
    table_close(table, NoLock);
    ForceSyncCommit();
}

void damson_retire_decision(void)
{
    last_is_retired = true;
}

void damson_retire_decisions(List *decisions)
{
    list_free_deep(retired);
    retired = decisions;
}

/* SnapshotSelf sees what is committed at this moment, and works during a parallel operation. */
List *damson_read_decisions(void)
{
    if (!OidIsValid(decisions_table()))
        return NIL;
    List *decisions = NIL;
    Relation table = table_open(decisions_table(), AccessShareLock);
    TableScanDesc scan = table_beginscan(table, SnapshotSelf, 0, NULL);
    for (HeapTuple row; (row = heap_getnext(scan, ForwardScanDirection));) {
        DamsonDecision *decision = palloc(sizeof *decision);
        strlcpy(decision->name, row_name(row), DAMSON_PREPARED_NAME_BYTES);
        decision->row = row->t_self;
        decisions = lappend(decisions, decision);
    }
    table_endscan(scan);
    table_close(table, AccessShareLock);
    return decisions;
}

DamsonOutcome damson_outcome(const char *name)
{
    unsigned long long system, xid, random;
    int end = 0;
    if (sscanf(name, NAME_FORMAT "%n", &system, &xid, &random, &end) != 3 || name[end] != '\0' ||
        system != GetSystemIdentifier() || RecoveryInProgress())
        return DAMSON_OUTCOME_OPEN;

    /* In this order: a missing row means an abort only once the transaction has ended. The current
     * transaction has prepared nothing, so a name with its xid is from before a crash. */
    if (xid < U64FromFullTransactionId(ReadNextFullTransactionId()) &&
        !TransactionIdIsCurrentTransactionId((TransactionId) xid) &&
        TransactionIdIsInProgress((TransactionId) xid))
        return DAMSON_OUTCOME_OPEN;
    ListCell *cell;
    foreach (cell, damson_read_decisions())
        if (strcmp(((DamsonDecision *) lfirst(cell))->name, name) == 0)
            return DAMSON_OUTCOME_COMMITTED;
    return DAMSON_OUTCOME_ABORTED;
}
