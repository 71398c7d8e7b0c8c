/* clock.h: time in nanoseconds. */
#ifndef DM_CLOCK_H
#define DM_CLOCK_H

#include <time.h>

#include "base/base.h"

#define DM_MICROSECOND_NS INT64_C(1000)
#define DM_MILLISECOND_NS INT64_C(1000000)
#define DM_SECOND_NS INT64_C(1000000000)

static inline int64_t dm_read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * DM_SECOND_NS + now.tv_nsec;
}

/* The same for all processes of a machine. */
static inline int64_t dm_now_ns(void)
{
    return dm_read_clock(CLOCK_MONOTONIC);
}

#endif
