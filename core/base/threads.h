/* threads.h: starts worker threads. */
#ifndef DM_THREADS_H
#define DM_THREADS_H

#include <pthread.h>

/* The thread blocks every signal, so that the host's handlers run on its own. Raises if it cannot
 * be started. */
pthread_t dm_start_worker(void *(*main)(void *argument), void *argument);

#endif
