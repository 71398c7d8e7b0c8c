#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/node.h"
#include "compat/boundary.h"
#include "compat/calls.h"
#include "gang/dispatch.h"
#include "table/shell_keys.h"
#include "table/shell_serve.h"
#include "table/shell_twins.h"
#include "table/side_table.h"
#include "table/tid.h"

typedef struct {
    const DamsonAsk *ask;
    DmReader operands;
    DamsonAnswer answer;
    DmBuffer results;
    Relation table;
    DamsonColumns columns;
    ItemPointerData tid;
    EState *executor; /* its memory is current */
    TupleTableSlot *row;
    TM_FailureData failure;
} Service;

static Snapshot horizon;

static void release_horizon(XactEvent event, void *unused)
{
    if (horizon)
        UnregisterSnapshotFromOwner(horizon, TopTransactionResourceOwner);
    horizon = NULL;
}

/* Between two requests nothing else keeps a row from being pruned, and its TID from being reused.
 */
static void hold_horizon(void)
{
    static bool follows_transactions;
    if (!follows_transactions)
        RegisterXactCallback(release_horizon, NULL);
    follows_transactions = true;
    damson_keep_transaction_open();
    if (!horizon)
        horizon = RegisterSnapshotOnOwner(GetActiveSnapshot(), TopTransactionResourceOwner);
}

static int64 id_of(const ItemPointerData *tid)
{
    return damson_row_id(tid, damson_node_segment_id());
}

static TupleTableSlot *new_slot(Service *service)
{
    return table_slot_create(service->table, &service->executor->es_tupleTable);
}

static void put_row(Service *service, TupleTableSlot *row)
{
    MemoryContext scratch = GetPerTupleMemoryContext(service->executor);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    damson_put_image(&service->results,
                     row ? damson_image_of(&service->columns, row, damson_arena(scratch))
                         : (DamsonImage){0});
    MemoryContextSwitchTo(caller);
    MemoryContextReset(scratch);
}

static TupleTableSlot *get_row(Service *service)
{
    TupleTableSlot *row = new_slot(service);
    damson_image_to_slot(&service->columns, damson_get_image(&service->operands), row,
                         service->results.arena);
    return row;
}

static void add_match(Service *service)
{
    bool fits = service->results.length < DAMSON_LOOKUP_BYTES;
    dm_put_u64(&service->results, id_of(&service->row->tts_tid));
    put_row(service, fits ? service->row : NULL);
    service->answer.count++;
    if (!fits)
        hold_horizon();
}

/* Returns false if it had to wait for a row's writer, and must start again. */
static bool try_look_up(Service *service, Relation index, ScanKey keys, int key_count)
{
    SnapshotData dirty = {.snapshot_type = SNAPSHOT_DIRTY};
    bool settles = service->ask->sight == DAMSON_SEE_SETTLED;
    IndexScanDesc scan = index_beginscan(
        service->table, index, settles ? &dirty : GetActiveSnapshot(), NULL, key_count, 0);
    TransactionId writer = InvalidTransactionId;
    service->results.length = service->answer.count = 0;
    index_rescan(scan, keys, key_count, NULL, 0);
    while (!TransactionIdIsValid(writer) &&
           index_getnext_slot(scan, ForwardScanDirection, service->row)) {
        CHECK_FOR_INTERRUPTS();
        writer = TransactionIdIsValid(dirty.xmin) ? dirty.xmin : dirty.xmax;
        service->tid = service->row->tts_tid;
        add_match(service);
    }
    index_endscan(scan);
    ExecClearTuple(service->row);
    if (!TransactionIdIsValid(writer))
        return true;
    if (dirty.speculativeToken)
        SpeculativeInsertionWait(dirty.xmin, dirty.speculativeToken);
    else
        XactLockTableWait(writer, service->table, &service->tid, XLTW_InsertIndex);
    return false;
}

static void look_up(Service *service)
{
    Relation index =
        index_open(damson_get_index(&service->operands, service->table), AccessShareLock);
    int key_count;
    ScanKey keys = damson_get_keys(&service->operands, index, &key_count, service->results.arena);
    while (!try_look_up(service, index, keys, key_count))
        continue;
    index_close(index, NoLock);
}

/* A TID that is fetched under a snapshot may be any that a user wrote. */
static void fetch(Service *service)
{
    Snapshot snapshot = service->ask->sight == DAMSON_SEE_ANY ? SnapshotAny : GetActiveSnapshot();
    TableScanDesc scan =
        snapshot == SnapshotAny ? NULL : table_beginscan_tid(service->table, snapshot);
    for (uint32 at = 0; at < service->ask->count; at++) {
        ItemPointerData tid = damson_tid_of((int64) dm_get_u64(&service->operands));
        bool found = (!scan || table_tuple_tid_valid(scan, &tid)) &&
                     table_tuple_fetch_row_version(service->table, &tid, snapshot, service->row);
        put_row(service, found ? service->row : NULL);
    }
    if (scan)
        table_endscan(scan);
}

static void follow(Service *service)
{
    TableScanDesc scan = table_beginscan_tid(service->table, GetActiveSnapshot());
    table_tuple_get_latest_tid(scan, &service->tid);
    table_endscan(scan);
    service->answer.row_id = id_of(&service->tid);
    if (!table_tuple_fetch_row_version(service->table, &service->tid, GetActiveSnapshot(),
                                       service->row))
        service->answer.result = TM_Invisible;
}

static void fetch_any(Service *service)
{
    if (!table_tuple_fetch_row_version(service->table, &service->tid, SnapshotAny, service->row))
        elog(ERROR, "failed to fetch a row of table \"%s\"",
             RelationGetRelationName(service->table));
}

static bool is_ours(TupleTableSlot *row)
{
    bool is_null;
    Datum xmin = slot_getsysattr(row, MinTransactionIdAttributeNumber, &is_null);
    return TransactionIdIsCurrentTransactionId(DatumGetTransactionId(xmin));
}

static void check_seen(Service *service)
{
    fetch_any(service);
    if (!table_tuple_satisfies_snapshot(service->table, service->row, GetActiveSnapshot()) &&
        !is_ours(service->row))
        service->answer.result = TM_Invisible;
}

static void recheck(Service *service)
{
    Relation index =
        index_open(damson_get_index(&service->operands, service->table), RowExclusiveLock);
    IndexFetchTableData *chain = table_index_fetch_begin(service->table);
    ItemPointerData newest = service->tid;
    bool call_again = false;
    bool is_there =
        table_index_fetch_tuple(chain, &newest, SnapshotSelf, service->row, &call_again, NULL);
    table_index_fetch_end(chain);
    if (is_there) {
        IndexInfo *info = BuildIndexInfo(index);
        Datum values[INDEX_MAX_KEYS];
        bool nulls[INDEX_MAX_KEYS];
        GetPerTupleExprContext(service->executor)->ecxt_scantuple = service->row;
        FormIndexDatum(info, service->row, service->executor, values, nulls);
        damson_side_lock_for_index(service->table);
        index_insert(index, values, nulls, &service->tid, service->table, UNIQUE_CHECK_EXISTING,
                     false, info);
    }
    index_close(index, NoLock);
}

/* Returns whether the row conflicts in one of the arbiters. */
static bool add_index_entries(Service *service, TupleTableSlot *row, bool is_update, List *arbiters)
{
    ResultRelInfo *target = makeNode(ResultRelInfo);
    bool conflicts = false;
    ListCell *cell;
    InitResultRelInfo(target, service->table, 0, NULL, 0);
    ExecOpenIndices(target, false);
    List *doubts = ExecInsertIndexTuples(target, row, service->executor, is_update, arbiters != NIL,
                                         &conflicts, arbiters, false);
    ExecCloseIndices(target);
    foreach (cell, doubts)
        damson_put_index(&service->results, lfirst_oid(cell));
    service->answer.count = list_length(doubts);
    return conflicts;
}

static void insert_unless_conflict(Service *service, TupleTableSlot *row, List *arbiters)
{
    uint32 token = SpeculativeInsertionLockAcquire(GetCurrentTransactionId());
    table_tuple_insert_speculative(service->table, row, damson_request_command(), 0, NULL, token);
    bool conflicts = add_index_entries(service, row, false, arbiters);
    table_tuple_complete_speculative(service->table, row, token, !conflicts);
    SpeculativeInsertionLockRelease(GetCurrentTransactionId());
    service->answer.result = conflicts ? TM_BeingModified : TM_Ok;
}

static void insert(Service *service)
{
    TupleTableSlot *row = get_row(service);
    List *arbiters = NIL;
    for (uint32 at = 0; at < service->ask->count; at++)
        arbiters = lappend_oid(arbiters, damson_get_index(&service->operands, service->table));

    if (arbiters) {
        insert_unless_conflict(service, row, arbiters);
    } else {
        table_tuple_insert(service->table, row, damson_request_command(), 0, NULL);
        add_index_entries(service, row, false, NIL);
    }
    service->answer.row_id = id_of(&row->tts_tid);
}

/* Returns whether it succeeded. */
static bool note_result(Service *service, TM_Result result)
{
    service->answer.result = result;
    if (result == TM_SelfModified)
        service->answer.command = damson_coordinator_command(service->failure.cmax);
    return result == TM_Ok;
}

static void put_old_row(Service *service)
{
    if (service->ask->wants_old_row)
        fetch_any(service);
    put_row(service, service->ask->wants_old_row ? service->row : NULL);
}

static bool update_to(Service *service, TupleTableSlot *row)
{
    LockTupleMode mode = LockTupleExclusive;
    TU_UpdateIndexes needs_entries = TU_None;
    TM_Result result = table_tuple_update(
        service->table, &service->tid, row, damson_request_command(), GetActiveSnapshot(),
        InvalidSnapshot, true, &service->failure, &mode, &needs_entries);
    service->answer.lock_mode = mode;
    if (!note_result(service, result))
        return false;
    put_old_row(service);
    service->answer.row_id = id_of(&row->tts_tid);
    if (needs_entries != TU_None)
        add_index_entries(service, row, true, NIL);
    return true;
}

static void update(Service *service)
{
    update_to(service, get_row(service));
}

static void delete_row(Service *service)
{
    if (note_result(service,
                    table_tuple_delete(service->table, &service->tid, damson_request_command(),
                                       GetActiveSnapshot(), InvalidSnapshot, true,
                                       &service->failure, service->ask->moves_away)))
        put_old_row(service);
}

static void lock(Service *service)
{
    const DamsonAsk *ask = service->ask;
    TM_Result result = table_tuple_lock(service->table, &service->tid, GetActiveSnapshot(),
                                        service->row, damson_request_command(), ask->lock_mode,
                                        ask->wait_policy, ask->lock_flags, &service->failure);
    /* Only ON CONFLICT locks a row that its command cannot see. To raise this itself, the executor
     * would need the row's xmin. */
    if (result == TM_Invisible && is_ours(service->row))
        ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
                errmsg("ON CONFLICT DO UPDATE command cannot affect row a second time"),
                errhint("Ensure that no rows proposed for insertion within the same command have "
                        "duplicate constrained values."));
    service->answer.traversed = service->failure.traversed;
    if (!note_result(service, result))
        return;
    service->answer.row_id = id_of(&service->tid);
    put_row(service, service->row);
}

typedef struct {
    Service *service;
    TupleTableSlot *new_row; /* NULL to delete */
} TwinChange;

static bool try_twin(void *argument, const ItemPointerData *tid)
{
    const TwinChange *change = argument;
    change->service->tid = *tid;
    if (change->new_row)
        return update_to(change->service, change->new_row);
    delete_row(change->service);
    return change->service->answer.result == TM_Ok;
}

static void change_twin(Service *service)
{
    DamsonImage old_row = damson_get_image(&service->operands);
    TwinChange change = {service,
                         service->ask->operation == DAMSON_UPDATE_TWIN ? get_row(service) : NULL};
    if (damson_find_twin(service->table, &service->columns, old_row, try_twin, &change))
        return;
    if (IsolationUsesXactSnapshot())
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("could not serialize access due to concurrent update"));
    ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
            errmsg("a copy of replicated table \"%s\" lacks a row that another has",
                   RelationGetRelationName(service->table)));
}

static const struct {
    void (*serve)(Service *service);
    LOCKMODE lock; /* NoLock for the one that is asked for */
} operations[DAMSON_OPERATION_COUNT] = {
    [DAMSON_LOOK_UP] = {look_up, NoLock},
    [DAMSON_FETCH] = {fetch, NoLock},
    [DAMSON_FOLLOW] = {follow, NoLock},
    [DAMSON_CHECK_SEEN] = {check_seen, NoLock},
    [DAMSON_RECHECK] = {recheck, RowExclusiveLock},
    [DAMSON_INSERT] = {insert, RowExclusiveLock},
    [DAMSON_UPDATE] = {update, RowExclusiveLock},
    [DAMSON_DELETE] = {delete_row, RowExclusiveLock},
    [DAMSON_LOCK] = {lock, RowShareLock},
    [DAMSON_UPDATE_TWIN] = {change_twin, RowExclusiveLock},
    [DAMSON_DELETE_TWIN] = {change_twin, RowExclusiveLock},
};

void damson_serve_shell(const char *payload, size_t payload_bytes, StringInfo reply)
{
    Service service = {.operands = {payload, payload_bytes, "request from the coordinator"}};
    const DamsonAsk *ask = service.ask = dm_get_bytes(&service.operands, sizeof *ask);
    if (ask->operation >= DAMSON_OPERATION_COUNT)
        dm_reader_refuse(&service.operands, "its operation is unknown");
    LOCKMODE table_lock = Max(operations[ask->operation].lock, ask->table_lock);
    service.table = damson_open_table(&service.operands, table_lock);
    if (table_lock > AccessShareLock)
        damson_refresh_snapshot();
    if (ask->keeps_ids)
        hold_horizon();

    service.executor = CreateExecutorState();
    MemoryContext caller = MemoryContextSwitchTo(service.executor->es_query_cxt);
    service.results.arena = damson_arena(CurrentMemoryContext);
    service.columns = damson_columns(service.table);
    service.row = new_slot(&service);
    service.tid = damson_tid_of(ask->row_id);
    service.answer.row_id = ask->row_id;
    operations[ask->operation].serve(&service);
    MemoryContextSwitchTo(caller);

    appendBinaryStringInfo(reply, (const char *) &service.answer, sizeof service.answer);
    if (service.results.length > 0)
        appendBinaryStringInfo(reply, service.results.data,
                               (int) Min(service.results.length, MaxAllocSize));
    ExecResetTupleTable(service.executor->es_tupleTable, false);
    FreeExecutorState(service.executor);
    table_close(service.table, NoLock);
}
