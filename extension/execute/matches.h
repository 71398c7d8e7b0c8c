/* matches.h: lets the engine do the joins of a write whose rows PostgreSQL's executor must handle.
 *
 * The write is split in two. A query for the engine finds the matches: each target row's id, with
 * what the write needs of the other tables. The write then joins only those, and fetches its target
 * by id. Its own conditions stay behind a test of that id, for when a changed row is rechecked. */
#ifndef DAMSON_MATCHES_H
#define DAMSON_MATCHES_H

#include "nodes/pathnodes.h"

/* Returns the split write, whose last range table entry is the query for the matches, or NULL if it
 * joins nothing. `is_complete` says that it has no subquery left, outside its rechecks. */
Query *damson_split_off_matches(const Query *original, bool *is_complete);

/* If the table is such a write's target, gives the two values that name its row: table and ctid. */
List *damson_matched_row(const RelOptInfo *relation);

#endif
