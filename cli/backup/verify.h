/* verify.h: checks a node's base backup, and its WAL. */
#ifndef CLI_BACKUP_VERIFY_H
#define CLI_BACKUP_VERIFY_H

#include "cluster.h"

/* Fails unless every file has its checksum, the node is the one that its folder names, and its WAL
 * leads to `point`. Removes the node's log. */
void verify_copy(const Node *copy, const char *point);

#endif
