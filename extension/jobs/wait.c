#include "postgres.h"

#include "access/xact.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/sinvaladt.h"
#include "utils/guc.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/node.h"
#include "compat/calls.h"
#include "gang/gang.h"
#include "jobs/crew.h"
#include "jobs/names.h"
#include "jobs/wait.h"
#include "jobs/waiting.h"

/* Clients wait behind a queued lock. On a table whose transactions overlap, a short wait never
 * succeeds, so after each few misses it doubles. */
#define FIRST_PATIENCE_MS 20
#define MISSES_PER_DOUBLING 4
#define MAX_DOUBLINGS 5

/* Less for an unforeseen lock, whose holders nobody has waited for. */
#define MAX_IMPATIENT_MS 80

#define NO_QUEUEING 0
#define UNLIMITED (-1)

typedef enum { AWAIT_LOCKERS, TAKE_LOCKS } Operation;

typedef struct {
    const List *tables;
    LOCKMODE mode;
    int patience_ms;
} Wish;

static struct {
    int failures;
    bool is_impatient;
    TimestampTz first_try; /* of a step that has failed since */
} step;

static int patience_after(int misses)
{
    return FIRST_PATIENCE_MS << Min(misses / MISSES_PER_DOUBLING, MAX_DOUBLINGS);
}

static void set_lock_timeout(long ms)
{
    set_config_option("lock_timeout", psprintf("%ld", Max(ms, 1)), PGC_USERSET, PGC_S_SESSION,
                      GUC_ACTION_SAVE, true, ERROR, false);
}

static _Noreturn void time_out(void)
{
    ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
            errmsg("canceling statement due to lock timeout"));
}

static void obey_lock_timeout(TimestampTz since)
{
    if (LockTimeout > 0 && TimestampDifferenceExceeds(since, GetCurrentTimestamp(), LockTimeout))
        time_out();
}

static void await_transaction(VirtualTransactionId id)
{
    InvalidateCatalogSnapshot();
    if (VirtualXactLock(id, false))
        return;
    damson_set_held_up(true);
    VirtualXactLock(id, true);
    damson_set_held_up(false);
}

static bool is_autovacuum(VirtualTransactionId id)
{
    const PGPROC *process = damson_process_of(id);
    return process && (process->statusFlags & PROC_IS_AUTOVACUUM) &&
           damson_transaction_of(process) == id.localTransactionId;
}

/* Autovacuum and upkeep give way only to a queued lock, and this one holds up no client. */
static void await_lockers_here(const Wish *wish)
{
    List *holders = NIL;
    List *vacuumed = NIL;
    ListCell *cell;
    foreach (cell, wish->tables) {
        LOCKTAG tag;
        SET_LOCKTAG_RELATION(tag, MyDatabaseId, lfirst_oid(cell));
        for (VirtualTransactionId *id = GetLockConflicts(&tag, wish->mode, NULL);
             VirtualTransactionIdIsValid(*id); id++) {
            if (is_autovacuum(*id))
                vacuumed = lappend_oid(vacuumed, lfirst_oid(cell));
            else
                holders = lappend(holders, id);
        }
    }
    foreach (cell, holders)
        await_transaction(*(VirtualTransactionId *) lfirst(cell));
    foreach (cell, vacuumed) {
        LockRelationOid(lfirst_oid(cell), ShareUpdateExclusiveLock);
        UnlockRelationOid(lfirst_oid(cell), ShareUpdateExclusiveLock);
    }
}

static void queue_for_lock(Oid table, const Wish *wish, TimestampTz start)
{
    if (wish->patience_ms == NO_QUEUEING)
        time_out();
    int level = NewGUCNestLevel();
    if (wish->patience_ms != UNLIMITED)
        set_lock_timeout(wish->patience_ms -
                         TimestampDifferenceMilliseconds(start, GetCurrentTimestamp()));
    InvalidateCatalogSnapshot();
    damson_set_held_up(wish->patience_ms == UNLIMITED);
    LockRelationOid(table, wish->mode);
    damson_set_held_up(false);
    CHECK_FOR_INTERRUPTS(); /* the time may have run out just as the lock came */
    AtEOXact_GUC(false, level);
}

static void lock_here(const Wish *wish)
{
    TimestampTz start = GetCurrentTimestamp();
    ListCell *cell;
    foreach (cell, wish->tables)
        if (!ConditionalLockRelationOid(lfirst_oid(cell), wish->mode))
            queue_for_lock(lfirst_oid(cell), wish, start);
}

static void ask_segments(Operation operation, const Wish *wish)
{
    StringInfoData payload;
    ListCell *cell;
    if (damson_node_segment_count() == 0)
        return;
    initStringInfo(&payload);
    pq_sendbyte(&payload, operation);
    pq_sendbyte(&payload, wish->mode);
    /* A reader's COMMIT may still be on its way to a segment. */
    pq_sendint32(&payload,
                 wish->patience_ms == NO_QUEUEING ? FIRST_PATIENCE_MS : wish->patience_ms);
    foreach (cell, wish->tables)
        damson_put_relation_name(&payload, lfirst_oid(cell));
    DamsonRequest request = {.kind = DAMSON_REQUEST_JOB_WAIT,
                             .writes = operation == TAKE_LOCKS,
                             .payload = payload.data,
                             .payload_bytes = payload.len};
    damson_gang_acquire();
    for (int segment = 0; segment < damson_node_segment_count(); segment++)
        damson_gang_send(segment, &request);
    InvalidateCatalogSnapshot();
    damson_gang_wait();
}

static void serve(const char *payload, size_t payload_bytes, StringInfo reply)
{
    StringInfoData in = {.data = unconstify(char *, payload), .len = (int) payload_bytes};
    Operation operation = pq_getmsgbyte(&in);
    Wish wish = {.mode = pq_getmsgbyte(&in)};
    List *tables = NIL;
    wish.patience_ms = (int) pq_getmsgint(&in, 4);
    while (in.cursor < in.len) {
        Oid table = damson_get_relation_name(&in);
        if (OidIsValid(table))
            tables = lappend_oid(tables, table);
    }
    wish.tables = tables;
    (operation == TAKE_LOCKS ? lock_here : await_lockers_here)(&wish);
}

void damson_serve_waits(void)
{
    damson_set_request_handler(DAMSON_REQUEST_JOB_WAIT, serve);
}

void damson_job_wait_for_lockers(const List *tables, LOCKMODE mode)
{
    Wish wish = {tables, mode, UNLIMITED};
    await_lockers_here(&wish);
    ask_segments(AWAIT_LOCKERS, &wish);
}

/* Keeps the locks that `wait` took only if it got them all. */
static bool try_waiting(void (*wait)(const Wish *), const Wish *wish)
{
    MemoryContext memory = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    volatile bool succeeded = true;
    BeginInternalSubTransaction(NULL);
    PG_TRY();
    {
        wait(wish);
        ReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE &&
            geterrcode() != ERRCODE_T_R_DEADLOCK_DETECTED)
            PG_RE_THROW(); /* the runner aborts all levels */
        MemoryContextSwitchTo(memory);
        FlushErrorState();
        RollbackAndReleaseCurrentSubTransaction();
        damson_set_held_up(false);
        succeeded = false;
    }
    PG_END_TRY();
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
    damson_heed_interrupt();
    return succeeded;
}

static void lock_everywhere(const Wish *wish)
{
    lock_here(wish);
    ask_segments(TAKE_LOCKS, wish);
}

/* Connecting takes longer than all that is done under the lock. */
static void connect_gang(void)
{
    damson_gang_acquire();
    for (int segment = 0; segment < damson_node_segment_count(); segment++)
        (void) damson_gang_connection(segment);
}

void damson_job_lock(const List *tables, LOCKMODE mode)
{
    TimestampTz start = GetCurrentTimestamp();
    Wish wish = {tables, mode, mode <= ShareUpdateExclusiveLock ? UNLIMITED : NO_QUEUEING};
    if (wish.patience_ms == UNLIMITED) {
        lock_everywhere(&wish);
        return;
    }
    connect_gang();
    for (int misses = 0; !try_waiting(lock_everywhere, &wish); misses++) {
        obey_lock_timeout(start);
        damson_job_wait_for_lockers(tables, mode);
        wish.patience_ms = patience_after(misses);
    }
}

void damson_begin_waits(int failures)
{
    if (failures == 0)
        step.first_try = GetCurrentTimestamp();
    step.failures = failures;
    step.is_impatient = false;
}

void damson_job_be_impatient(void)
{
    if (step.is_impatient)
        return;
    if (step.failures > 0)
        obey_lock_timeout(step.first_try);
    set_lock_timeout(Min(2L * patience_after(step.failures), MAX_IMPATIENT_MS));
    step.is_impatient = true;
}

bool damson_was_impatient(void)
{
    return step.is_impatient;
}

/* A runner reads no table but its job's. */
static List *snapshot_holders(bool in_all_databases)
{
    List *holders = NIL;
    int count;
    VirtualTransactionId *ids = GetCurrentVirtualXIDs(InvalidTransactionId, true, in_all_databases,
                                                      PROC_IS_AUTOVACUUM | PROC_IN_VACUUM, &count);
    for (int at = 0; at < count; at++) {
        const PGPROC *process = damson_process_of(ids[at]);
        if (process && OidIsValid(process->databaseId) && !damson_is_runner(process->pid))
            holders = lappend(holders, &ids[at]);
    }
    return holders;
}

bool damson_has_active_clients(void)
{
    return snapshot_holders(true) != NIL;
}

bool damson_job_has_older_snapshots(void)
{
    return snapshot_holders(false) != NIL;
}

static bool is_among(const VirtualTransactionId *id, const List *ids)
{
    ListCell *cell;
    foreach (cell, ids)
        if (VirtualTransactionIdEquals(*id, *(VirtualTransactionId *) lfirst(cell)))
            return true;
    return false;
}

static void await_snapshots(const Wish *wish)
{
    TimestampTz start = GetCurrentTimestamp();
    ListCell *cell;
    int level = NewGUCNestLevel();
    foreach (cell, snapshot_holders(false)) {
        if (wish->patience_ms != UNLIMITED)
            set_lock_timeout(wish->patience_ms -
                             TimestampDifferenceMilliseconds(start, GetCurrentTimestamp()));
        if (is_among(lfirst(cell), snapshot_holders(false)))
            await_transaction(*(VirtualTransactionId *) lfirst(cell));
        CHECK_FOR_INTERRUPTS();
    }
    AtEOXact_GUC(false, level);
}

void damson_job_wait_for_snapshots(void)
{
    await_snapshots(&(Wish){.patience_ms = UNLIMITED});
}

bool damson_job_outwait_snapshots(int patience_ms)
{
    return !damson_job_has_older_snapshots() ||
           try_waiting(await_snapshots, &(Wish){.patience_ms = patience_ms});
}
