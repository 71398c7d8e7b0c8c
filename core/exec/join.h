/* join.h: probing a join's table (join.c), for spilled rows (join_spill.c) and hot keys too. */
#ifndef DM_JOIN_H
#define DM_JOIN_H

#include "exec/join_table.h"

typedef struct {
    DmColumn column;
    const DmField *field;
} DmBuildColumn;

typedef struct {
    DM_LIST(uint32_t) probe; /* positions among the probe side's outputs */
    DM_LIST(DmBuildColumn) build;
} DmColumnSplit;

typedef struct {
    DmOperator base;
    DmJoinTable *table;
    DmScope *probe_scope;
    DmColumnSplit tested; /* what the residual conditions use */
    DmColumnSplit output;
    struct DmJoinSpill *spill;
} DmJoin;

typedef struct {
    const DmVector *input; /* the probe side's outputs */
    const DmVector *keys;
    uint32_t count;
} DmProbeRows;

/* Probes with the worker's batch. `known_chains` is NULL to look the rows up. */
void dm_join_probe(DmOperator *op, DmWorker *worker, uint32_t count, char *const *known_chains);

/* Joins rows that have had no match so far with the last of the build rows that they could match.
 */
void dm_join_probe_last(DmJoin *join, DmWorker *worker, const DmJoinIndex *index, DmProbeRows rows,
                        DmArena *arena);

/* The same if more build rows follow, or the rows have had a match: emits only what a match
 * causes. Returns a flag for each row that has been *settled*, or NULL if this join settles none.
 * Such a row need not meet further build rows, unless the join emits pairs. */
const uint8_t *dm_join_probe_some(DmJoin *join, DmWorker *worker, const DmJoinIndex *index,
                                  DmProbeRows rows, DmArena *arena);
bool dm_join_settles_rows(const DmNode *join);
bool dm_join_emits_pairs(DmJoinKind kind);

/* Once all probe rows have met them, if the table has a matched flag. */
void dm_join_emit_build_rows(DmJoin *join, DmWorker *worker, const DmPage *page);

/* Adds the phases that join the waiting partitions. They release the table. */
void dm_compile_join_spill(DmSite site, DmJoin *join);

/* Writes the rows whose partitions wait to tapes, and returns the others. */
DmProbeRows dm_join_set_aside(DmJoin *join, DmWorker *worker, DmProbeRows rows, DmArena *arena);

#endif
