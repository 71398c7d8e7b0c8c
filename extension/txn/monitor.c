/* monitor.c: the coordinator's background worker. README.md says what a round does. */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/node.h"
#include "catalog/worker.h"
#include "gang/roster.h"
#include "txn/deadlock.h"
#include "txn/greeting.h"
#include "txn/keeper.h"
#include "txn/monitor_calls.h"
#include "txn/recovery.h"
#include "txn/view.h"

#define TICK_MS 200
#define URGENT_PERIOD_MS 400
#define BUSY_PERIOD_MS 1000
#define IDLE_PERIOD_MS 10000
#define PATIENCE_MS 2000

/* CREATE DATABASE waits 5 seconds for others to leave its template. */
#define HURRIED_LIFE_MS 2000
#define INQUIRY_LIFE_MS 60000

PGDLLEXPORT void damson_monitor_main(Datum unused);

static struct {
    MemoryContext memory;
    DamsonInquiry *inquiry;
    TimestampTz began;
} kept;

static bool has_passed(TimestampTz since, int ms)
{
    return TimestampDifferenceExceeds(since, GetCurrentTimestamp(), ms);
}

/* Any will do. A template is the last choice. */
static const char *choose_database(void)
{
    const char *best = "postgres";
    int best_rank = 0;
    Relation databases = table_open(DatabaseRelationId, AccessShareLock);
    TableScanDesc scan = table_beginscan_catalog(databases, 0, NULL);
    for (HeapTuple row; (row = heap_getnext(scan, ForwardScanDirection));) {
        Form_pg_database database = (Form_pg_database) GETSTRUCT(row);
        const char *name = NameStr(database->datname);
        int rank = strcmp(name, "postgres") == 0 ? 3 : database->datistemplate ? 1 : 2;
        if (database->datallowconn && !database_is_invalid_form(database) && rank > best_rank) {
            best = pstrdup(name);
            best_rank = rank;
        }
    }
    table_endscan(scan);
    table_close(databases, AccessShareLock);
    return best;
}

static DamsonInquiry *connect_inquiry(void)
{
    bool is_new = kept.inquiry == NULL;
    if (is_new) {
        const char *database = choose_database();
        MemoryContext caller = MemoryContextSwitchTo(kept.memory);
        kept.inquiry = damson_inquiry_begin(database, PATIENCE_MS);
        kept.began = GetCurrentTimestamp();
        MemoryContextSwitchTo(caller);
    }
    damson_inquiry_connect(kept.inquiry);
    if (is_new)
        damson_inquiry_ask(kept.inquiry, DAMSON_ALL_SEGMENTS,
                           "CREATE EXTENSION IF NOT EXISTS damson");
    return kept.inquiry;
}

/* Returns the time until the next one is due. */
static int run_round(bool has_long_waits)
{
    int period_ms = IDLE_PERIOD_MS;
    DamsonInquiry *inquiry = connect_inquiry();
    const DamsonView *view = damson_latest_view();
    damson_inquiry_ask(inquiry, DAMSON_ALL_SEGMENTS, damson_catch_up_command(view));
    for (int segment = 0; segment < damson_node_segment_count(); segment++) {
        const PGresult *has_entries = damson_inquiry_answer(inquiry, segment);
        if (has_entries == NULL)
            period_ms = URGENT_PERIOD_MS;
        else if (strcmp(PQgetvalue(has_entries, 0, 0), "t") == 0)
            period_ms = Min(period_ms, BUSY_PERIOD_MS);
    }
    if (damson_start_recovery(inquiry, view))
        period_ms = URGENT_PERIOD_MS;
    if (has_long_waits)
        damson_break_deadlocks(inquiry);
    return period_ms;
}

void damson_monitor_main(Datum unused)
{
    damson_start_working(NULL);
    kept.memory = AllocSetContextCreate(TopMemoryContext, "Damson inquiry", ALLOCSET_SMALL_SIZES);
    TimestampTz last_round = 0;
    int period_ms = 0;
    for (bool has_segments;; damson_worker_rest(has_segments ? TICK_MS : -1)) {
        DamsonMonitorCall call = damson_take_monitor_call();
        if (damson_node_segment_id() >= 0)
            damson_act_as_keeper();
        has_segments = damson_node_segment_count() > 0; /* the first to join calls */
        int life_ms = damson_monitor_is_hurried() ? HURRIED_LIFE_MS : INQUIRY_LIFE_MS;
        if (kept.inquiry && (!has_segments || has_passed(kept.began, life_ms))) {
            MemoryContextReset(kept.memory);
            kept.inquiry = NULL;
        }
        if (!has_segments)
            continue;
        StartTransactionCommand();
        const List *waiters = damson_roster_waiters(DeadlockTimeout);
        if (call != DAMSON_NO_CALL)
            period_ms = Min(period_ms, call == DAMSON_CALL_NOW ? 0 : BUSY_PERIOD_MS);
        if (has_passed(last_round, waiters ? Min(period_ms, URGENT_PERIOD_MS) : period_ms)) {
            period_ms = run_round(waiters != NIL);
            last_round = GetCurrentTimestamp();
        }
        CommitTransactionCommand();
    }
}
