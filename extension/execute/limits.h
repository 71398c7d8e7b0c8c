/* limits.h: what a query may use of this node's memory and disk. */
#ifndef DAMSON_LIMITS_H
#define DAMSON_LIMITS_H

#include "exec/query.h"

/* Fills in the limits, the folder for spilling and the hash seed, from the session's settings.
 * Lowers the thread count if the memory is too little for so many. */
void damson_set_memory_limits(DmQueryConfig *config);

/* While the library loads. PostgreSQL may use up the usual limit of open files for its own cache,
 * and workers cannot ask it to close some, so the limit is raised to leave them room. */
void damson_make_room_for_files(void);

#endif
