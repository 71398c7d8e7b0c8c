/* detach.h: the CHECK constraint that a concurrent detach makes of a partition's bounds.
 *
 * The segments replay a plain detach, which makes none. They need it, to check bulk writes. */
#ifndef DAMSON_DETACH_H
#define DAMSON_DETACH_H

#include "nodes/parsenodes.h"

/* After a statement's replay. If that finished a concurrent detach, offers the segments each CHECK
 * constraint of the partition: only they can tell which is new. */
void damson_replay_detached_checks(Node *tree);

bool damson_detaches_concurrently(Node *tree);

#endif
