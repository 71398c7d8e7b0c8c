/* ordering.h: rows in a sort order, for the sort and for a Gather that merges. */
#ifndef DM_ORDERING_H
#define DM_ORDERING_H

#include "exec/operator.h"
#include "exec/rows.h"

/* `prefix` orders as the start of the first key does, and settles most comparisons. */
typedef struct {
    uint64_t prefix;
    char *row;
} DmSortEntry;

/* Sorted entries, consumed from the front. */
typedef struct {
    DmSortEntry *entries;
    uint32_t count;
} DmRun;

typedef struct {
    DmColumnList columns; /* one for each field */
    DmType *types;        /* the same */
    DmLayout layout;
    DmOrder order;
    uint32_t *key_fields;
} DmOrdering;

/* For the outputs of the node's input, in the node's order. */
DmOrdering *dm_ordering_create(const DmPlan *plan, const DmNode *node);

/* The prefixes of the worker's batch. */
uint64_t *dm_ordering_prefixes(const DmOrdering *ordering, const DmPlan *plan, DmWorker *worker,
                               uint32_t count, DmArena *scratch);

/* Copies the selected rows of the worker's batch to `arena`, and fills in an entry for each. */
void dm_ordering_store(DmOrdering *ordering, DmWorker *worker, uint32_t batch_count,
                       const uint64_t *prefixes, const DmRow *selection, DmRun into, DmArena *arena,
                       DmArena *scratch);

/* The same for the whole batch, but the rows point to what its vectors do. */
DmRun dm_ordering_view(DmOrdering *ordering, const DmPlan *plan, DmWorker *worker, uint32_t count,
                       DmArena *arena);

/* Makes the rows the worker's batch. */
void dm_ordering_load(const DmOrdering *ordering, DmWorker *worker, char *const *rows,
                      uint32_t count, DmArena *scratch);

/* Stable. Leaves the run in no order if `op`'s rows are no longer wanted. */
void dm_ordering_sort(const DmOrdering *ordering, const DmOperator *op, DmRun run,
                      DmArena *scratch);

/* How many entries of a sorted run precede `bound`. */
uint32_t dm_ordering_count_before(const DmOrdering *ordering, DmRun run, DmSortEntry bound);

/* How many of the first keys two rows agree on. */
uint32_t dm_ordering_equal_keys(const DmOrdering *ordering, const char *a, const char *b);

/* Takes up to a batch of rows in order, until the first of `runs`, which it reorders, is empty.
 * None is empty at first. */
uint32_t dm_ordering_take(const DmOrdering *ordering, DmRun **runs, uint32_t run_count,
                          char **rows);

/* Emits rows in order, from `op`, until one of the runs is empty. None is empty at first. */
void dm_ordering_merge(const DmOrdering *ordering, DmOperator *op, DmWorker *worker, DmRun **runs,
                       uint32_t run_count);

#endif
