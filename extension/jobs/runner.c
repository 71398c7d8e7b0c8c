/* runner.c: a background worker that claims jobs in one database and takes their steps. It leaves
 * soon after the last, so that a script's next statement finds its gang still connected.
 *
 * Cancel interrupts are held except in a step. Any error outside a step ends the runner, and the
 * owner starts another. */
#include "postgres.h"

#include "access/xact.h"
#include "commands/sequence.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lock.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/worker.h"
#include "jobs/crew.h"
#include "jobs/messages.h"
#include "jobs/step.h"
#include "jobs/submitter.h"
#include "jobs/waiting.h"

#define STAY_MS 500
#define MAX_CONFLICTS 20
#define MAX_LOST_TURNS 4
#define FIRST_RETRY_MS 25
#define MAX_RETRY_DOUBLINGS 6
#define MAX_YIELD_MS 250

PGDLLEXPORT void damson_job_runner_main(Datum ticket);

/* One runner's time with one job. */
typedef struct {
    int64 id;
    bool is_noted;
    int failures; /* in a row */
    long rest_ms; /* before the next step */
} Turn;

static void begin_transaction(void)
{
    SetCurrentStatementStartTimestamp();
    StartTransactionCommand();
}

static void store(DamsonRecord *record)
{
    bool has_ended = record->has_ended;
    damson_update_record(record);
    CommitTransactionCommand();
    if (has_ended)
        damson_release_job(); /* before the submitter can call for the next */
    damson_announce_news();
}

static bool waits_for_another(const DamsonRecord *record, const List *records)
{
    ListCell *cell;
    foreach (cell, records) {
        const DamsonRecord *other = lfirst(cell);
        if (record->job.phase == 0 && (other->job.id < record->job.id || other->job.phase > 0) &&
            other->job.id != record->job.id &&
            damson_tables_overlap(other->job.table, record->job.table))
            return true;
    }
    return false;
}

static bool can_step(const DamsonRecord *record, const List *records)
{
    if (record->has_ended ||
        (record->state == DAMSON_JOB_PAUSED && get_rel_name(record->job.table)))
        return false;
    return !waits_for_another(record, records);
}

static void obey(DamsonRecord *record, const DamsonOrder *order)
{
    if (order->kind == DAMSON_ORDER_PRIORITY)
        record->priority = order->priority;
    else if (record->has_ended || record->state == DAMSON_JOB_ROLLING_BACK)
        return;
    else if (order->kind == DAMSON_ORDER_PAUSE)
        record->state = DAMSON_JOB_PAUSED;
    else if (order->kind == DAMSON_ORDER_CANCEL && !record->job.is_past_return)
        damson_turn_back(record);
    else if (order->kind == DAMSON_ORDER_RESUME && record->state == DAMSON_JOB_PAUSED)
        record->state = record->started_at ? DAMSON_JOB_RUNNING : DAMSON_JOB_QUEUED;
}

/* Returns whether there were any. */
static bool obey_orders(DamsonRecord *record)
{
    const List *orders = damson_take_orders(record->job.id);
    ListCell *cell;
    foreach (cell, orders)
        obey(record, lfirst(cell));
    return orders != NIL;
}

/* It must outlast a crash of this server, but a standby need not have it. */
static void commit_locally(const DamsonRecord *record)
{
    set_config_option("synchronous_commit", "local", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
                      true, ERROR, false);
    damson_update_record(record);
    CommitTransactionCommand();
}

static void note_turn(Turn *turn, DamsonRecord *record)
{
    record->lost_turns += !turn->is_noted;
    turn->is_noted = true;
    record->turn_at = GetCurrentTimestamp();
    if (record->state == DAMSON_JOB_QUEUED) {
        record->state = DAMSON_JOB_RUNNING;
        record->started_at = record->turn_at;
    }
    commit_locally(record);
}

static void note_end_of_turn(const Turn *turn)
{
    if (!turn->is_noted || damson_claimed_job() == 0)
        return;
    begin_transaction();
    DamsonRecord *record = damson_read_record(turn->id);
    if (record && record->lost_turns > 0) {
        record->lost_turns--;
        commit_locally(record);
    } else {
        CommitTransactionCommand();
    }
}

/* A step that crashes the server would otherwise do so again after every restart. */
static void check_lost_turns(const DamsonRecord *record)
{
    if (record->lost_turns > MAX_LOST_TURNS && record->state != DAMSON_JOB_ROLLING_BACK)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("schema change was cut off too often in one step"),
                errdetail("Its worker or the server stopped %d times in a row.", MAX_LOST_TURNS),
                errhint("See the server's log for the cause, such as a lack of memory."));
}

static bool is_lost_node(int code)
{
    return ERRCODE_TO_CATEGORY(code) == ERRCODE_CONNECTION_EXCEPTION ||
           code == ERRCODE_ADMIN_SHUTDOWN || code == ERRCODE_CRASH_SHUTDOWN ||
           code == ERRCODE_CANNOT_CONNECT_NOW;
}

/* A job that has done nothing yet fails for a lost segment, as any statement does. */
static bool is_worth_retrying(const DamsonRecord *record, const Turn *turn, int code)
{
    if (record->state == DAMSON_JOB_ROLLING_BACK)
        return true;
    if (is_lost_node(code))
        return record->job.phase > 0;
    return turn->failures < MAX_CONFLICTS &&
           (ERRCODE_TO_CATEGORY(code) == ERRCODE_TRANSACTION_ROLLBACK ||
            code == ERRCODE_QUERY_CANCELED);
}

static void record_failure(const Turn *turn, const ErrorData *error)
{
    begin_transaction();
    DamsonRecord *record = damson_read_record(turn->id);
    if (record == NULL || record->has_ended) {
        CommitTransactionCommand();
        return;
    }
    record->last_error = error->message;
    record->error_count++;
    if (!is_worth_retrying(record, turn, error->sqlerrcode)) {
        damson_take_notices(&record->notices);
        damson_take_error(&record->error);
        damson_turn_back(record);
    }
    store(record);
}

/* In the handler of a step's error. */
static void recover(Turn *turn)
{
    HOLD_INTERRUPTS();
    MemoryContextSwitchTo(TopMemoryContext);
    ErrorData *error = CopyErrorData();
    bool was_interrupted = error->sqlerrcode == ERRCODE_QUERY_CANCELED && damson_was_interrupted();
    bool was_impatient = error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE && damson_was_impatient();
    if (!was_interrupted && !was_impatient)
        EmitErrorReport();
    debug_query_string = NULL;
    AbortOutOfAnyTransaction();
    FlushErrorState();
    damson_stop_being_submitter();
    damson_set_held_up(false);
    HOLD_CANCEL_INTERRUPTS();
    RESUME_INTERRUPTS();

    if (!was_interrupted && !was_impatient)
        record_failure(turn, error);
    if (!was_interrupted)
        turn->rest_ms = turn->failures == 0
                            ? 0
                            : (long) FIRST_RETRY_MS << Min(turn->failures, MAX_RETRY_DOUBLINGS);
    turn->failures += !was_interrupted;
    FreeErrorData(error);
}

/* While clients are at work, a backfill rests for a share of the time that its batch took. */
static long yield_ms(const DamsonRecord *record, TimestampTz start)
{
    if (record->has_ended || record->job.schema_state != DAMSON_SCHEMA_REORGANIZATION ||
        record->priority > 0 || !damson_has_active_clients())
        return 0;
    long step_ms = TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());
    return record->priority < 0 ? 2 * Min(step_ms, 2 * MAX_YIELD_MS)
                                : Min(step_ms / 4, MAX_YIELD_MS);
}

static void attempt_step(Turn *turn, DamsonRecord *record)
{
    TimestampTz start = GetCurrentTimestamp();
    pgstat_report_activity(STATE_RUNNING, record->job.query);
    damson_forget_notices_from(0);
    damson_begin_waits(turn->failures);
    PG_TRY();
    {
        debug_query_string = record->job.query;
        RESUME_CANCEL_INTERRUPTS();
        check_lost_turns(record);
        damson_take_step(record);
        record->lost_turns = 0;
        damson_heed_interrupt();
        HOLD_CANCEL_INTERRUPTS();
        debug_query_string = NULL;
        turn->rest_ms = yield_ms(record, start);
        store(record);
        turn->failures = 0;
    }
    PG_CATCH();
    {
        recover(turn);
    }
    PG_END_TRY();
}

/* Returns whether the turn goes on. An interrupt comes after its order has committed. */
static bool advance(Turn *turn)
{
    (void) damson_was_interrupted();
    QueryCancelPending = false;
    if (damson_must_make_room())
        return false;
    begin_transaction();
    DamsonRecord *record = damson_read_record(turn->id);
    if (record && !record->has_ended && obey_orders(record)) {
        store(record);
    } else if (!record || !can_step(record, record->job.phase ? NIL : damson_open_records())) {
        CommitTransactionCommand();
        return false;
    } else if (!turn->is_noted || record->state == DAMSON_JOB_QUEUED) {
        note_turn(turn, record);
    } else {
        attempt_step(turn, record);
    }
    return damson_claimed_job() != 0;
}

static void rest(Turn *turn)
{
    TimestampTz end = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), turn->rest_ms);
    bool is_held_up = turn->failures > 0 && turn->rest_ms > 0;
    damson_set_held_up(is_held_up);
    do
        damson_worker_rest(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), end));
    while (!QueryCancelPending && GetCurrentTimestamp() < end);
    damson_set_held_up(false);
    turn->rest_ms = 0;
}

static void take_turn(int64 id)
{
    Turn turn = {.id = id};
    while (advance(&turn))
        rest(&turn);
    note_end_of_turn(&turn);
    damson_make_room();
    damson_release_job();
    damson_announce_news();
    LockReleaseSession(USER_LOCKMETHOD);
    ResetSequenceCaches();
    pgstat_report_stat(true);
    pgstat_report_activity(STATE_IDLE, NULL);
}

static bool has_orders(const DamsonRecord *record, const List *orders)
{
    ListCell *cell;
    foreach (cell, orders)
        if (((const DamsonOrder *) lfirst(cell))->job_id == record->job.id)
            return true;
    return false;
}

/* A job that has had no turn goes first, because it may be quick. */
static int compare_claims(const ListCell *a_cell, const ListCell *b_cell)
{
    const DamsonRecord *a = lfirst(a_cell), *b = lfirst(b_cell);
    if ((a->turn_at == 0) != (b->turn_at == 0))
        return a->turn_at == 0 ? -1 : 1;
    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    if (a->turn_at != b->turn_at)
        return a->turn_at < b->turn_at ? -1 : 1;
    return a->job.id < b->job.id ? -1 : 1;
}

/* Returns 0 if there is none. Calls another runner for what it leaves. */
static int64 claim_next(void)
{
    int64 claimed = 0;
    bool leaves_work = false;
    ListCell *cell;
    (void) damson_was_called();
    begin_transaction();
    List *records = damson_open_records();
    const List *orders = records ? damson_read_orders() : NIL;
    list_sort(records, compare_claims);
    foreach (cell, records) {
        const DamsonRecord *record = lfirst(cell);
        if (!has_orders(record, orders) && !can_step(record, records))
            continue;
        if (claimed)
            leaves_work |= !damson_is_claimed(record->job.id);
        else if (damson_claim_job(record->job.id))
            claimed = record->job.id;
    }
    CommitTransactionCommand();
    if (claimed && (damson_was_called() || leaves_work))
        damson_call_runner();
    return claimed;
}

static void connect_to(Oid database)
{
    const List *server_settings = damson_present_settings();
    damson_start_working_by_oid(database, BGWORKER_BYPASS_ALLOWCONN);
    damson_undo_login_settings(server_settings);
    if (synchronous_commit == SYNCHRONOUS_COMMIT_OFF) /* a job that has failed must stay so */
        SetConfigOption("synchronous_commit", "local", PGC_SUSET, PGC_S_SESSION);
    SetConfigOption("client_encoding", GetDatabaseEncodingName(), PGC_SUSET, PGC_S_SESSION);
    SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_SESSION);
    SetConfigOption("default_transaction_read_only", "off", PGC_SUSET, PGC_S_SESSION);
    SetConfigOption("exit_on_error", "off", PGC_SUSET, PGC_S_SESSION);
    SetConfigOption("lock_timeout", "0", PGC_SUSET, PGC_S_SESSION);
    damson_collect_messages();
}

void damson_job_runner_main(Datum ticket)
{
    Oid database = damson_take_seat(DatumGetUInt32(ticket));
    if (!OidIsValid(database))
        return;
    connect_to(database);
    HOLD_CANCEL_INTERRUPTS();
    for (TimestampTz stays_until = 0; !damson_is_leaving();) {
        int64 id = claim_next();
        long left_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), stays_until);
        if (id != 0) {
            take_turn(id);
            stays_until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), STAY_MS);
        } else if (left_ms == 0 || damson_must_make_room()) {
            damson_leave_unless_called();
        } else {
            damson_await_call(left_ms);
        }
    }
}
