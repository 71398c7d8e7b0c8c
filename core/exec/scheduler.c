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

/* The outermost comes first, since its rows are nearest to leaving memory. */
static bool serve_an_inbox(DmWorker *worker, DmInbox *innermost)
{
    DmQuery *query = worker->query;
    DmInbox *chosen = NULL;
    for (DmInbox *inbox = innermost; inbox; inbox = inbox->outer) {
        if (!(inbox->serial && inbox->running > 0) && inbox->has_work(inbox->op))
            chosen = inbox;
    }
    if (!chosen)
        return false;
    chosen->running++;
    pthread_mutex_unlock(&query->lock);
    dm_work_for(worker, chosen->op);
    chosen->serve(chosen->op, worker);
    dm_work_for(worker, NULL);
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

static void begin_phase(DmWorker *worker, const DmPhase *phase)
{
    DmQuery *query = worker->query;
    uint64_t task_count = 0;
    if (phase->methods->begin && !is_skipped(phase)) {
        query->phase_state = DM_PHASE_BEGINNING;
        pthread_mutex_unlock(&query->lock);
        dm_work_for(worker, phase->op);
        task_count = phase->methods->begin(phase->op, worker);
        dm_work_for(worker, NULL);
        pthread_mutex_lock(&query->lock);
    }
    /* Neighbouring tasks go to one worker, which then reads each file from start to end. */
    uint32_t seat_count = query->config.thread_count;
    for (uint32_t seat = 0; seat < seat_count; seat++) {
        query->seats[seat].next_task = (uint32_t) (task_count * seat / seat_count);
        query->seats[seat].end_task = (uint32_t) (task_count * (seat + 1) / seat_count);
    }
    query->phase_state = DM_PHASE_RUNNING;
    if (task_count > 1 || phase->inbox)
        pthread_cond_broadcast(&query->changed);
}

static uint32_t tasks_left(const DmSeat *seat)
{
    return seat->end_task - seat->next_task;
}

static bool take_task(DmWorker *worker, uint32_t *task)
{
    DmQuery *query = worker->query;
    DmSeat *own = &query->seats[worker->index];
    if (tasks_left(own) > 0) {
        *task = own->next_task++;
        return true;
    }
    DmSeat *busiest = own;
    for (uint32_t seat = 0; seat < query->config.thread_count; seat++) {
        if (tasks_left(&query->seats[seat]) > tasks_left(busiest))
            busiest = &query->seats[seat];
    }
    if (busiest == own)
        return false;
    *task = --busiest->end_task;
    return true;
}

/* Returns false if there is nothing to do but wait. */
static bool advance_phase(DmWorker *worker, const DmPhase *phase)
{
    DmQuery *query = worker->query;
    uint32_t task;
    if (query->phase_state == DM_PHASE_BEGINNING)
        return false;
    if (query->phase_state == DM_PHASE_NEW) {
        begin_phase(worker, phase);
    } else if (!is_skipped(phase) && take_task(worker, &task)) {
        query->running_tasks++;
        pthread_mutex_unlock(&query->lock);
        dm_work_for(worker, phase->op);
        phase->methods->run(phase->op, worker, task);
        dm_work_for(worker, NULL);
        pthread_mutex_lock(&query->lock);
        query->running_tasks--;
    } else if (query->running_tasks == 0 &&
               (!phase->methods->may_end || phase->methods->may_end(phase->op))) {
        query->phase++;
        query->phase_state = DM_PHASE_NEW;
    } else {
        return false;
    }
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
        if (!serve_an_inbox(worker, phase->inbox) && !advance_phase(worker, phase))
            dm_sleep(query);
    }
    pthread_cond_broadcast(&query->changed);
    pthread_mutex_unlock(&query->lock);
    dm_wake_host(query);
}

void *dm_worker_main(void *worker)
{
    DmError error;
    if (!dm_try(work, worker, &error))
        dm_query_fail(((DmWorker *) worker)->query, &error);
    return NULL;
}
