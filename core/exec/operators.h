/* operators.h: the compiler of each kind of plan node. Each adds its inputs' phases and its own. */
#ifndef DM_OPERATORS_H
#define DM_OPERATORS_H

#include "exec/operator.h"

void dm_compile_plan(DmSite site);

void dm_compile_scan(DmSite site, const DmNode *node);
/* A part of the above, which may empty `table` before this runs. */
void dm_compile_hot_scan(DmSite site, const DmNode *node, const DmTableFiles *table);
void dm_compile_shared_scan(DmSite site, const DmNode *node);
void dm_compile_one_row(DmSite site, const DmNode *node);
void dm_compile_filter(DmSite site, const DmNode *node);
void dm_compile_map(DmSite site, const DmNode *node); /* an append is a map of each input */
void dm_compile_join(DmSite site, const DmNode *node);
void dm_compile_aggregate(DmSite site, const DmNode *node);
void dm_compile_window(DmSite site, const DmNode *node);
void dm_compile_expand(DmSite site, const DmNode *node);
void dm_compile_unnest(DmSite site, const DmNode *node);
void dm_compile_number(DmSite site, const DmNode *node);
void dm_compile_sort(DmSite site, const DmNode *node);
void dm_compile_limit(DmSite site, const DmNode *node);
void dm_compile_motion(DmSite site, const DmNode *node);
void dm_compile_modify(DmSite site, const DmNode *node);

/* Emits those rows of the worker's batch that pass the node's conditions. */
void dm_filter_and_emit(DmOperator *op, DmWorker *worker, uint32_t count, DmArena *scratch);

/* Sinks for the top of a tree. The first must be made before `node` is compiled. */
DmOperator *dm_shared_sink_create(DmSite site, const DmNode *node);
DmOperator *dm_result_sink_create(DmSite site, const DmNode *node);

/* The rows that a limit lets through, counting its offset's. UINT64_MAX for all. Raises if
 * either is negative. */
uint64_t dm_rows_needed(const DmNode *node);

uint64_t dm_operator_held_bytes(const DmOperator *op);

/* Frees the locals' arenas. */
void dm_operator_release(DmOperator *op);

#endif
