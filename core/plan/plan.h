/* plan.h: a query as a tree of relational nodes.
 *
 * One node type serves as the logical plan and as the physical one. The optimizer adds what makes
 * it physical: join keys, Motions, and each node's outputs. Columns are numbered across the plan,
 * and keep their number from the node that defines them to the last that uses them.
 *
 * Ownership: everything lives in the plan's arena.
 * Threads:   one builds a plan; once it runs, it is read-only. */
#ifndef DM_PLAN_H
#define DM_PLAN_H

#include "vector/expr.h"

/* Bounds the recursion over nodes, and over expressions. */
#define DM_MAX_PLAN_DEPTH 1000

typedef enum {
    DM_NODE_SCAN,        /* a table's rows that pass `conditions` */
    DM_NODE_SHARED_SCAN, /* the stored rows of a shared subplan */
    DM_NODE_ONE_ROW,
    DM_NODE_FILTER,
    DM_NODE_MAP, /* its input's columns, and those that it defines */
    DM_NODE_JOIN,
    DM_NODE_AGGREGATE, /* its keys, which are plain columns, and its aggregates */
    DM_NODE_WINDOW,    /* its input's columns, and values from each row's partition */
    DM_NODE_EXPAND,    /* each row `source` times; its definitions have a value for each copy */
    DM_NODE_UNNEST,    /* each row with those that the host makes of its `values` */
    DM_NODE_NUMBER,    /* defines a bigint that is unique, and grows in the order of arrival */
    DM_NODE_LOCAL_MAP, /* a map that runs on the coordinator, once for each row */
    DM_NODE_SORT,
    DM_NODE_LIMIT,
    DM_NODE_APPEND,
    DM_NODE_MOTION,
    DM_NODE_MODIFY, /* writes to a table; only a Split Update passes rows on */
    DM_NODE_KIND_COUNT
} DmNodeKind;

/* A physical join probes with its left input and builds on its right. */
typedef enum {
    DM_JOIN_INNER,
    DM_JOIN_LEFT,
    DM_JOIN_FULL,
    DM_JOIN_SEMI,
    DM_JOIN_ANTI,
    DM_JOIN_MARK,  /* each left row once, and defines a column that says whether it has a match */
    DM_JOIN_RIGHT, /* from here on, physical only: mirror images of the above */
    DM_JOIN_RIGHT_SEMI,
    DM_JOIN_RIGHT_ANTI,
    DM_JOIN_KIND_COUNT
} DmJoinKind;

/* The aggregates after the first take one argument, and skip NULLs. */
typedef enum {
    DM_COUNT_ROWS,
    DM_COUNT,
    DM_SUM, /* wraps if it gives a bigint, as PostgreSQL's does; exact if it gives a numeric */
    DM_MINIMUM,
    DM_MAXIMUM,
    DM_ANY_VALUE,
    DM_ROW_NUMBER, /* from here on, only in a window */
    DM_RANK,
    DM_DENSE_RANK,
    DM_SHIFT, /* (column, bigint constant): its value that many rows further on, or NULL */
    DM_AGGREGATE_COUNT
} DmAggregate;

/* The rows that a window's aggregates see start with the partition. For anything else the host runs
 * its stage `source`, and a definition's source is a column of that stage. */
typedef enum {
    DM_TO_ROW,
    DM_TO_LAST_PEER,
    DM_TO_END,
    DM_HOST_WINDOW, /* gives a result for each row */
    DM_HOST_GROUP,  /* gives one for each partition */
    DM_WINDOW_FRAME_COUNT
} DmWindowFrame;

typedef enum {
    DM_GATHER,
    DM_REDISTRIBUTE, /* by the hash of its keys; without keys, evenly */
    DM_BROADCAST,
    DM_EXPLICIT_REDISTRIBUTE, /* to the segment that a row id names */
    DM_MOTION_KIND_COUNT
} DmMotionKind;

typedef enum { DM_INSERT, DM_UPDATE, DM_DELETE, DM_SPLIT_UPDATE, DM_ACTION_COUNT } DmAction;
typedef enum { DM_WHOLE, DM_PARTIAL, DM_FINAL, DM_STAGE_COUNT } DmStage;

/* Where a node's rows are. Without segments all are on the coordinator. */
typedef enum { DM_ON_COORDINATOR, DM_PARTITIONED, DM_REPLICATED, DM_SPREAD_COUNT } DmSpread;

typedef DM_LIST(DmColumn) DmColumnList;

typedef struct {
    DmColumn column;
    /* Scan: the stored column's id, or see row_id.h. Shared scan: the subplan's column. Aggregate:
     * a DmAggregate. */
    uint32_t source;
    /* Map: the value. Aggregate: its argument, if any. Append: a value for each input. Scan: a
     * constant for the stripes that lack the column, if they do not have NULLs. */
    DmExprList args;
} DmDefinition;

typedef struct {
    DmColumn column;
    bool descending;
    bool nulls_first;
} DmSortKey;

typedef DM_LIST(DmSortKey) DmOrder;

/* Asks a scan for only those rows whose `column` is among a join's build keys. */
typedef struct {
    uint32_t join_id;
    uint32_t key;
    DmColumn column;
    uint32_t id; /* numbered with the nodes, so that it has counters of its own */
    bool is_far; /* its rows may go to any segment, and these have different keys */
} DmRuntimeFilter;

/* The nodes of the cluster that run a slice: the coordinator alone, or a range of segments. */
typedef struct {
    uint32_t first_segment;
    uint32_t segment_count; /* 0 for the coordinator */
} DmCrew;

typedef struct DmNode DmNode;
typedef DM_LIST(DmNode *) DmNodeList;

struct DmNode {
    DmNodeKind kind;
    uint32_t id;
    DmSpread spread;
    double rows; /* estimated, over all segments */
    DmNodeList inputs;
    DM_LIST(DmDefinition) defines;
    DmColumnList outputs;  /* the columns that later nodes need */
    DmExprList conditions; /* scan, filter, join: all must be true */
    /* Join: the probe side's. Aggregate: the groups'. Window: the partitions'. Motion: those to
     * hash, which a broadcast does only past its limit. Scan, Split Update: the table's
     * distribution key. */
    DmExprList keys;
    DmExprList build_keys;
    /* Modify: the row id unless it inserts, then each new stored value. Dependent join: what a left
     * row must pass to be shown to the right. Scan of a partition: comparisons and lists that hold
     * for all its rows. Otherwise a host stage's arguments. */
    DmExprList values;
    DmOrder order;  /* sort, a Gather that merges; see dm_node_window */
    DmExpr *limit;  /* limit, or the sort or window that does its work; NULL for none */
    DmExpr *offset; /* the same */
    DM_LIST(DmRuntimeFilter) runtime_filters;
    uint32_t source; /* which table, which shared subplan, or a Motion's channel */
    /* Scan, modify: if not 0, the table's rows are on only this many of the plan's segments. */
    uint32_t table_segments;
    /* A join's channels between its own segments, or 0: for far runtime filters, and for skew. */
    uint32_t key_set_channel;
    uint32_t hot_key_channel;
    DM_LIST(uint64_t) hot_hashes; /* the placement hashes of keys that statistics call hot */
    /* A standby Motion passes rows straight on, unless the broadcast on this channel outgrows its
     * limit. It starts no slice. See optimizer/adapt.h. */
    bool is_standby;
    uint32_t broadcast_channel;
    DmJoinKind join;
    DmMotionKind motion;
    DmAction action;
    DmWindowFrame frame;
    DmStage stage;     /* aggregate; a partial limit keeps the offset's rows too */
    bool null_aware;   /* an anti or mark join with one equality, under the rules of IN */
    bool merges;       /* a join whose inputs are stored in the order of its first key */
    bool barrier;      /* a filter that nothing which could reveal a row may pass below */
    bool has_effects;  /* a local map whose values are computed even if nothing uses them */
    bool is_dependent; /* a join whose right input uses columns of its left */
    DmCrew crew;       /* see dm_plan_bind */
};

typedef struct {
    DmType type;
    const char *name;
    double distinct; /* estimated, before any filter; 0 if unknown */
    double width_bytes;
    bool is_sorted; /* each load of its table is stored in its order */
} DmColumnInfo;

typedef struct {
    DmArena *arena;
    uint32_t segment_count;
    DM_LIST(DmColumnInfo) columns;
    DmNodeList shared;             /* run first, in this order; but see dm_waits_for_segments */
    DM_LIST(uint32_t) local_calls; /* host code that only the coordinator may run */
    DmNode *root;
    DmColumnList results;
    uint32_t node_count;
    uint32_t motion_count; /* and the joins' own channels */
    uint64_t broadcast_limit_bytes;
} DmPlan;

DmColumn dm_plan_add_column(DmPlan *plan, DmType type, const char *name);

static inline DmType dm_column_type(const DmPlan *plan, DmColumn column)
{
    return plan->columns.items[column].type;
}

bool dm_call_is_local(const DmPlan *plan, uint32_t host_code);

/* Whether a shared subplan runs only once the segments have finished, as the root then does. */
static inline bool dm_waits_for_segments(const DmPlan *plan, const DmNode *shared)
{
    return plan->local_calls.count > 0 && shared->spread == DM_ON_COORDINATOR &&
           shared->kind != DM_NODE_MOTION;
}

/* Whether its `source` is host code. */
static inline bool dm_node_has_host_stage(const DmNode *node)
{
    return node->kind == DM_NODE_UNNEST || node->frame >= DM_HOST_WINDOW;
}

static inline uint32_t dm_table_segments(const DmPlan *plan, const DmNode *node)
{
    return node->table_segments ? node->table_segments : plan->segment_count;
}

/* Starts with its input's spread and rows. `input` may be NULL. */
DmNode *dm_node_create(DmPlan *plan, DmNodeKind kind, DmNode *input);
DmNode *dm_node_filter(DmPlan *plan, DmNode *input, DmExprList conditions); /* if there are any */
DmNode *dm_node_join(DmPlan *plan, DmJoinKind kind, DmNode *left, DmNode *right,
                     DmExprList conditions);

/* Numbers the rows of *node. */
DmColumn dm_node_number(DmPlan *plan, DmNode **node);

/* `keys` are plain columns. The node's own order is by them, then by `order`, and last by the rows'
 * numbers, which alone does not part peers. */
DmNode *dm_node_window(DmPlan *plan, DmNode *input, DmExprList keys, DmOrder order);

/* The copy's inputs, definitions, conditions and keys can change without harm to the original. */
DmNode *dm_tree_copy(DmPlan *plan, const DmNode *node);

/* Adds a definition of a new column, with one argument or (NULL) none. */
DmColumn dm_node_define(DmPlan *plan, DmNode *node, DmType type, const char *name, uint32_t source,
                        DmExpr *arg);

/* Makes `value` a column of *node, under a map unless it already is one. */
DmColumn dm_node_compute(DmPlan *plan, DmNode **node, DmExpr *value, const char *name);

/* The definition of `column` in this very node, or NULL. */
const DmDefinition *dm_node_definition(const DmNode *node, DmColumn column);

/* Every column that the node could output. */
DmColumnList dm_node_available(const DmPlan *plan, const DmNode *node);

/* Calls `visit` on the place of each of the node's own expressions. */
void dm_node_visit_exprs(DmNode *node, void (*visit)(DmExpr **expr, void *context), void *context);

/* Whether a join outputs columns of its left or right input, and whether it keeps the rows of
 * that input that have no match. */
bool dm_join_outputs_left(DmJoinKind kind);
bool dm_join_outputs_right(DmJoinKind kind);
bool dm_join_keeps_unmatched_left(DmJoinKind kind);
bool dm_join_keeps_unmatched_right(DmJoinKind kind);

/* Whether it must note which of its build rows have had a match. */
bool dm_join_marks_build_rows(DmJoinKind kind);

uint32_t dm_columns_find(DmColumnList columns, DmColumn column); /* their count if it is absent */
bool dm_columns_contain(DmColumnList columns, DmColumn column);
void dm_columns_add(DmArena *arena, DmColumnList *columns, DmColumn column); /* unless present */

#endif
