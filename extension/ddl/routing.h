/* routing.h: hands a client's schema change to the job queue. */
#ifndef DAMSON_ROUTING_H
#define DAMSON_ROUTING_H

#include "nodes/plannodes.h"

/* On the coordinator, before a whole statement runs. Returns whether it has been carried out. */
bool damson_route_statement(const PlannedStmt *planned, const char *source, bool is_top_level);

#endif
