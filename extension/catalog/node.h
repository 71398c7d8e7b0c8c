/* node.h: this server's place in its cluster, from the cluster file in its data directory. */
#ifndef DAMSON_NODE_H
#define DAMSON_NODE_H

#define DAMSON_MAX_SEGMENTS 256

/* -1 on a coordinator. */
int damson_node_segment_id(void);

/* How many segments this node dispatches to: 0 on a segment, and on a coordinator that has none.
 * A node with 0 holds its tables' rows itself; on any other they are empty shells. */
int damson_node_segment_count(void);

/* A libpq connection string without a database. It holds a password. */
const char *damson_node_conninfo(int segment);

/* At server start. Without a cluster file the node is a coordinator that has no segments. */
void damson_read_cluster_file(void);

#endif
