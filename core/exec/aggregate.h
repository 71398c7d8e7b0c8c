/* aggregate.h: what aggregating in memory (aggregate.c) and spilling (aggregate_spill.c) share. */
#ifndef DM_AGGREGATE_H
#define DM_AGGREGATE_H

#include "exec/accumulator.h"
#include "exec/group_table.h"
#include "exec/tape.h"

typedef struct {
    DmOperator base;
    DmLayout layout;
    DmGroupShape shape;
    DmAccumulators accumulators;
    DM_LIST(const DmGroupTable *) tables; /* of the workers that had input */

    atomic_bool has_spilled;
    DM_LIST(DmType) spilled_types; /* the keys, then the accumulators' states */
    uint64_t task_room_bytes;
} DmAggregator;

/* One worker's state, or one task's. */
typedef struct {
    DmGroupTable table;
    DmTape *partitions; /* NULL until it spills */
} DmGrouper;

void dm_emit_groups(DmAggregator *aggregate, DmWorker *worker, char *const *groups, uint32_t count);

/* Emits a table's rows as they are. */
void dm_emit_and_clear(DmAggregator *aggregate, DmWorker *worker, DmGroupTable *table);

/* Writes a worker's groups to its tapes, and clears its table. */
void dm_spill_grouper(DmAggregator *aggregate, DmWorker *worker, DmGrouper *grouper);

/* Adds the phases that finish an aggregate which has spilled. */
void dm_compile_aggregate_spill(DmSite site, DmAggregator *aggregate);

#endif
