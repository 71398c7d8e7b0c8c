/* index_build.h: the access method's callbacks that feed an index with hot and cold rows. */
#ifndef DAMSON_INDEX_BUILD_H
#define DAMSON_INDEX_BUILD_H

#include "access/tableam.h"

#include "table/walk.h"

double damson_index_build_scan(Relation table, Relation index, struct IndexInfo *info,
                               bool allow_sync, bool any_visible, bool progress,
                               BlockNumber first_block, BlockNumber block_count,
                               IndexBuildCallback callback, void *callback_state,
                               TableScanDesc scan);

/* The second pass of a concurrent build. */
void damson_index_validate_scan(Relation table, Relation index, struct IndexInfo *info,
                                Snapshot snapshot, struct ValidateIndexState *state);

/* The same pass in batches, for a job whose B-tree all writers keep by now. A duplicate gets the
 * error of a build, about the index `shown_name`. Returns how many rows it has seen to. */
uint64 damson_index_catch_up(Relation table, Oid index_id, const char *shown_name, DamsonWalk *walk,
                             uint64 batch_rows);

#endif
