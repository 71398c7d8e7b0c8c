/* jitter.c: disturbs the threads' schedule around every lock, if DAMSON_SCHEDULE gives a seed.
 *
 * Each thread draws how often it yields or sleeps, so some run far ahead of the others. A seed
 * fixes the draws, but the kernel still has its say, so a failure may take a few runs to repeat. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"

int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex);

static uint64_t schedule;
static _Atomic uint64_t thread_count;

__attribute__((constructor)) static void read_schedule(void)
{
    const char *given = getenv("DAMSON_SCHEDULE");
    schedule = given ? strtoull(given, NULL, 10) : 0;
}

static void dawdle(void)
{
    static _Thread_local uint64_t seed;
    static _Thread_local uint64_t odds;
    if (schedule == 0)
        return;
    if (odds == 0) {
        /* Relaxed, or TSan would take it for an order between the threads. */
        seed = schedule << 32 | atomic_fetch_add_explicit(&thread_count, 1, memory_order_relaxed);
        odds = UINT64_C(4) << next_random(&seed) % 8;
    }
    uint64_t draw = next_random(&seed) % (4 * odds);
    if (draw == 0)
        usleep(next_random(&seed) % 500);
    else if (draw < 4)
        sched_yield();
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    dawdle();
    return __real_pthread_mutex_lock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    int problem = __real_pthread_mutex_unlock(mutex);
    dawdle();
    return problem;
}
