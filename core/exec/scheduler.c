#include "exec/scheduler.h"

#include <sys/eventfd.h>

void dm_wake_host(DmQuery *query)
{
    eventfd_write(query->wake_descriptor, 1);
}

static void wake_workers(DmQuery *query)
{
    /* Passing through the lock ensures that no worker is between its test and its sleep. */
    pthread_mutex_lock(&query->lock);
    pthread_mutex_unlock(&query->lock);
    pthread_cond_broadcast(&query->changed);
}

void dm_query_fail(DmQuery *query, const DmError *error)
{
    pthread_mutex_lock(&query->lock);
    if (!query->failed) {
        query->error = *error;
        query->failed = true;
    }
    pthread_cond_broadcast(&query->changed);
    pthread_mutex_unlock(&query->lock);
    dm_tenant_dismiss(&query->tenant);
    dm_wake_host(query);
}

/* Only unwinds the worker: the query already has its error. */
static _Noreturn void give_up(void)
{
    dm_raise(DM_CANCELED, "query was canceled");
}

static void unlock_and_give_up_if_failed(DmQuery *query)
{
    if (query->failed) {
        pthread_mutex_unlock(&query->lock);
        give_up();
    }
}

void dm_sleep(DmQuery *query)
{
    unlock_and_give_up_if_failed(query);
    dm_give_up_turn();
    pthread_cond_wait(&query->changed, &query->lock);
}

bool dm_scope_is_stopped(const DmScope *scope)
{
    while (scope && !atomic_load(&scope->stopped))
        scope = scope->is_detached ? NULL : scope->outer;
    return scope != NULL;
}

void dm_spread_stops(DmQuery *query)
{
    DmMesh *mesh = query->mesh;
    uint32_t channel_count = mesh ? query->config.plan->motion_count : 0;
    for (uint32_t channel = 0; channel < channel_count; channel++) {
        if (query->channels[channel].sender && dm_mesh_is_unwanted(mesh, channel))
            query->channels[channel].sender->stopped = true;
    }
    for (uint32_t channel = 0; channel < channel_count; channel++) {
        DmChannelEnds *ends = &query->channels[channel];
        if (dm_scope_is_stopped(ends->receiver) && !atomic_exchange(&ends->is_refused, true))
            dm_mesh_stop(mesh, channel);
    }
    wake_workers(query);
}

void dm_scope_stop(DmQuery *query, DmScope *scope)
{
    if (!atomic_exchange(&scope->stopped, true))
        dm_spread_stops(query);
}

bool dm_is_wanted(const DmOperator *op)
{
    if (atomic_load_explicit(&op->query->failed, memory_order_relaxed))
        give_up();
    return !dm_scope_is_stopped(op->scope);
}

static DmTurn *turn_of(const DmWorker *worker)
{
    return &worker->query->seats[worker->index].turn;
}

/* The outermost comes first, since its rows are nearest to leaving memory. */
static DmInbox *inbox_to_serve(DmInbox *innermost)
{
    DmInbox *chosen = NULL;
    for (DmInbox *inbox = innermost; inbox; inbox = inbox->outer) {
        if (!(inbox->serial && inbox->running > 0) && inbox->has_work(inbox->op))
            chosen = inbox;
    }
    return chosen;
}

static bool serve_an_inbox(DmWorker *worker, DmInbox *innermost)
{
    DmQuery *query = worker->query;
    DmInbox *chosen = inbox_to_serve(innermost);
    if (!chosen)
        return false;
    chosen->running++;
    pthread_mutex_unlock(&query->lock);
    int64_t start_ns = dm_begin_span(worker);
    dm_work_for(worker, chosen->op);
    chosen->serve(chosen->op, worker);
    dm_work_for(worker, NULL);
    dm_end_span(worker, start_ns, DM_SPAN_INBOX, chosen->op, 0);
    pthread_mutex_lock(&query->lock);
    if (--chosen->running == 0)
        pthread_cond_broadcast(&query->changed);
    return true;
}

void dm_wait_helping(DmWorker *worker, DmInbox *inbox, bool (*is_blocked)(DmOperator *op),
                     DmOperator *op)
{
    DmQuery *query = worker->query;
    DmOperator *waiter = dm_work_for(worker, NULL);
    pthread_mutex_lock(&query->lock);
    while (is_blocked(op)) {
        unlock_and_give_up_if_failed(query);
        if (!serve_an_inbox(worker, inbox))
            dm_sleep(query);
    }
    pthread_mutex_unlock(&query->lock);
    dm_work_for(worker, waiter);
}

static bool is_skipped(const DmPhase *phase)
{
    return !phase->methods->even_if_stopped && dm_scope_is_stopped(phase->op->scope);
}

/* NULL if it does not matter where the tasks run. */
static const uint8_t *find_homes(const DmPhase *phase, uint32_t task_count, DmArena *arena)
{
    if (!phase->methods->home || dm_topology.home_count == 1 || task_count == 0)
        return NULL;
    uint8_t *homes = DM_ARRAY(arena, uint8_t, task_count);
    for (uint32_t task = 0; task < task_count; task++)
        homes[task] = (uint8_t) (phase->methods->home(phase->op, task) % dm_topology.home_count);
    return homes;
}

static void begin_phase(DmWorker *worker, const DmPhase *phase)
{
    DmQuery *query = worker->query;
    uint32_t task_count = 0;
    const uint8_t *homes = NULL;
    uint32_t *order = NULL;
    if (phase->methods->begin && !is_skipped(phase)) {
        DmArena *arena = &dm_local(phase->op, worker)->kept;
        query->phase_state = DM_PHASE_BEGINNING;
        pthread_mutex_unlock(&query->lock);
        int64_t start_ns = dm_begin_span(worker);
        dm_work_for(worker, phase->op);
        task_count = phase->methods->begin(phase->op, worker);
        homes = find_homes(phase, task_count, arena);
        order = homes ? DM_ARRAY(arena, uint32_t, task_count) : NULL;
        dm_work_for(worker, NULL);
        dm_end_span(worker, start_ns, DM_SPAN_BEGIN, phase->op, 0);
        pthread_mutex_lock(&query->lock);
    }
    if (homes)
        dm_tasks_deal_by_home(&query->tasks, task_count, homes, order);
    else
        dm_tasks_deal(&query->tasks, task_count);
    query->phase_state = DM_PHASE_RUNNING;
    if (task_count > 1 || phase->inbox)
        pthread_cond_broadcast(&query->changed);
}

/* The running task that has the most left to share, if any has. */
static const DmSeat *seat_to_help(const DmQuery *query, const DmPhase *phase)
{
    const DmSeat *chosen = NULL;
    uint32_t most = 0;
    for (uint32_t index = 0; phase->methods->spare_batches && index < query->config.thread_count;
         index++) {
        const DmSeat *seat = &query->seats[index];
        uint32_t spare =
            seat->is_running ? phase->methods->spare_batches(phase->op, seat->task) : 0;
        chosen = spare > most ? seat : chosen;
        most = DM_MAX(most, spare);
    }
    return chosen;
}

static bool has_task(const DmQuery *query, const DmPhase *phase)
{
    return query->phase_state == DM_PHASE_RUNNING && !is_skipped(phase) &&
           (query->tasks.total_left > 0 || seat_to_help(query, phase));
}

static void run_task(DmWorker *worker, const DmPhase *phase)
{
    DmQuery *query = worker->query;
    DmSeat *seat = &query->seats[worker->index];
    if (query->tasks.total_left > 0) {
        seat->task = dm_tasks_take(&query->tasks, worker->index, seat->turn.home);
    } else {
        const DmSeat *helped = seat_to_help(query, phase);
        if (!helped)
            return; /* its batches went meanwhile */
        seat->task = helped->task;
    }
    seat->is_running = true;
    query->running_tasks++;
    pthread_mutex_unlock(&query->lock);
    int64_t start_ns = dm_begin_span(worker);
    dm_work_for(worker, phase->op);
    phase->methods->run(phase->op, worker, seat->task);
    dm_work_for(worker, NULL);
    dm_end_span(worker, start_ns, DM_SPAN_TASK, phase->op, seat->task);
    pthread_mutex_lock(&query->lock);
    query->running_tasks--;
    seat->is_running = false;
}

/* Returns false if there is nothing to do but wait. */
static bool advance_phase(DmWorker *worker, const DmPhase *phase)
{
    DmQuery *query = worker->query;
    if (query->phase_state == DM_PHASE_BEGINNING)
        return false;
    if (query->phase_state == DM_PHASE_NEW) {
        begin_phase(worker, phase);
    } else if (has_task(query, phase)) {
        run_task(worker, phase);
    } else if (query->running_tasks == 0 &&
               (!phase->methods->may_end || phase->methods->may_end(phase->op))) {
        query->phase++;
        query->phase_state = DM_PHASE_NEW;
    } else {
        return false;
    }
    return true;
}

/* Returns whether it let go of the lock. A worker with nothing to do asks for no core. */
static bool take_turn_if_due(DmWorker *worker, const DmPhase *phase)
{
    DmQuery *query = worker->query;
    if (!dm_turn_is_due(turn_of(worker)) ||
        !(query->phase_state == DM_PHASE_NEW || has_task(query, phase) ||
          inbox_to_serve(phase->inbox)))
        return false;
    pthread_mutex_unlock(&query->lock);
    int64_t start_ns = dm_begin_span(worker);
    if (dm_turn_take(turn_of(worker)))
        dm_end_span(worker, start_ns, DM_SPAN_CORE, NULL, 0);
    pthread_mutex_lock(&query->lock);
    return true;
}

static void work(void *argument)
{
    DmWorker *worker = argument;
    DmQuery *query = worker->query;
    pthread_mutex_lock(&query->lock);
    while (query->phase < query->phases.count) {
        const DmPhase *phase = &query->phases.items[query->phase];
        unlock_and_give_up_if_failed(query);
        if (!take_turn_if_due(worker, phase) && !serve_an_inbox(worker, phase->inbox) &&
            !advance_phase(worker, phase))
            dm_sleep(query);
    }
    pthread_cond_broadcast(&query->changed);
    pthread_mutex_unlock(&query->lock);
    dm_tenant_dismiss(&query->tenant);
    dm_wake_host(query);
}

void *dm_worker_main(void *worker)
{
    DmQuery *query = ((DmWorker *) worker)->query;
    DmError error;
    dm_turn_attach(turn_of(worker), &query->tenant);
    if (!dm_try(work, worker, &error))
        dm_query_fail(query, &error);
    dm_turn_detach(turn_of(worker));
    return NULL;
}
