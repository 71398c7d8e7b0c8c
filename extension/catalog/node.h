/* node.h: this server's place in its cluster, from the cluster file in its data directory.
 *
 * The list of segments is shared by all processes, and can change at any moment unless a lock of
 * cluster_lock.h is held. A table's own count says where its rows are: see placement.h. */
#ifndef DAMSON_NODE_H
#define DAMSON_NODE_H

#define DAMSON_MAX_SEGMENTS 256

/* The ids are random, or 0 for none. A standby has its primary's. */
typedef struct {
    uint64 cluster;
    int segment;   /* -1 on a coordinator */
    uint64 server; /* tells apart those that have had the same number */
} DamsonIdentity;

/* -1 on a coordinator. It changes only on a server that holds no row. */
int damson_node_segment_id(void);

DamsonIdentity damson_node_identity(void);

/* On a coordinator: what that segment's own must be. */
DamsonIdentity damson_segment_identity(int segment);

/* Whether this server may yet become either a segment or the coordinator of some. */
bool damson_node_is_unattached(void);

uint64 damson_make_id(void);

/* How many segments have this node's catalog: 0 on a segment, and on a coordinator that has none.
 */
int damson_node_segment_count(void);

/* How many of them a new table gets. The others are being drained. */
int damson_node_default_count(void);

/* A palloc'd libpq connection string without a database. It holds a password. */
char *damson_node_conninfo(int segment);

/* Changes with the segment's address or server. */
uint32 damson_node_serial(int segment);

/* These rewrite the cluster file and take effect at once: no rollback undoes them, nor does a
 * cancel while they wait for the synchronous standby. The caller holds the catalog still. The first
 * two end any draining. */
void damson_node_add_segment(const char *conninfo, uint64 server);
void damson_node_remove_segment(void);
void damson_node_set_default_count(int count);
void damson_node_set_conninfo(int segment, const char *conninfo);
void damson_node_set_identity(DamsonIdentity identity);

/* Raises an error unless the file can hold it. */
void damson_node_check_conninfo(const char *conninfo);

/* At server start. Without a cluster file the node is a coordinator that has no segments. */
void damson_read_cluster_file(void);

#endif
