/* pin.h: keeps a worker on the core that it holds.
 *
 * A worker is pinned only once it has held the core for a while. A pinned thread cannot dodge
 * another program, so one that finds it is sharing its core lets go, and nobody on the server pins
 * for the next seconds.
 *
 * Threads: a DmPin belongs to its worker. Zeroed, it is not pinned. */
#ifndef DM_PIN_H
#define DM_PIN_H

#include <sched.h>

#include "share/commons.h"

typedef struct {
    bool is_pinned;
    int64_t since_ns;     /* of holding the core, or of the measurement; 0 without a core */
    int64_t cpu_since_ns; /* the thread's own time at the measurement's start */
    cpu_set_t before;
} DmPin;

/* Call every so often while the worker holds `core`. */
void dm_keep_pinned(DmPin *pin, DmCommons *commons, int32_t core, int64_t now_ns);

/* Call when it no longer does. */
void dm_unpin(DmPin *pin);

#endif
