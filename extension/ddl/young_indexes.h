/* young_indexes.h: indexes that snapshots older than themselves must not use.
 *
 * A build indexes only the last version in a HOT chain, and then sets indcheckxmin. It runs on the
 * segments, but the planner that obeys the flag is the coordinator's. */
#ifndef DAMSON_YOUNG_INDEXES_H
#define DAMSON_YOUNG_INDEXES_H

#include "lib/stringinfo.h"

/* On a segment. Appends the names of those that this transaction has built. */
void damson_list_young_indexes(StringInfo names);

/* On the coordinator. */
void damson_flag_young_indexes(const char *names, size_t bytes);

#endif
