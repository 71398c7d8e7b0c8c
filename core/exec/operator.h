/* operator.h: what operators see of a running query.
 *
 * A plan compiles to a list of *phases*, which run one after another, each on all workers. A phase
 * is cut into *tasks*: morsels of a scan, partitions of an aggregate. A task pushes batches up a
 * pipeline of operators until one keeps them. Meanwhile the receiving ends of the Motions above
 * the phase are open as *inboxes*, and workers push what arrives there too.
 *
 * A batch is a row count and the worker's `columns`. An operator sets the entries for its outputs
 * and calls dm_emit, after which any entry may have changed. Vectors stay valid until the push
 * that brought them returns.
 *
 * Threads: a DmLocal belongs to its worker while a phase runs. `begin` runs alone, and a phase sees
 *          everything that earlier ones wrote.
 * Failure: operators raise. The first error ends the query, and dm_query_destroy cleans up. */
#ifndef DM_OPERATOR_H
#define DM_OPERATOR_H

#include "exec/query.h"
#include "vector/eval.h"

typedef struct DmOperator DmOperator;
typedef struct DmLoan DmLoan;

typedef struct {
    DmQuery *query;
    uint32_t index;
    DmVector *columns; /* indexed by DmColumn */
    bool is_timed;
    DmOperator *timed_op; /* NULL while it waits */
    uint64_t timed_since_ns;
    uint32_t origin; /* the node that sent the message which it is passing on */
} DmWorker;

/* A part of one slice that can end early, as under a LIMIT that has its rows. Its phases are then
 * skipped. Other slices learn of it only through their Motions. */
typedef struct DmScope {
    atomic_bool stopped;
    atomic_bool is_detached; /* `outer` does not count for now */
    const struct DmScope *outer;
} DmScope;

typedef struct {
    DmArena scratch; /* for the current batch */
    DmArena input;   /* for an input that makes several batches: a morsel, a message */
    DmArena kept;    /* until the operator is released */
    void *state;
    DmCounters counters;
    uint64_t claimed_bytes; /* for these three see room.h */
    DmLoan *loans;
    DmLoan *returned_loans;
    char keeps_workers_off_each_others_cache_lines[64];
} DmLocal;

/* The first member of each operator's own struct. */
struct DmOperator {
    void (*push)(DmOperator *op, DmWorker *worker, uint32_t count);
    void (*close)(DmOperator *op); /* for what arenas do not hold; may be NULL */
    DmQuery *query;
    const DmPlan *plan;
    const DmNode *node;
    DmOperator *consumer;
    DmScope *scope;
    DmLocal *locals;
    uint32_t worker_count;
    uint64_t released_bytes; /* the most that its locals held when they were released */
    _Atomic uint64_t claimed_bytes;
};

typedef struct DmInbox {
    DmOperator *op;
    bool (*has_work)(DmOperator *op); /* called under the scheduler's lock */
    void (*serve)(DmOperator *op, DmWorker *worker);
    bool serial;
    uint32_t running;
    struct DmInbox *outer;
} DmInbox;

/* Each function may be NULL. */
typedef struct {
    uint32_t (*begin)(DmOperator *op, DmWorker *worker); /* returns the number of tasks */
    void (*run)(DmOperator *op, DmWorker *worker, uint32_t task);
    bool (*may_end)(DmOperator *op); /* called under the scheduler's lock */
    bool even_if_stopped;
    uint32_t (*home)(DmOperator *op, uint32_t task); /* of its input, modulo the homes */
    /* For tasks that several workers can run at once: how many batches of a running one are left
     * to share. Called under the scheduler's lock, once no task is waiting. */
    uint32_t (*spare_batches)(DmOperator *op, uint32_t task);
} DmPhaseMethods;

/* The place in the plan that is being compiled. */
typedef struct {
    DmQuery *query;
    const DmQueryConfig *config;
    DmOperator *consumer;
    DmScope *scope;
    DmInbox *inbox; /* the innermost open one */
} DmSite;

/* While compiling, on the host's thread. */
void dm_compile(DmSite site, const DmNode *node);
void *dm_operator_create(DmSite site, const DmNode *node, size_t bytes);
void dm_add_phase(DmSite site, DmOperator *op, const DmPhaseMethods *methods);
void dm_add_release_phase(DmSite site, DmOperator *op); /* frees the locals' arenas */
DmScope *dm_scope_create(DmSite site, const DmScope *outer);
/* The first made for the node, or NULL. The sink above a plan's top node does not count. */
DmOperator *dm_operator_of(DmSite site, uint32_t node_id);
DmOperator *dm_shared_sink_of(DmSite site, uint32_t shared);
void dm_watch_channel(DmSite site, uint32_t channel, DmScope *stopped_if_unwanted);
void dm_refuse_channel_once_stopped(DmSite site, uint32_t channel);

static inline DmSite dm_site_below(DmSite site, DmOperator *consumer)
{
    site.consumer = consumer;
    return site;
}

/* While running. */
static inline DmLocal *dm_local(const DmOperator *op, const DmWorker *worker)
{
    return &op->locals[worker->index];
}

/* The worker's scratch arena for this operator, emptied. */
static inline DmArena *dm_fresh_scratch(const DmOperator *op, const DmWorker *worker)
{
    dm_arena_reset(&dm_local(op, worker)->scratch);
    return &dm_local(op, worker)->scratch;
}

static inline DmArena *dm_fresh_input_arena(const DmOperator *op, const DmWorker *worker)
{
    dm_arena_reset(&dm_local(op, worker)->input);
    return &dm_local(op, worker)->input;
}

DmOperator *dm_switch_clock(DmWorker *worker, DmOperator *op);

/* From now on the worker's time counts for `op`, which may be NULL. Returns the one before. */
static inline DmOperator *dm_work_for(DmWorker *worker, DmOperator *op)
{
    return DM_UNLIKELY(worker->is_timed) ? dm_switch_clock(worker, op) : NULL;
}

static inline void dm_push(DmOperator *consumer, DmWorker *worker, uint32_t count)
{
    DmOperator *producer = dm_work_for(worker, consumer);
    consumer->push(consumer, worker, count);
    dm_work_for(worker, producer);
}

static inline void dm_emit(DmOperator *op, DmWorker *worker, uint32_t count)
{
    dm_local(op, worker)->counters.rows += count;
    if (count > 0)
        dm_push(op->consumer, worker, count);
}

/* Any worker may call, but not for every batch: all share these counters. */
void dm_count_filtered(DmQuery *query, const DmRuntimeFilter *filter, DmKeyForm form,
                       uint64_t removed_rows);

DmEvaluator dm_evaluator(DmWorker *worker, DmArena *scratch);

/* Evaluates to exactly the expressions' types. */
DmVector *dm_eval_all(DmWorker *worker, DmExprList exprs, uint32_t count, DmArena *scratch);

/* Waits until the host's thread has filled in the result. */
DmVector dm_ask_host(DmWorker *worker, DmHostRequest request);

/* Whether the operator's rows are still wanted. Raises if the query has failed, so a loop that may
 * run long must call it. */
bool dm_is_wanted(const DmOperator *op);
bool dm_scope_is_stopped(const DmScope *scope);
void dm_scope_stop(DmQuery *query, DmScope *scope);

/* Serves `inbox` and those outside it for as long as `is_blocked`, which is called under the
 * scheduler's lock. */
void dm_wait_helping(DmWorker *worker, DmInbox *inbox, bool (*is_blocked)(DmOperator *op),
                     DmOperator *op);

DmMesh *dm_query_mesh(const DmQuery *query);

#endif
