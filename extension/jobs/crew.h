/* crew.h: what the owner, its runners and the waiting sessions share. None of it outlives a crash.
 *
 * A runner is a background worker in one database. It has a seat, and at most one job at a time. */
#ifndef DAMSON_JOB_CREW_H
#define DAMSON_JOB_CREW_H

#define DAMSON_SEATS 6

void damson_reserve_crew(void);

/* For sessions and runners, about their own database. */

/* Has a runner look at the queue. */
void damson_call_runner(void);

/* Aborts the job's running step, so that its runner reads the orders. */
void damson_interrupt_job(int64 id);

/* Whether its runner is waiting for another transaction, or to try again. */
bool damson_job_is_held_up(int64 id);

/* The job of a seat's runner, or 0 if it has none in this database. */
int64 damson_job_in_seat(int seat, int *runner_pid);

/* Sends away the runners of all databases that have no job, and waits for them to go. */
void damson_dismiss_runners(void);

/* While it watches, a session's latch is set whenever a job of its database has news. */
void damson_watch_jobs(bool watches);
void damson_announce_news(void);

/* For a runner. */

/* Returns its database, or InvalidOid if the owner has given up on it. */
Oid damson_take_seat(uint32 ticket);

/* Each is true once. */
bool damson_was_called(void);
bool damson_was_interrupted(void);

/* In a step. Raises an interrupt again that a handler has swallowed, or that came together with a
 * lock's timeout. */
void damson_heed_interrupt(void);

/* False if another runner has it. */
bool damson_claim_job(int64 id);
bool damson_is_claimed(int64 id);
void damson_release_job(void);
int64 damson_claimed_job(void);
void damson_set_held_up(bool is_held_up);
bool damson_is_runner(int pid);

/* Whether others need the seat. */
bool damson_must_make_room(void);

/* If so, a runner gives up its job and leaves, and its database queues for a new one. */
void damson_make_room(void);

/* For one without a job. The first sleeps, unless it has been called or dismissed. */
void damson_await_call(long timeout_ms);
void damson_leave_unless_called(void);
bool damson_is_leaving(void);

/* For the owner. */

typedef struct {
    int seat;
    uint32 ticket;
    Oid database;
} DamsonHire;

void damson_become_owner(void);

/* False if there is no room to note it. */
bool damson_want_runner(Oid database);

/* True once after a runner was lost, or a call could not be noted. */
bool damson_take_lost_track(void);

/* Reserves a seat for the database that has waited longest. If there is none to be had, asks a
 * runner to make room, and sets `is_short`. */
bool damson_next_hire(DamsonHire *hire, bool *is_short);

/* The same when there is a seat, but no background worker. */
void damson_ask_for_room(void);

/* Frees the seat, unless its runner has come. Returns whether it did. */
bool damson_cancel_hire(int seat);

#endif
