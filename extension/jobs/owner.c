/* owner.c: the coordinator's one permanent worker for jobs. It is in no database, and starts a
 * runner in each that calls for one. Whenever it may have missed a call, it tries them all. */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/node.h"
#include "catalog/worker.h"
#include "jobs/control.h"
#include "jobs/crew.h"
#include "jobs/queue.h"
#include "jobs/submitter.h"
#include "jobs/waiting.h"
#include "table/checked.h"

#define RETRY_MS 100
#define SEARCH_PERIOD_MS 1000
#define COMPLAINT_PERIOD_MS 60000

PGDLLEXPORT void damson_job_owner_main(Datum unused);

static BackgroundWorkerHandle *handles[DAMSON_SEATS];

void damson_jobs_init(void)
{
    damson_define_job_settings();
    damson_define_checked_setting();
    damson_serve_waits();
    if (damson_node_segment_id() >= 0 || IsBinaryUpgrade)
        return;
    damson_reserve_crew();
    damson_follow_orders();
    damson_register_permanent_worker("damson job owner", "damson_job_owner_main");
}

/* In TopMemoryContext. */
static List *list_databases(void)
{
    List *ids = NIL;
    StartTransactionCommand();
    (void) GetTransactionSnapshot(); /* reading a catalog needs a horizon */
    Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
    TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
    for (HeapTuple row; (row = heap_getnext(scan, ForwardScanDirection));) {
        Form_pg_database database = (Form_pg_database) GETSTRUCT(row);
        MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
        if (database->oid != Template0DbOid && !database_is_invalid_form(database))
            ids = lappend_oid(ids, database->oid);
        MemoryContextSwitchTo(caller);
    }
    table_endscan(scan);
    table_close(catalog, AccessShareLock);
    CommitTransactionCommand();
    MemoryContextSwitchTo(TopMemoryContext);
    return ids;
}

static bool is_due(TimestampTz *last, int period_ms)
{
    if (!TimestampDifferenceExceeds(*last, GetCurrentTimestamp(), period_ms))
        return false;
    *last = GetCurrentTimestamp();
    return true;
}

static bool start_runner(const DamsonHire *hire)
{
    static TimestampTz last_complaint;
    BackgroundWorker worker = damson_describe_worker("damson job", "damson_job_runner_main");
    worker.bgw_main_arg = UInt32GetDatum(hire->ticket);
    worker.bgw_notify_pid = MyProcPid;
    if (handles[hire->seat])
        pfree(handles[hire->seat]);
    handles[hire->seat] = NULL;
    if (RegisterDynamicBackgroundWorker(&worker, &handles[hire->seat]))
        return true;
    damson_cancel_hire(hire->seat);
    damson_ask_for_room();
    if (is_due(&last_complaint, COMPLAINT_PERIOD_MS))
        ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("no background worker is free for Damson's jobs"),
                errhint("Raise \"max_worker_processes\"."));
    return false;
}

/* Returns whether some database still lacks a runner. */
static bool hire_runners(void)
{
    bool is_short = false;
    for (int seat = 0; seat < DAMSON_SEATS; seat++)
        if (!handles[seat] || GetBackgroundWorkerPid(handles[seat], &(pid_t){0}) == BGWH_STOPPED)
            is_short |= damson_cancel_hire(seat);
    for (DamsonHire hire; !is_short && damson_next_hire(&hire, &is_short);)
        is_short = !start_runner(&hire);
    return is_short;
}

void damson_job_owner_main(Datum unused)
{
    List *unvisited = NIL;
    TimestampTz last_search = 0;
    bool must_search = true;
    damson_start_working(NULL);
    damson_become_owner();
    for (;;) {
        must_search |= damson_take_lost_track();
        if (must_search && unvisited == NIL && is_due(&last_search, SEARCH_PERIOD_MS)) {
            unvisited = list_databases();
            must_search = false;
        }
        while (unvisited && damson_want_runner(linitial_oid(unvisited)))
            unvisited = list_delete_first(unvisited);
        bool is_short = hire_runners();
        damson_worker_rest(is_short || must_search || unvisited ? RETRY_MS : -1);
    }
}
