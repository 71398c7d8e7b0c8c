/* cluster.h: a cluster's folder and the layout file that describes it.
 *
 *   damson.layout               format version, state, number of segments, first port, and during
 *                               an expand or shrink the number that it aims at
 *   password                    of the superuser on every node
 *   coordinator/, segmentN/     data directories, each with a .log beside it
 *
 * The layout says "creating" until every node is complete and durable. No node takes clients before
 * it says "ready", so an unfinished cluster holds no data and may be made again, while a finished
 * one never has a missing node replaced by an empty one.
 *
 * While the number is changing, the coordinator's own file says which segments it has. */
#ifndef CLI_CLUSTER_H
#define CLI_CLUSTER_H

#include <stdbool.h>

#define NODE_HOST "127.0.0.1"
#define SUPERUSER "postgres"

enum { COORDINATOR_ID = -1, NO_TARGET = -1, MAX_SEGMENTS = 256, MAX_PORT = 65535 };

typedef struct {
    const char *folder; /* absolute */
    bool ready;
    int segment_count;
    int target;     /* of an unfinished expand or shrink, or NO_TARGET */
    int node_limit; /* segments from segment_count up to it may exist, and hold no row */
    int first_port;
    const char *password;
    const char *id; /* known when the cluster has just been made, or a segment is to be */
    /* If not NULL, how to reach the nodes, the coordinator first. The folder then has none. */
    const char **conninfos;
} Cluster;

typedef struct {
    const Cluster *cluster;
    int segment_id;
    int port;
    const char *name;
    const char *data_dir;
    const char *log_path;
} Node;

/* Whether the folder has a layout file, finished or not. */
bool cluster_exists(const char *folder);

/* True if the folder holds nothing that a new cluster could harm. */
bool cluster_folder_is_unused(const char *folder);

Cluster cluster_read(const char *folder);
void cluster_write_layout(const Cluster *cluster);

/* Stores it. No segment may exist beyond segment_count. */
void cluster_set_target(Cluster *cluster, int target);

/* The folder's segments, and those that the coordinator's file lists after them. */
int cluster_count_with_remote(const Cluster *cluster);

const char *cluster_password_path(const Cluster *cluster);

/* Gives the cluster its id too. */
void cluster_generate_password(Cluster *cluster);

/* Sixteen random hexadecimal digits. */
const char *generate_id(void);

/* Waits for other commands that change the cluster. The lock lasts while the returned descriptor
 * is open in any process; programs that are run do not inherit it. */
int cluster_lock(const char *folder);

/* Ids run from COORDINATOR_ID to segment_count - 1. */
Node cluster_node(const Cluster *cluster, int segment_id);

const char *node_url(const Node *node);

/* How the coordinator, and this command, reach it. */
const char *node_conninfo(const Node *node);

#endif
