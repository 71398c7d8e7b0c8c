/* cluster_file.h: stores the cluster file's text, which node.c reads and writes.
 *
 * 1. A change is a WAL record with the whole text, whose first line is its version. So standbys,
 *    recovery from a base backup and pg_rewind all end with the primary's file.
 * 2. The record is flushed before the file is replaced, and no checkpoint ends between the two. So
 * a restart or a base backup that has the old file replays the record. */
#ifndef DAMSON_CLUSTER_FILE_H
#define DAMSON_CLUSTER_FILE_H

#include "access/xlogdefs.h"

/* These two are palloc'd. The text is NULL if there is no file. */
char *damson_cluster_file_path(void);
char *damson_cluster_file_text(void);

/* Returns the end of the record. An error leaves the old file. One process at a time may call. */
XLogRecPtr damson_replace_cluster_file(const char *text);

/* Call while the library loads. `adopt` gets each text that recovery replays, before the file. */
void damson_follow_cluster_file(void (*adopt)(const char *text));

#endif
