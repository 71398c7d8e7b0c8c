#include "base/threads.h"

#include <signal.h>

#include "base/error.h"

#define WORKER_STACK_BYTES ((size_t) 16 << 20)

pthread_t dm_start_worker(void *(*main)(void *argument), void *argument)
{
    sigset_t all;
    sigset_t before;
    pthread_attr_t attributes;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    int problem = pthread_create(&thread, &attributes, main, argument);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (problem != 0)
        dm_raise(DM_INSUFFICIENT_RESOURCES, "could not start a worker thread: %s",
                 strerror(problem));
    return thread;
}
