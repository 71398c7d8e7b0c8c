#include "exec/operators.h"
#include "exec/room.h"
#include "exec/scheduler.h"
#include "plan/bind.h"

static void (*const compilers[DM_NODE_KIND_COUNT])(DmSite site, const DmNode *node) = {
    [DM_NODE_SCAN] = dm_compile_scan,
    [DM_NODE_SHARED_SCAN] = dm_compile_shared_scan,
    [DM_NODE_ONE_ROW] = dm_compile_one_row,
    [DM_NODE_FILTER] = dm_compile_filter,
    [DM_NODE_MAP] = dm_compile_map,
    [DM_NODE_JOIN] = dm_compile_join,
    [DM_NODE_AGGREGATE] = dm_compile_aggregate,
    [DM_NODE_WINDOW] = dm_compile_window,
    [DM_NODE_EXPAND] = dm_compile_expand,
    [DM_NODE_UNNEST] = dm_compile_unnest,
    [DM_NODE_NUMBER] = dm_compile_number,
    [DM_NODE_LOCAL_MAP] = dm_compile_map,
    [DM_NODE_SORT] = dm_compile_sort,
    [DM_NODE_LIMIT] = dm_compile_limit,
    [DM_NODE_APPEND] = dm_compile_map,
    [DM_NODE_MOTION] = dm_compile_motion,
    [DM_NODE_MODIFY] = dm_compile_modify,
};

static void prepare(DmExpr **expr, void *arena)
{
    dm_expr_prepare(*expr, arena);
}

static void prepare_tree(DmArena *arena, DmNode *node)
{
    dm_node_visit_exprs(node, prepare, arena);
    DM_EACH (input, node->inputs)
        prepare_tree(arena, *input);
}

/* Of a slice that runs elsewhere, only the Motions below it concern this node. */
void dm_compile(DmSite site, const DmNode *node)
{
    if (node->kind == DM_NODE_MOTION || dm_crew_includes(node->crew, site.config->segment)) {
        compilers[node->kind](site, node);
        return;
    }
    /* In the order in which the slice's own crew runs them: a join's build side first. */
    for (uint32_t step = 0; step < node->inputs.count; step++)
        dm_compile(site, node->inputs.items[node->kind == DM_NODE_JOIN ? 1 - step : step]);
}

void *dm_operator_create(DmSite site, const DmNode *node, size_t bytes)
{
    DmQuery *query = site.query;
    DmArena *arena = site.config->plan->arena;
    DmOperator *op = dm_alloc_zero(arena, bytes);
    *op = (DmOperator){.query = query,
                       .plan = site.config->plan,
                       .node = node,
                       .consumer = site.consumer,
                       .scope = site.scope,
                       .locals = DM_NEW_ARRAY(arena, DmLocal, site.config->thread_count),
                       .worker_count = site.config->thread_count};
    for (uint32_t worker = 0; worker < op->worker_count; worker++) {
        DmLocal *local = &op->locals[worker];
        local->scratch.budget = local->input.budget = local->kept.budget = &query->budget;
    }
    DM_APPEND(arena, query->operators, op);
    if (site.consumer && !query->by_node[node->id])
        query->by_node[node->id] = op;
    return op;
}

DmOperator *dm_operator_of(DmSite site, uint32_t node_id)
{
    return site.query->by_node[node_id];
}

DmOperator *dm_shared_sink_of(DmSite site, uint32_t shared)
{
    return site.query->shared_sinks.items[shared];
}

void dm_operator_release(DmOperator *op)
{
    op->released_bytes = DM_MAX(op->released_bytes, dm_operator_held_bytes(op));
    for (uint32_t worker = 0; worker < op->worker_count; worker++) {
        dm_give_up_room(op, &op->locals[worker]);
        dm_arena_release(&op->locals[worker].scratch);
        dm_arena_release(&op->locals[worker].input);
        dm_arena_release(&op->locals[worker].kept);
        op->locals[worker].state = NULL;
    }
}

void dm_add_phase(DmSite site, DmOperator *op, const DmPhaseMethods *methods)
{
    DM_APPEND(op->plan->arena, site.query->phases, (DmPhase){methods, op, site.inbox});
}

static uint32_t release(DmOperator *op, DmWorker *worker)
{
    dm_operator_release(op);
    return 0;
}

void dm_add_release_phase(DmSite site, DmOperator *op)
{
    static const DmPhaseMethods methods = {.begin = release, .even_if_stopped = true};
    dm_add_phase(site, op, &methods);
}

DmScope *dm_scope_create(DmSite site, const DmScope *outer)
{
    DmScope *scope = DM_NEW(site.config->plan->arena, DmScope);
    scope->outer = outer;
    return scope;
}

void dm_watch_channel(DmSite site, uint32_t channel, DmScope *stopped_if_unwanted)
{
    site.query->channels[channel].sender = stopped_if_unwanted;
}

void dm_refuse_channel_once_stopped(DmSite site, uint32_t channel)
{
    site.query->channels[channel].receiver = site.scope;
}

static uint32_t leave_mesh(DmOperator *op, DmWorker *worker)
{
    dm_mesh_leave(dm_query_mesh(op->query));
    return 0;
}

static bool has_left_mesh(DmOperator *op)
{
    return dm_mesh_has_left(dm_query_mesh(op->query));
}

static void compile_shared(DmSite site, bool after_segments)
{
    const DmPlan *plan = site.config->plan;
    for (uint32_t at = 0; at < plan->shared.count; at++) {
        if (dm_waits_for_segments(plan, plan->shared.items[at]) != after_segments)
            continue;
        DmSite apart = dm_site_below(site, dm_shared_sink_of(site, at));
        apart.scope = dm_scope_create(site, NULL); /* other nodes may need its rows to the end */
        dm_compile(apart, plan->shared.items[at]);
    }
}

void dm_compile_plan(DmSite site)
{
    static const DmPhaseMethods leaving = {
        .begin = leave_mesh, .may_end = has_left_mesh, .even_if_stopped = true};
    const DmPlan *plan = site.config->plan;
    DM_EACH (shared, plan->shared) {
        DM_APPEND(plan->arena, site.query->shared_sinks, dm_shared_sink_create(site, *shared));
        prepare_tree(plan->arena, *shared);
    }
    DmOperator *results = dm_result_sink_create(site, plan->root);
    prepare_tree(plan->arena, plan->root);

    compile_shared(site, false);
    if (plan->motion_count > 0 && plan->local_calls.count > 0)
        dm_add_phase(site, results, &leaving);
    compile_shared(site, true);
    dm_compile(dm_site_below(site, results), plan->root);
    if (plan->motion_count > 0 && plan->local_calls.count == 0)
        dm_add_phase(site, results, &leaving);
}
