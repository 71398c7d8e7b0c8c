/* rebalance.h: puts the tables of all databases on a number of segments, one at a time. */
#ifndef CLI_REBALANCE_H
#define CLI_REBALANCE_H

#include <libpq-fe.h>

#include "cluster.h"

/* How many are on another number. */
int rebalance_tables_left(const Cluster *cluster, PGconn *coordinator, int segment_count);

/* Returns when none is. Prints its progress. */
void rebalance(const Cluster *cluster, PGconn *coordinator, int segment_count);

#endif
