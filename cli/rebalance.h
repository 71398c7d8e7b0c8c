/* rebalance.h: puts the tables of all databases on a number of segments, one at a time. */
#ifndef CLI_REBALANCE_H
#define CLI_REBALANCE_H

#include <libpq-fe.h>

#include "cluster.h"

/* New tables too. Returns when none is on another number. Prints its progress. */
void rebalance(const Cluster *cluster, PGconn *coordinator, int segment_count);

/* Drains the cluster's last segment, and has the coordinator forget it. */
void rebalance_and_remove(const Cluster *cluster, PGconn *coordinator);

#endif
