/* scheduler.h: a query's shared state, and the loop that its workers run.
 *
 * Why nodes that block on each other's credits cannot deadlock:
 * 1. Every node runs the phases of one plan in one order, and leaves a phase only when all that it
 *    will send in it is queued. The mesh's own thread delivers the queue.
 * 2. A worker that waits for credit serves its own node's inboxes for that Motion and those above.
 *    So of all the Motions with a blocked sender, the topmost is being drained, unless a receiver
 *    has not reached it yet.
 * 3. The node that is furthest behind waits only for what the others have already queued (1), or
 *    for credit from inboxes that they are serving (2).
 * 4. A worker that waits for a hot key's matches serves the same inboxes as in (2). The question's
 *    own inbox is among them, on every node that has reached the join's probe side.
 * 5. Spilling changes none of this. The phases that read spilled rows back are there on every node,
 *    and have no tasks where nothing spilled. */
#ifndef DM_SCHEDULER_H
#define DM_SCHEDULER_H

#include <pthread.h>

#include "exec/operator.h"
#include "exec/tasks.h"
#include "share/tenant.h"

typedef struct {
    const DmPhaseMethods *methods;
    DmOperator *op;
    DmInbox *inbox;
} DmPhase;

typedef struct {
    DmWorker worker;
    pthread_t thread;
    DmTurn turn;
    DmTrace trace;
    bool is_running; /* `task` of the current phase; both are under the query's lock */
    uint32_t task;
} DmSeat;

/* This node's ends of one Motion. A scope is NULL if it lacks that end. */
typedef struct {
    DmScope *sender;
    const DmScope *receiver;
    atomic_bool is_refused; /* the mesh has been told that the receiver wants no more */
    /* Of the join that the Motion feeds, if it looks for hot keys. */
    struct DmHotKeys *hot_keys;
    struct DmHotBuildKeys *hot_build_keys;
    bool feeds_build_side;
    /* Of a broadcast. Known once it has been received; the scope waits for that. */
    atomic_bool has_overflowed;
    DmScope *detached;
} DmChannelEnds;

typedef enum { DM_PHASE_NEW, DM_PHASE_BEGINNING, DM_PHASE_RUNNING } DmPhaseState;

struct DmQuery {
    /* Fixed before the workers start. */
    DmQueryConfig config;
    DM_LIST(DmPhase) phases;
    DM_LIST(DmOperator *) operators;
    DmOperator **by_node;
    DM_LIST(DmOperator *) shared_sinks;
    DmChannelEnds *channels;
    DmScope *top_scope;
    DmCounters *filter_counters; /* by id; workers change them atomically */
    struct DmSpill *spill;
    uint32_t claimant_count;
    DmSeat *seats;
    uint32_t thread_count; /* started so far; the host's thread only */
    int wake_descriptor;
    DmResultBatch *lent_rows; /* the host's thread only */

    DmBudget budget;
    _Atomic uint64_t claimed_bytes; /* by all operators; see room.h */
    _Atomic(DmMesh *) mesh;
    atomic_bool failed; /* set under the lock, after `error` */
    DmTenant tenant;

    pthread_mutex_t lock; /* guards the rest, and the inboxes' counts */
    pthread_cond_t changed;
    DmError error;
    uint32_t phase;
    DmPhaseState phase_state;
    DmTasks tasks;
    uint32_t running_tasks;
    DmHostRequest *requests;
    bool host_is_gone;
    DmResultBatch *first_rows;
    DmResultBatch *last_rows;
    uint32_t queued_batches;
};

/* A worker thread's main function. Takes a DmWorker. */
void *dm_worker_main(void *worker);

/* Keeps the first error. Call without the lock. */
void dm_query_fail(DmQuery *query, const DmError *error);

/* Stops each sender that has no receiver left, refuses the rows of each stopped receiver, and wakes
 * the workers. It needs none of them, since all may be deep in the very tasks that are to end. Any
 * thread may call, without the lock. */
void dm_spread_stops(DmQuery *query);

void dm_wake_host(DmQuery *query);

/* With the lock held: gives up the worker's core, and sleeps until something changes. If the query
 * has failed, unlocks and raises. */
void dm_sleep(DmQuery *query);

/* Around what a trace shows. The first returns the start, for the second. `op` may be NULL. */
int64_t dm_begin_span(const DmWorker *worker);
void dm_end_span(DmWorker *worker, int64_t start_ns, DmSpanKind kind, const DmOperator *op,
                 uint32_t task);

#endif
