/* node.h: this server's place in its cluster, from the cluster file in its data directory. */
#ifndef DAMSON_NODE_H
#define DAMSON_NODE_H

#define DAMSON_MAX_SEGMENTS 256

/* -1 on a coordinator. */
int damson_node_segment_id(void);

/* How many segments this node dispatches to: 0 on a segment, and on a coordinator that has none.
 * A node with 0 holds its tables' rows itself; on any other they are empty shells. */
int damson_node_segment_count(void);

#endif
