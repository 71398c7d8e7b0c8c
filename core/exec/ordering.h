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

/* Stable. Leaves the run in no order if `op`'s rows are no longer wanted. */
void dm_ordering_sort(const DmOrdering *ordering, const DmOperator *op, DmRun run,
                      DmArena *scratch);

/* How many of the first keys two rows agree on. */
uint32_t dm_ordering_equal_keys(const DmOrdering *ordering, const char *a, const char *b);

/* Emits rows in order, from `op`, until one of the runs is empty. None is empty at first. */
void dm_ordering_merge(const DmOrdering *ordering, DmOperator *op, DmWorker *worker, DmRun **runs,
                       uint32_t run_count);

#endif
