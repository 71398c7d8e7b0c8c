/* queue.c: the submitting session. While it sleeps it has no lock and no snapshot. */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "tcop/pquery.h"
#include "utils/lsyscache.h"
#include "utils/portal.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "jobs/control.h"
#include "jobs/crew.h"
#include "jobs/deadlock.h"
#include "jobs/messages.h"
#include "jobs/queue.h"
#include "jobs/submitter.h"

/* How long a cancelled statement waits for its job's rollback. */
#define CANCEL_PATIENCE_MS 5000

static void next_transaction(void)
{
    ForgetPortalSnapshots();
    CommitTransactionCommand();
    StartTransactionCommand();
    XactIsoLevel = XACT_READ_COMMITTED;
}

static int64 last_open_job(Oid table)
{
    int64 id = 0;
    ListCell *cell;
    foreach (cell, damson_open_records()) {
        const DamsonRecord *record = lfirst(cell);
        if (damson_tables_overlap(record->job.table, table))
            id = record->job.id;
    }
    return id;
}

bool damson_has_open_job(Oid table)
{
    return last_open_job(table) != 0;
}

static int64 submit(const DamsonJobKind *kind, Oid table, const char *query)
{
    DamsonRecord record = {.job = {.table = table, .query = query},
                           .kind = kind->name,
                           .table_schema = get_namespace_name(get_rel_namespace(table)),
                           .table_name = get_rel_name(table),
                           .schema_states = "",
                           .submitted_at = GetCurrentTimestamp()};
    damson_describe_submitter(&record);
    damson_lock_queue();
    record.depends_on = last_open_job(table);
    damson_insert_record(&record);
    damson_call_runner_at_commit();
    return record.job.id;
}

static void sleep_for_news(long timeout_ms)
{
    next_transaction();
    (void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | WL_TIMEOUT,
                     Min(timeout_ms, DAMSON_JOB_DEADLOCK_MS), PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
}

static long lock_wait_left_ms(TimestampTz deadline)
{
    long left_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
    if (LockTimeout > 0 && left_ms == 0)
        ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
                errmsg("canceling statement due to lock timeout"));
    return LockTimeout > 0 ? left_ms : DAMSON_JOB_DEADLOCK_MS;
}

/* A client that has asked not to wait does not wait for the rollback's locks either. */
static bool is_worth_awaiting(const DamsonRecord *record, bool is_deadlocked)
{
    bool is_in_a_hurry = QueryCancelPending || is_deadlocked ||
                         damson_message_code(&record->error) == ERRCODE_LOCK_NOT_AVAILABLE;
    bool is_decided = record->state == DAMSON_JOB_ROLLING_BACK || record->job.is_past_return;
    return !record->has_ended &&
           !(is_in_a_hurry && is_decided && damson_job_is_held_up(record->job.id));
}

static DamsonRecord *await_outcome(int64 id, bool *is_deadlocked)
{
    TimestampTz deadline = 0;
    int notice_cursor = 0;
    for (;;) {
        DamsonRecord *record = damson_read_record(id);
        if (record == NULL)
            ereport(ERROR, errcode(ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN),
                    errmsg("job " INT64_FORMAT " has left the history", id));
        record->notices.cursor = notice_cursor;
        damson_raise_messages(&record->notices);
        notice_cursor = record->notices.cursor;
        if (!is_worth_awaiting(record, *is_deadlocked) ||
            (deadline && GetCurrentTimestamp() >= deadline))
            return record;
        *is_deadlocked |= damson_job_waits_for_us(record->job.table);
        if ((QueryCancelPending || *is_deadlocked) && !deadline) {
            damson_give_order(id, DAMSON_ORDER_CANCEL, 0);
            deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CANCEL_PATIENCE_MS);
        }
        sleep_for_news(deadline ? TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline)
                                : DAMSON_JOB_DEADLOCK_MS);
    }
}

/* A cancel is held back until the job has answered it, and is dropped if it came too late. */
void damson_run_as_job(const DamsonJobKind *kind, Oid table, const char *query)
{
    int64 id = submit(kind, table, query);
    CHECK_FOR_INTERRUPTS();
    HOLD_CANCEL_INTERRUPTS();
    damson_watch_jobs(true);
    next_transaction();
    bool is_deadlocked = false;
    DamsonRecord *record = await_outcome(id, &is_deadlocked);
    damson_watch_jobs(false);
    if (record->state == DAMSON_JOB_DONE) {
        disable_timeout(STATEMENT_TIMEOUT, false);
        QueryCancelPending = false;
    } else if (!record->has_ended && record->job.is_past_return) {
        ereport(WARNING, errmsg("job " INT64_FORMAT " can no longer be undone, and goes on", id));
    }
    RESUME_CANCEL_INTERRUPTS();
    CHECK_FOR_INTERRUPTS();
    if (record->state == DAMSON_JOB_DONE)
        return;
    damson_raise_messages(&record->error);
    if (is_deadlocked)
        damson_raise_job_deadlock();
    ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
            errmsg("canceling statement because job " INT64_FORMAT " was cancelled", id));
}

/* After an error the session stays a watcher, which costs it no more than needless wakeups. */
void damson_wait_for_jobs(Oid table)
{
    if (!damson_has_open_job(table))
        return;
    MemoryContext portal_memory = CurrentMemoryContext;
    TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), LockTimeout);
    damson_watch_jobs(true);
    while (damson_has_open_job(table)) {
        if (damson_job_waits_for_us(table))
            damson_raise_job_deadlock();
        sleep_for_news(lock_wait_left_ms(deadline));
    }
    damson_watch_jobs(false);
    EnsurePortalSnapshotExists();
    MemoryContextSwitchTo(portal_memory);
}
