#include "load/pool.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/threads.h"
#include "share/tenant.h"

typedef struct {
    DmJob *first;
    DmJob *last;
} Queue;

typedef struct {
    DmPool *pool;
    pthread_t thread;
    DmTurn turn;
    DmArena scratch;
} Worker;

struct DmPool {
    DmTenant tenant;
    Worker *workers;
    uint32_t thread_count;
    uint32_t started_count;
    int descriptor;
    atomic_bool has_failed; /* set under the lock, after `error` */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    Queue urgent;
    Queue usual;
    bool is_closing;
    DmError error;
};

DmPool *dm_pool_create(uint32_t thread_count, const DmTenancy *tenancy, DmArena *arena)
{
    DmPool *pool = DM_NEW(arena, DmPool);
    pool->workers = DM_NEW_ARRAY(arena, Worker, thread_count);
    pool->thread_count = thread_count;
    pool->descriptor = -1;
    pool->lock = (pthread_mutex_t) PTHREAD_MUTEX_INITIALIZER;
    pool->changed = (pthread_cond_t) PTHREAD_COND_INITIALIZER;
    dm_tenant_begin(&pool->tenant, tenancy, NULL);
    return pool;
}

/* NULL when the pool closes. */
static DmJob *await_job(Worker *worker)
{
    DmPool *pool = worker->pool;
    DmJob *job = NULL;
    pthread_mutex_lock(&pool->lock);
    while (!job && !pool->is_closing) {
        Queue *queue = pool->urgent.first ? &pool->urgent : &pool->usual;
        if (!queue->first) {
            dm_give_up_turn();
            pthread_cond_wait(&pool->changed, &pool->lock);
        } else if (dm_turn_is_due(&worker->turn)) {
            pthread_mutex_unlock(&pool->lock);
            dm_turn_take(&worker->turn);
            pthread_mutex_lock(&pool->lock);
        } else {
            job = queue->first;
            queue->first = job->next;
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return job;
}

static void run_jobs(void *argument)
{
    Worker *worker = argument;
    for (DmJob *job; (job = await_job(worker));) {
        job->run(job, &worker->scratch);
        job->is_done = true;
        eventfd_write(worker->pool->descriptor, 1);
    }
}

static void *work(void *argument)
{
    Worker *worker = argument;
    DmPool *pool = worker->pool;
    DmError error;
    dm_turn_attach(&worker->turn, &pool->tenant);
    if (!dm_try(run_jobs, worker, &error)) {
        pthread_mutex_lock(&pool->lock);
        if (!pool->has_failed)
            pool->error = error;
        pool->has_failed = true;
        pool->is_closing = true;
        pthread_mutex_unlock(&pool->lock);
        eventfd_write(pool->descriptor, 1);
    }
    dm_turn_detach(&worker->turn);
    dm_arena_release(&worker->scratch);
    return NULL;
}

void dm_pool_start(DmPool *pool)
{
    pool->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (pool->descriptor < 0)
        dm_raise(DM_INSUFFICIENT_RESOURCES, "could not create an event descriptor: %s",
                 strerror(errno));
    for (; pool->started_count < pool->thread_count; pool->started_count++) {
        Worker *worker = &pool->workers[pool->started_count];
        worker->pool = pool;
        worker->thread = dm_start_worker(work, worker);
    }
}

void dm_pool_add(DmPool *pool, DmJob *job, bool is_urgent)
{
    Queue *queue = is_urgent ? &pool->urgent : &pool->usual;
    job->next = NULL;
    pthread_mutex_lock(&pool->lock);
    if (queue->first)
        queue->last->next = job;
    else
        queue->first = job;
    queue->last = job;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->changed);
}

const DmError *dm_pool_poll(DmPool *pool)
{
    eventfd_t wakes;
    eventfd_read(pool->descriptor, &wakes);
    return pool->has_failed ? &pool->error : NULL;
}

int dm_pool_descriptor(const DmPool *pool)
{
    return pool->descriptor;
}

void dm_pool_destroy(DmPool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->is_closing = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->changed);
    dm_tenant_dismiss(&pool->tenant);
    while (pool->started_count > 0)
        pthread_join(pool->workers[--pool->started_count].thread, NULL);
    dm_tenant_end(&pool->tenant);
    if (pool->descriptor >= 0)
        close(pool->descriptor);
    pool->descriptor = -1;
}
