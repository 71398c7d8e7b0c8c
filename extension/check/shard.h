/* shard.h: reads all of a table's rows on this node, to see what is wrong with them. */
#ifndef DAMSON_CHECK_SHARD_H
#define DAMSON_CHECK_SHARD_H

#include "lib/stringinfo.h"

#include "catalog/placement.h"

/* Findings are pairs of strings, each with its terminator. */
void damson_add_finding(StringInfo findings, const char *subject, const char *detail);

/* Uses the active snapshot. `placement` is the coordinator's. The subjects are "damaged stripe",
 * "misplaced rows", and for a copy of a replicated table "contents". */
void damson_inspect_shard(Relation table, const DamsonPlacement *placement, StringInfo findings);

/* For a segment that the table is not on. */
void damson_inspect_empty_shard(Relation table, StringInfo findings);

#endif
