/* engine_cluster.h: runs a plan as a cluster would, with every node in this process. The calling
 * thread is the host of them all. */
#ifndef ENGINE_CLUSTER_H
#define ENGINE_CLUSTER_H

#include <poll.h>

#include "engine_model.h"
#include "exec/scheduler.h"
#include "plan/bind.h"
#include "plan/wire.h"

#define HANG_MS 60000

typedef enum { NO_EVENT, STOP, DESTROY } Event;

typedef struct {
    DmOptimizerOptions options;
    uint32_t thread_count;
    bool is_timed;
    uint64_t memory_limit_bytes; /* 0 for none */
    uint64_t spare_bytes;
    uint64_t spill_limit_bytes; /* 0 for none */
    uint64_t hash_seed;
    Event event;
    uint32_t event_turn; /* the hosts take turns until then */
    uint32_t victim;     /* of DESTROY */
} Conditions;

typedef struct {
    DmArena arena;
    DmQuery *query;
    bool has_finished;
    bool has_failed;
    DmError error;
    DmCounters *counters; /* once it has finished */
} Node;

typedef struct {
    Node nodes[1 + MOST_SEGMENTS];
    DmArena *arena;
    Rows rows;
} Outcome;

static inline void end_node(Node *node)
{
    if (node->query) {
        dm_query_destroy(node->query);
        CHECK(node->query->budget.used_bytes == 0);
    }
    node->query = NULL;
    dm_arena_release(&node->arena);
}

/* In timed runs all nodes take turns on two cores with a home each, as no real ones would. */
static inline DmTenancy crowded_tenancy(uint32_t number)
{
    static DmCommons *commons;
    if (!commons) {
        dm_topology_read(&dm_topology, "numa:2 pu:1", 0, 1);
        commons = dm_commons_create(malloc(dm_commons_bytes(1 + MOST_SEGMENTS)), 1 + MOST_SEGMENTS,
                                    &dm_topology);
    }
    return (DmTenancy){commons, (int32_t) number, 1 + 100 * number, 0, UINT64_MAX};
}

typedef struct {
    Outcome *outcome;
    uint32_t number;
    DmBuffer wire;
    const Database *database;
    const Conditions *conditions;
} Start;

static inline void start_node(void *argument)
{
    const Start *start = argument;
    const Database *database = start->database;
    const Conditions *conditions = start->conditions;
    uint32_t number = start->number;
    Node *node = &start->outcome->nodes[number];
    DmReader reader = {start->wire.data, start->wire.length, "plan"};
    DmQueryConfig config = {
        .plan = dm_plan_read(&reader, &node->arena),
        .segment = (int32_t) number - 1,
        .thread_count = conditions->thread_count,
        .memory_limit_bytes =
            conditions->memory_limit_bytes ? conditions->memory_limit_bytes : UINT64_MAX,
        .spare_bytes = conditions->spare_bytes,
        .spill_folder = P_tmpdir,
        .spill_limit_bytes =
            conditions->spill_limit_bytes ? conditions->spill_limit_bytes : UINT64_MAX,
        .hash_seed = conditions->hash_seed + number,
        .is_timed = conditions->is_timed,
        .is_traced = conditions->is_timed,
        .tenancy = conditions->is_timed ? crowded_tenancy(number) : (DmTenancy){0},
        .tables = database->files[number],
        .mesh = {.token = {7}, .listen_address = "127.0.0.1", .coordinator_address = "127.0.0.1"},
    };
    dm_plan_bind(config.plan, NULL, 0, database->segment_count / 2);
    if (number > 0 && !dm_plan_involves(config.plan, config.segment)) {
        dm_arena_release(&node->arena);
        return;
    }
    if (number > 0)
        config.mesh.coordinator_port = dm_query_port(start->outcome->nodes[0].query);
    node->query = dm_query_create(&config);
    dm_query_start(node->query);
}

static inline void answer(DmQuery *query, DmHostRequest *request)
{
    CHECK(request->task == DM_HOST_EVALUATE);
    int64_t *values = DM_ARRAY(request->arena, int64_t, request->count);
    for (uint32_t row = 0; row < request->count; row++)
        values[row] = host_function(number_at(request->args, row));
    request->result = (DmVector){.type = request->type, .values = values};
    dm_query_answer(query, request);
}

static inline void keep_rows(Outcome *outcome, const DmResultBatch *batch)
{
    for (uint32_t at = 0; at < batch->count; at++) {
        Row row;
        for (int column = 0; column < COLUMN_COUNT; column++)
            row.at[column] = number_at(&batch->vectors[column], at);
        DM_APPEND(outcome->arena, outcome->rows, row);
    }
}

typedef struct {
    Outcome *outcome;
    Node *node;
    bool had_news;
} Turn;

static inline void take_turn(void *argument)
{
    Turn *turn = argument;
    Node *node = turn->node;
    DmEvent event = dm_query_poll(node->query);
    turn->had_news |= event.kind != DM_NOTHING_YET;
    if (event.kind == DM_FAILED)
        dm_throw(event.error);
    if (event.kind == DM_HAS_REQUEST)
        answer(node->query, event.request);
    if (event.kind == DM_HAS_ROWS)
        keep_rows(turn->outcome, event.rows);
    node->has_finished = event.kind == DM_FINISHED;
    if (node->has_finished) {
        node->counters =
            DM_ARRAY(turn->outcome->arena, DmCounters, node->query->config.plan->node_count);
        dm_query_read_counters(node->query, node->counters);
    }
}

/* The coordinator's host hears of a failed segment through its own connection. The other segments
 * are left to find out through the mesh. */
static inline void abandon(Outcome *outcome, Node *node)
{
    end_node(node);
    end_node(&outcome->nodes[0]);
}

/* Gives each running node a turn, or waits if none has news. Returns false once none is running. */
static inline bool take_turns(Outcome *outcome)
{
    struct pollfd watched[1 + MOST_SEGMENTS];
    nfds_t count = 0;
    Turn turn = {.outcome = outcome};
    for (Node *node = outcome->nodes; node <= outcome->nodes + MOST_SEGMENTS; node++) {
        if (!node->query || node->has_finished)
            continue;
        watched[count++] = (struct pollfd){dm_query_descriptor(node->query), POLLIN, 0};
        turn.node = node;
        node->has_failed = !dm_try(take_turn, &turn, &node->error);
        if (node->has_failed)
            abandon(outcome, node);
        else if (node->has_finished && node != outcome->nodes)
            end_node(node);
    }
    if (count > 0 && !turn.had_news)
        CHECK(poll(watched, count, HANG_MS) > 0);
    return count > 0;
}

static inline void cause_event(Outcome *outcome, const Conditions *conditions)
{
    Node *victim = &outcome->nodes[conditions->victim];
    if (conditions->event == STOP && outcome->nodes[0].query)
        dm_query_stop(outcome->nodes[0].query);
    if (conditions->event == DESTROY && victim->query)
        abandon(outcome, victim);
}

/* Optimizes the plan in place. */
static inline DmBuffer finish_plan(DmPlan *plan, Relation top, const Conditions *conditions)
{
    DmBuffer wire = {.arena = plan->arena};
    plan->root = top.node;
    for (int column = 0; column < COLUMN_COUNT; column++)
        DM_APPEND(plan->arena, plan->results, top.columns[column]);
    dm_optimize(plan, &conditions->options);
    dm_plan_write(&wire, plan);
    return wire;
}

/* The rows live in `arena`. */
static inline Outcome run_wire(DmBuffer wire, const Database *database,
                               const Conditions *conditions, DmArena *arena)
{
    Outcome outcome = {.arena = arena};
    for (uint32_t number = 0; number <= database->segment_count; number++) {
        Node *node = &outcome.nodes[number];
        Start start = {&outcome, number, wire, database, conditions};
        node->has_failed = !dm_try(start_node, &start, &node->error);
        if (node->has_failed) {
            abandon(&outcome, node);
            break;
        }
    }
    uint32_t turn = 0;
    do {
        if (turn++ == conditions->event_turn)
            cause_event(&outcome, conditions);
    } while (take_turns(&outcome));
    end_node(&outcome.nodes[0]);
    return outcome;
}

static inline Outcome run_plan(DmPlan *plan, Relation top, const Database *database,
                               const Conditions *conditions)
{
    return run_wire(finish_plan(plan, top, conditions), database, conditions, plan->arena);
}

#endif
