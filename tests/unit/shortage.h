/* shortage.h: makes one request for memory, a thread or a descriptor fail in each run of some work.
 * The linker puts shortage.c between the core and the functions that grant them. */
#ifndef SHORTAGE_H
#define SHORTAGE_H

#include "base/base.h"

/* Which requests count as different. Each kind fails once in the life of the process. */
typedef enum {
    BY_PLACE, /* in the code */
    BY_PATH   /* also the depth of the stack, and the 1st, 2nd, 4th... time there in a run */
} Grain;

/* From now on, the first request of a kind that has not failed yet does. */
void shortage_begin(Grain wanted);

/* Returns whether one did. No other thread may be left, and all blocks must have come back. */
bool shortage_end(void);

#endif
