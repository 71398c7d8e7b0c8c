/* node_calls.h: the calls that a segment may make in the coordinator's place. */
#ifndef DAMSON_NODE_CALLS_H
#define DAMSON_NODE_CALLS_H

#include "nodes/nodes.h"

/* Whether every node that has the function gets the same result, under the settings that travel. */
bool damson_is_alike_on_nodes(Oid function);

/* A call like random(), which may as well be made on any node, and for rows that do not need it. */
bool damson_is_harmless_volatile(const Node *expr);

/* For calls that are marked immutable, but whose results depend on OIDs. */
bool damson_shows_oids_in_container(const Node *node);
bool damson_hashes_oids(Node *expr, void *unused); /* a walker */

#endif
