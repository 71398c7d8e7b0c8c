/* shared_memory.h: areas of shared memory, which start anew whenever the server does. */
#ifndef DAMSON_SHARED_MEMORY_H
#define DAMSON_SHARED_MEMORY_H

#include "storage/lwlock.h"

/* Call while the library loads. `bytes` may use MaxBackends. `initialize` runs in the postmaster,
 * whose children inherit the pointer that it keeps. */
void damson_reserve_shared_memory(const char *name, Size (*bytes)(void),
                                  void (*initialize)(void *memory));

/* For `initialize`. The name is a constant, and shows as a wait event. */
void damson_initialize_lock(LWLock *lock, const char *name);

/* For the server's two hooks. */
void damson_request_shared_memory(void);
void damson_create_shared_memory(void);

#endif
