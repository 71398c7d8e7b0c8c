/* setup.h: making nodes' data directories and their configuration. Call as the cluster's owner. */
#ifndef CLI_SETUP_H
#define CLI_SETUP_H

#include "cluster.h"

#define SETUP_SETTINGS_FILE "damson.conf"

/* The line of postgresql.conf that reads it. */
#define SETUP_INCLUDE "include '" SETUP_SETTINGS_FILE "'\n"

/* Fails unless the servers will find the extension. */
void setup_require_extension(void);

/* Removes what an interrupted setup_create left. */
void setup_discard(const Cluster *unfinished);

/* Makes every node and marks the cluster ready. Leaves no server running. */
void setup_create(Cluster *cluster);

/* Makes a segment whose databases do not have the extension yet. */
void setup_create_bare(const Node *segment);

/* Gives a stopped node its place in the cluster, and syncs its data directory. */
void setup_finish(const Node *node);

/* Writes the settings that follow the machine and the installation; done before each start. */
void setup_write_settings(const Node *node);

/* Where PostgreSQL's programs are. */
const char *setup_program_folder(void);

#endif
