#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/timestamp.h"

#include "catalog/worker.h"
#include "compat/calls.h"
#include "compat/shared_memory.h"
#include "jobs/crew.h"

#define MAX_WANTED 64
#define TURN_MS 1000
#define DISMISSAL_PATIENCE_MS 1000

typedef struct {
    Oid database; /* InvalidOid if the seat is free */
    uint32 ticket;
    PGPROC *runner; /* NULL until it has started */
    int64 job_id;
    TimestampTz claimed_at;
    bool was_called, was_interrupted, is_held_up, must_make_room, is_leaving;
} Seat;

typedef struct {
    LWLock lock;
    Latch *owner;
    uint32 last_ticket;
    bool has_lost_track;
    int wanted_count;
    Oid wanted[MAX_WANTED];
    Seat seats[DAMSON_SEATS];
    Oid watched[FLEXIBLE_ARRAY_MEMBER]; /* by each process */
} Crew;

static Crew *crew;
static Seat *own_seat;

static Size crew_bytes(void)
{
    return sizeof(Crew) + MaxBackends * sizeof(Oid);
}

static void initialize(void *memory)
{
    crew = memset(memory, 0, crew_bytes());
    damson_initialize_lock(&crew->lock, "DamsonJobs");
}

void damson_reserve_crew(void)
{
    damson_reserve_shared_memory("Damson jobs", crew_bytes, initialize);
}

static void lock(void)
{
    LWLockAcquire(&crew->lock, LW_EXCLUSIVE);
}

static void unlock(void)
{
    LWLockRelease(&crew->lock);
}

static bool take_flag(bool *flag)
{
    lock();
    bool was_set = *flag;
    *flag = false;
    unlock();
    return was_set;
}

static void wake_owner(void)
{
    if (crew->owner)
        SetLatch(crew->owner);
}

static void wake_runner(const Seat *seat)
{
    if (seat->runner)
        SetLatch(&seat->runner->procLatch);
}

static bool want(Oid database)
{
    for (int at = 0; at < crew->wanted_count; at++)
        if (crew->wanted[at] == database)
            return true;
    if (crew->wanted_count == MAX_WANTED)
        return false;
    crew->wanted[crew->wanted_count++] = database;
    return true;
}

static bool is_idle(const Seat *seat)
{
    return OidIsValid(seat->database) && seat->job_id == 0;
}

static bool call_idle_runner(Oid database)
{
    for (Seat *seat = crew->seats; seat < crew->seats + DAMSON_SEATS; seat++) {
        if (seat->database == database && is_idle(seat) && !seat->is_leaving) {
            seat->was_called = true;
            wake_runner(seat);
            return true;
        }
    }
    return false;
}

void damson_call_runner(void)
{
    lock();
    if (!call_idle_runner(MyDatabaseId)) {
        crew->has_lost_track |= !want(MyDatabaseId);
        wake_owner();
    }
    unlock();
}

static Seat *seat_of_job(int64 id)
{
    for (Seat *seat = crew->seats; seat < crew->seats + DAMSON_SEATS; seat++)
        if (seat->database == MyDatabaseId && seat->job_id == id)
            return seat;
    return NULL;
}

static void interrupt(Seat *seat)
{
    seat->was_interrupted = true;
    kill(seat->runner->pid, SIGINT);
}

void damson_interrupt_job(int64 id)
{
    lock();
    Seat *seat = seat_of_job(id);
    if (seat)
        interrupt(seat);
    unlock();
}

bool damson_job_is_held_up(int64 id)
{
    lock();
    const Seat *seat = seat_of_job(id);
    bool is_held_up = seat && seat->is_held_up;
    unlock();
    return is_held_up;
}

int64 damson_job_in_seat(int seat_number, int *runner_pid)
{
    const Seat *seat = &crew->seats[seat_number];
    lock();
    int64 id = seat->database == MyDatabaseId ? seat->job_id : 0;
    *runner_pid = id ? seat->runner->pid : 0;
    unlock();
    return id;
}

/* Returns whether there were any. */
static bool dismiss_idle_runners(void)
{
    bool found = false;
    for (Seat *seat = crew->seats; seat < crew->seats + DAMSON_SEATS; seat++) {
        if (is_idle(seat)) {
            seat->must_make_room = found = true;
            wake_runner(seat);
        }
    }
    return found;
}

void damson_dismiss_runners(void)
{
    for (int waited_ms = 0; crew && waited_ms < DISMISSAL_PATIENCE_MS; waited_ms++) {
        lock();
        bool found = dismiss_idle_runners();
        unlock();
        if (!found)
            return;
        pg_usleep(1000);
        CHECK_FOR_INTERRUPTS();
    }
}

void damson_watch_jobs(bool watches)
{
    lock();
    crew->watched[MyProcNumber] = watches ? MyDatabaseId : InvalidOid;
    unlock();
}

void damson_announce_news(void)
{
    lock();
    for (int number = 0; number < MaxBackends; number++)
        if (crew->watched[number] == MyDatabaseId)
            SetLatch(&GetPGProcByNumber(number)->procLatch);
    unlock();
}

/* This runs after the transaction's abort, so the next runner of the job meets no part of it. */
static void vacate(int code, Datum unused)
{
    lock();
    crew->has_lost_track |= !own_seat->is_leaving;
    *own_seat = (Seat){0};
    wake_owner();
    unlock();
}

Oid damson_take_seat(uint32 ticket)
{
    lock();
    for (Seat *seat = crew->seats; seat < crew->seats + DAMSON_SEATS; seat++) {
        if (OidIsValid(seat->database) && seat->ticket == ticket) {
            own_seat = seat;
            seat->runner = MyProc;
            on_shmem_exit(vacate, (Datum) 0);
        }
    }
    unlock();
    return own_seat ? own_seat->database : InvalidOid;
}

bool damson_was_called(void)
{
    return take_flag(&own_seat->was_called);
}

bool damson_was_interrupted(void)
{
    return take_flag(&own_seat->was_interrupted);
}

void damson_heed_interrupt(void)
{
    lock();
    if (own_seat->was_interrupted)
        InterruptPending = QueryCancelPending = true;
    unlock();
    CHECK_FOR_INTERRUPTS();
}

bool damson_claim_job(int64 id)
{
    lock();
    bool is_free = seat_of_job(id) == NULL;
    if (is_free) {
        own_seat->job_id = id;
        own_seat->claimed_at = GetCurrentTimestamp();
        own_seat->must_make_room = false;
    }
    unlock();
    return is_free;
}

bool damson_is_claimed(int64 id)
{
    lock();
    bool is_claimed = seat_of_job(id) != NULL;
    unlock();
    return is_claimed;
}

void damson_release_job(void)
{
    lock();
    own_seat->job_id = 0;
    own_seat->is_held_up = false;
    unlock();
}

int64 damson_claimed_job(void)
{
    return own_seat ? own_seat->job_id : 0;
}

void damson_set_held_up(bool is_held_up)
{
    if (own_seat == NULL)
        return;
    lock();
    own_seat->is_held_up = is_held_up;
    unlock();
    if (is_held_up)
        damson_announce_news();
}

bool damson_is_runner(int pid)
{
    bool found = false;
    if (crew == NULL)
        return false;
    lock();
    for (Seat *seat = crew->seats; seat < crew->seats + DAMSON_SEATS; seat++)
        found |= seat->runner && seat->runner->pid == pid;
    unlock();
    return found;
}

bool damson_must_make_room(void)
{
    lock();
    bool must = own_seat->must_make_room;
    unlock();
    return must;
}

void damson_make_room(void)
{
    lock();
    if (own_seat->must_make_room && own_seat->job_id != 0) {
        own_seat->job_id = 0; /* or the runner that comes for it might find it claimed */
        own_seat->is_leaving = true;
        crew->has_lost_track |= !want(MyDatabaseId);
    }
    unlock();
}

void damson_await_call(long timeout_ms)
{
    lock();
    bool is_wanted = own_seat->was_called || own_seat->must_make_room;
    unlock();
    if (!is_wanted)
        damson_worker_rest(timeout_ms);
}

void damson_leave_unless_called(void)
{
    lock();
    own_seat->is_leaving = !own_seat->was_called;
    unlock();
}

bool damson_is_leaving(void)
{
    return own_seat->is_leaving;
}

static void resign(int code, Datum unused)
{
    lock();
    crew->owner = NULL;
    unlock();
}

void damson_become_owner(void)
{
    lock();
    crew->owner = MyLatch;
    unlock();
    on_shmem_exit(resign, (Datum) 0);
}

bool damson_want_runner(Oid database)
{
    lock();
    bool is_noted = want(database);
    unlock();
    return is_noted;
}

bool damson_take_lost_track(void)
{
    return take_flag(&crew->has_lost_track);
}

/* A runner that is held up loses nothing by leaving at once. Any other ends its step first. */
static void ask_for_room(void)
{
    Seat *chosen = NULL;
    if (dismiss_idle_runners())
        return;
    for (Seat *seat = crew->seats; seat < crew->seats + DAMSON_SEATS; seat++) {
        if (!OidIsValid(seat->database) ||
            !TimestampDifferenceExceeds(seat->claimed_at, GetCurrentTimestamp(), TURN_MS))
            continue;
        if (chosen == NULL || seat->is_held_up > chosen->is_held_up ||
            (seat->is_held_up == chosen->is_held_up && seat->claimed_at < chosen->claimed_at))
            chosen = seat;
    }
    if (chosen == NULL)
        return;
    chosen->must_make_room = true;
    if (chosen->is_held_up)
        interrupt(chosen);
}

void damson_ask_for_room(void)
{
    lock();
    ask_for_room();
    unlock();
}

static void drop_first_wanted(void)
{
    memmove(crew->wanted, crew->wanted + 1, --crew->wanted_count * sizeof(Oid));
}

bool damson_next_hire(DamsonHire *hire, bool *is_short)
{
    Seat *vacant = NULL;
    lock();
    while (crew->wanted_count > 0 && call_idle_runner(crew->wanted[0]))
        drop_first_wanted();
    for (Seat *seat = crew->seats; seat < crew->seats + DAMSON_SEATS; seat++)
        if (!OidIsValid(seat->database))
            vacant = seat;
    bool hires = crew->wanted_count > 0 && vacant;
    if (hires) {
        *vacant = (Seat){.database = crew->wanted[0], .ticket = ++crew->last_ticket};
        *hire = (DamsonHire){(int) (vacant - crew->seats), vacant->ticket, vacant->database};
        drop_first_wanted();
    } else if (crew->wanted_count > 0) {
        *is_short = true;
        ask_for_room();
    }
    unlock();
    return hires;
}

bool damson_cancel_hire(int seat_number)
{
    Seat *seat = &crew->seats[seat_number];
    lock();
    bool cancels = OidIsValid(seat->database) && seat->runner == NULL;
    if (cancels) {
        crew->has_lost_track |= !want(seat->database);
        *seat = (Seat){0};
    }
    unlock();
    return cancels;
}
