#include "exec/query.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/threads.h"
#include "exec/operators.h"
#include "exec/scheduler.h"
#include "exec/spill_file.h"
#include "plan/bind.h"

DmQuery *dm_query_create(const DmQueryConfig *config)
{
    const DmPlan *plan = config->plan;
    DmQuery *query = DM_NEW(plan->arena, DmQuery);
    query->config = *config;
    query->budget.limit_bytes = config->memory_limit_bytes;
    query->budget.spare_bytes = config->spare_bytes;
    query->spill = dm_spill_create(&query->config, &query->budget);
    query->wake_descriptor = -1;
    query->lock = (pthread_mutex_t) PTHREAD_MUTEX_INITIALIZER;
    query->changed = (pthread_cond_t) PTHREAD_COND_INITIALIZER;
    query->by_node = DM_NEW_ARRAY(plan->arena, DmOperator *, plan->node_count);
    query->filter_counters = DM_NEW_ARRAY(plan->arena, DmCounters, plan->node_count);
    query->channels = DM_NEW_ARRAY(plan->arena, DmChannelEnds, plan->motion_count);
    query->seats = DM_NEW_ARRAY(plan->arena, DmSeat, config->thread_count);
    for (uint32_t index = 0; index < config->thread_count; index++)
        query->seats[index].worker =
            (DmWorker){.query = query,
                       .index = index,
                       .columns = DM_NEW_ARRAY(plan->arena, DmVector, plan->columns.count),
                       .is_timed = config->is_timed};
    query->tasks = dm_tasks_create(&dm_topology, config->thread_count, plan->arena);

    DmSite site = {.query = query, .config = &query->config};
    site.scope = query->top_scope = dm_scope_create(site, NULL);
    dm_compile_plan(site);
    return query;
}

DmMesh *dm_query_mesh(const DmQuery *query)
{
    return query->mesh;
}

static void mesh_changed(void *context)
{
    DmQuery *query = context;
    DmMesh *mesh = query->mesh;
    DmError error;
    if (!mesh)
        return; /* it is still opening, or closing */
    if (dm_mesh_failed(mesh, &error))
        dm_query_fail(query, &error);
    dm_spread_stops(query);
}

static const bool *crew_flags(const DmPlan *plan, DmCrew crew)
{
    bool *flags = DM_ARRAY(plan->arena, bool, plan->segment_count + 1);
    for (uint32_t node = 0; node <= plan->segment_count; node++)
        flags[node] = dm_crew_includes(crew, (int32_t) node - 1);
    return flags;
}

/* A join that runs on one node does not use its channels. */
static void shape_join_channel(const DmPlan *plan, DmCrew crew, DmChannelShape *shape)
{
    const bool *members = crew.segment_count > 1
                              ? crew_flags(plan, crew)
                              : DM_NEW_ARRAY(plan->arena, bool, plan->segment_count + 1);
    *shape = (DmChannelShape){members, members};
}

static void shape_channels(const DmPlan *plan, const DmNode *node, DmChannelShape *shapes)
{
    if (node->kind == DM_NODE_MOTION)
        shapes[node->source] = (DmChannelShape){crew_flags(plan, node->inputs.items[0]->crew),
                                                crew_flags(plan, node->crew)};
    if (node->key_set_channel)
        shape_join_channel(plan, node->crew, &shapes[node->key_set_channel]);
    if (node->hot_key_channel)
        shape_join_channel(plan, node->crew, &shapes[node->hot_key_channel]);
    DM_EACH (input, node->inputs)
        shape_channels(plan, *input, shapes);
}

static void open_mesh(DmQuery *query)
{
    const DmPlan *plan = query->config.plan;
    DmChannelShape *shapes = DM_NEW_ARRAY(plan->arena, DmChannelShape, plan->motion_count);
    shape_channels(plan, plan->root, shapes);
    DM_EACH (shared, plan->shared)
        shape_channels(plan, *shared, shapes);

    DmMeshConfig config = query->config.mesh;
    config.node_count = plan->segment_count + 1;
    config.channel_count = plan->motion_count;
    config.channels = shapes;
    config.self = (uint32_t) (query->config.segment + 1);
    config.budget = &query->budget;
    config.changed = mesh_changed;
    config.context = query;
    query->mesh = dm_mesh_open(&config);
    mesh_changed(query);
}

static void start_threads(DmQuery *query)
{
    for (; query->thread_count < query->config.thread_count; query->thread_count++) {
        DmSeat *seat = &query->seats[query->thread_count];
        seat->trace.is_on = query->config.is_traced;
        seat->thread = dm_start_worker(dm_worker_main, &seat->worker);
    }
}

void dm_query_start(DmQuery *query)
{
    query->wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (query->wake_descriptor < 0)
        dm_raise(DM_INSUFFICIENT_RESOURCES, "could not create an event descriptor: %s",
                 strerror(errno));
    dm_tenant_begin(&query->tenant, &query->config.tenancy, &query->budget);
    if (query->config.plan->motion_count > 0)
        open_mesh(query);
    start_threads(query);
}

uint16_t dm_query_port(const DmQuery *query)
{
    return query->mesh ? dm_mesh_port(query->mesh) : 0;
}

int dm_query_descriptor(const DmQuery *query)
{
    return query->wake_descriptor;
}

static void free_batches(DmResultBatch *batch)
{
    while (batch) {
        DmArena arena = batch->arena;
        batch = batch->next;
        dm_arena_release(&arena);
    }
}

static DmEvent next_event(DmQuery *query)
{
    if (query->failed)
        return (DmEvent){.kind = DM_FAILED, .error = &query->error};
    if (query->requests) {
        DmHostRequest *request = query->requests;
        query->requests = request->next;
        return (DmEvent){.kind = DM_HAS_REQUEST, .request = request};
    }
    if (query->first_rows) {
        query->lent_rows = query->first_rows;
        query->first_rows = query->lent_rows->next;
        query->lent_rows->next = NULL;
        query->queued_batches--;
        pthread_cond_broadcast(&query->changed);
        return (DmEvent){.kind = DM_HAS_ROWS, .rows = query->lent_rows};
    }
    return (DmEvent){.kind = query->phase == query->phases.count ? DM_FINISHED : DM_NOTHING_YET};
}

DmEvent dm_query_poll(DmQuery *query)
{
    eventfd_t wakes;
    eventfd_read(query->wake_descriptor, &wakes);
    free_batches(query->lent_rows);
    query->lent_rows = NULL;
    pthread_mutex_lock(&query->lock);
    DmEvent event = next_event(query);
    pthread_mutex_unlock(&query->lock);
    return event;
}

void dm_query_answer(DmQuery *query, DmHostRequest *request)
{
    pthread_mutex_lock(&query->lock);
    request->answered = true;
    pthread_mutex_unlock(&query->lock);
    pthread_cond_broadcast(&query->changed);
}

bool dm_query_has_failed(const DmQuery *query)
{
    return query->failed;
}

void dm_query_stop(DmQuery *query)
{
    dm_tenant_dismiss(&query->tenant);
    dm_scope_stop(query, query->top_scope);
}

static void join_workers(DmQuery *query)
{
    while (query->thread_count > 0)
        pthread_join(query->seats[--query->thread_count].thread, NULL);
}

/* A worker that was waiting for a core notes so after the query has finished. */
void dm_query_read_trace(DmQuery *query, DmBuffer *spans)
{
    join_workers(query);
    for (uint32_t index = 0; index < query->config.thread_count; index++) {
        const DmTrace *trace = &query->seats[index].trace;
        dm_put_bytes(spans, trace->spans.items, trace->spans.count * sizeof(DmSpan));
    }
}

uint64_t dm_query_peak_bytes(const DmQuery *query)
{
    return query->budget.peak_bytes;
}

/* A worker whose request the host has taken must wait for it even after a failure, since the host
 * is using its memory. Only the host knows when it no longer is. */
static void abandon_requests(DmQuery *query)
{
    pthread_mutex_lock(&query->lock);
    query->host_is_gone = true;
    pthread_mutex_unlock(&query->lock);
    pthread_cond_broadcast(&query->changed);
}

void dm_query_destroy(DmQuery *query)
{
    DmError canceled;
    dm_error_set(&canceled, DM_CANCELED, "query was canceled");
    dm_query_fail(query, &canceled);
    abandon_requests(query);
    join_workers(query);

    DmMesh *mesh = atomic_exchange(&query->mesh, NULL);
    if (mesh)
        dm_mesh_close(mesh);
    DM_EACH (op, query->operators) {
        if ((*op)->close)
            (*op)->close(*op);
        dm_operator_release(*op);
    }
    dm_spill_close(query->spill);
    free_batches(query->lent_rows);
    free_batches(query->first_rows);
    if (query->wake_descriptor >= 0)
        close(query->wake_descriptor);
    for (uint32_t index = 0; index < query->config.thread_count; index++)
        dm_arena_release(&query->seats[index].trace.arena);
    dm_tenant_end(&query->tenant);
}
