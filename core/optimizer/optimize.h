/* optimize.h: turns a logical plan into a physical one.
 *
 *   dependent_join.c   unnests the subqueries that decorrelate.c could not free for the translator
 *   pushdown.c         moves conditions towards the scans, and simplifies outer joins
 *   placer.c           gives each node a distribution, and adds the Motions that it needs
 *     join_graph.c       flattens a tree of joins
 *     join_order.c       orders it by cost, with the rows that estimate.c expects
 *     join_method.c      costs and builds one join: its Motions and its build side
 *     grouping.c         splits an aggregate around a Motion
 *     modify.c           sends rows to the segment that must write them
 *   prune.c            drops unused columns
 *   runtime_filters.c  sends joins' build keys to the scans below them
 *   adapt.c            prepares joins for hot keys, and for broadcasts that outgrow their limit
 *   local_calls.c      keeps on the coordinator the calls that only it may make
 *
 * Threads: the caller's only. */
#ifndef DM_OPTIMIZE_H
#define DM_OPTIMIZE_H

#include "plan/plan.h"

typedef enum { DM_MOVE_BY_COST, DM_PREFER_BROADCAST, DM_PREFER_PARTITIONED } DmJoinPreference;

/* Values that stand for a stored column, NULL among them, each with its share of the rows. */
typedef struct {
    DmVector values;
    const double *shares;
    uint32_t count; /* at most DM_BATCH_ROWS */
    /* The first are frequent values, whose shares are measured. The rest represent all others. */
    uint32_t frequent_count;
} DmColumnSample;

typedef struct {
    DmJoinPreference preference;
    double broadcast_limit_bytes;
    bool runtime_filters;
    bool hot_keys;
    /* Returns false if there is no sample. */
    bool (*sample)(void *context, DmColumn column, DmColumnSample *sample);
    /* An append that defines the scan's columns from other scans, or NULL if it reads one table.
     * The scan has its conditions by then. The callback itself may be NULL. */
    DmNode *(*compose)(void *context, const DmNode *scan);
    void *context;
} DmOptimizerOptions;

/* Each scan comes with its table's rows, spread and distribution key. Returns false if it
 * finds no way to make the plan's local calls. */
bool dm_optimize(DmPlan *plan, const DmOptimizerOptions *options);

#endif
