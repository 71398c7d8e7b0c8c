/* start.h: the parts of "damson start" that other commands share. */
#ifndef CLI_START_H
#define CLI_START_H

#include "commands.h"

/* Returns its absolute path. A folder that this makes goes again at exit, if it is still empty. */
const char *start_make_folder(const char *path);

/* Picks the size and the ports of a new cluster, and fails if those are in use. */
Cluster start_plan_cluster(const char *folder, const Options *options, int default_segment_count);

/* Starts whatever is down, and says so. `path` is the folder as the user gave it. */
void start_nodes(const Cluster *cluster, const char *path);

#endif
