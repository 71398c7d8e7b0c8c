#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "catalog/settings.h"
#include "catalog/sharing.h"
#include "compat/boundary.h"
#include "compat/calls.h"
#include "execute/limits.h"
#include "execute/run.h"
#include "gang/gang.h"
#include "plan/bind.h"
#include "plan/wire.h"

/* Kept for the session's next query, since fresh pages are slow. */
#define MOST_CACHED_BYTES ((size_t) 256 << 20)

static dlist_head live_runs = DLIST_STATIC_INIT(live_runs);

static void end_query(DamsonRun *run)
{
    if (!run->query)
        return;
    dm_query_destroy(run->query);
    run->query = NULL;
    dlist_delete(&run->live);
    dm_block_cache_trim(
        run->has_finished ? Min(MOST_CACHED_BYTES, (size_t) damson_memory_limit_kb * 1024 / 2) : 0);
}

static void release(void *run)
{
    end_query(run);
    dm_arena_release(&((DamsonRun *) run)->arena);
}

static void end_all_queries(int code, Datum argument)
{
    while (!dlist_is_empty(&live_runs))
        end_query(dlist_head_element(DamsonRun, live, &live_runs));
}

DamsonRun *damson_run_create(const DamsonProgram *program)
{
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "Damson query", ALLOCSET_SMALL_SIZES);
    DamsonRun *run = MemoryContextAllocZero(memory, sizeof *run);
    run->memory = memory;
    run->program = program;
    run->spans.arena = &run->arena;
    run->on_reset = (MemoryContextCallback){.func = release, .arg = run};
    MemoryContextRegisterResetCallback(memory, &run->on_reset);

    /* Workers must read nothing that PostgreSQL could free under them, so all of it is copied. */
    size_t bytes = VARSIZE(program->wire) - VARHDRSZ;
    DmReader reader = {dm_copy(&run->arena, VARDATA(program->wire), bytes), bytes, "plan"};
    run->plan = dm_plan_read(&reader, &run->arena);
    return run;
}

void damson_run_start(DamsonRun *run, Snapshot snapshot, int32 segment, const DmMeshConfig *mesh)
{
    static bool ends_with_process;
    if (!ends_with_process)
        on_shmem_exit(end_all_queries, 0);
    ends_with_process = true;

    MemoryContext caller = MemoryContextSwitchTo(run->memory);
    run->tables = damson_access_tables(run->program, run->plan, snapshot, run->write, segment);
    run->tables->feeds = run->feeds;
    run->snapshot = snapshot;
    run->host = damson_host_create(run->program, snapshot);
    MemoryContextSwitchTo(caller);

    DmQueryConfig config = {
        .plan = run->plan,
        .segment = segment,
        .thread_count = damson_thread_count(),
        .is_timed = run->measuring == DAMSON_TIMED,
        .is_traced = run->is_traced,
        .tenancy = damson_tenancy(run->statement_start),
        .tables = run->tables->files,
        .mesh = *mesh,
    };
    damson_set_memory_limits(&config);
    run->query = dm_query_create(&config);
    dlist_push_head(&live_runs, &run->live);
    dm_query_start(run->query);
}

static bool holds_gang(const DamsonRun *run)
{
    return run->uses_gang && !run->replies;
}

static void take_replies(DamsonRun *run)
{
    if (!holds_gang(run))
        return;
    damson_gang_wait();
    MemoryContext caller = MemoryContextSwitchTo(run->memory);
    StringInfoData *replies = palloc0(sizeof *replies * run->plan->segment_count);
    for (int segment = 0; segment < (int) run->plan->segment_count; segment++) {
        size_t bytes;
        if (!dm_plan_involves(run->plan, segment))
            continue;
        const char *reply = damson_gang_reply(segment, &bytes);
        initStringInfo(&replies[segment]);
        appendBinaryStringInfo(&replies[segment], reply, (int) bytes);
    }
    MemoryContextSwitchTo(caller);
    run->replies = replies;
}

static void wait_for_news(const DamsonRun *run)
{
    if (holds_gang(run)) {
        damson_gang_poll(dm_query_descriptor(run->query));
        return;
    }
    WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_EXIT_ON_PM_DEATH,
                      dm_query_descriptor(run->query), -1, PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
}

/* A lost peer is usually a segment that failed, and its own error says why. */
static _Noreturn void report_failure(DamsonRun *run, DmError error)
{
    end_query(run);
    if (holds_gang(run) && strcmp(error.sqlstate, DM_PEER_LOST) == 0)
        damson_gang_wait();
    damson_report(&error);
}

/* The mesh stays open until the segments have replied, because closing it would fail them. */
static void finish(DamsonRun *run)
{
    damson_finish_table_access(run->tables);
    take_replies(run);
    if (run->measuring != DAMSON_UNMEASURED) {
        size_t node_count = 1 + (run->uses_gang ? run->plan->segment_count : 0);
        run->counters = DM_NEW_ARRAY(&run->arena, DmCounters, node_count * run->plan->node_count);
        dm_query_read_counters(run->query, run->counters);
    }
    run->peak_bytes = dm_query_peak_bytes(run->query);
    if (dm_query_file_bytes(run->query) > 0)
        pgstat_report_tempfile(dm_query_file_bytes(run->query));
    run->has_finished = true;
    if (run->is_traced)
        dm_query_read_trace(run->query, &run->spans);
    end_query(run);
}

static bool is_local_call(const DmPlan *plan, const DmHostRequest *request)
{
    if (request->task == DM_HOST_STAGE)
        return dm_call_is_local(plan, request->node->source);
    return request->task == DM_HOST_EVALUATE && request->expr->op == DM_OP_HOST &&
           dm_call_is_local(plan, request->expr->id);
}

/* The segments' part is over by now, so the function is free to send them queries of its own. */
static void make_local_call(DamsonRun *run, DmHostRequest *request)
{
    take_replies(run);
    PushActiveSnapshot(run->snapshot);
    damson_host_serve(run->host, run->query, request);
    PopActiveSnapshot();
}

static const DmResultBatch *serve(DamsonRun *run)
{
    for (;;) {
        CHECK_FOR_INTERRUPTS();
        DmEvent event = dm_query_poll(run->query);
        switch (event.kind) {
        case DM_NOTHING_YET:
            wait_for_news(run);
            break;
        case DM_HAS_REQUEST:
            run->is_in_host_call = true;
            if (event.request->task == DM_HOST_READ || event.request->task == DM_HOST_WRITE)
                damson_serve_table_request(run->tables, event.request);
            else if (is_local_call(run->plan, event.request))
                make_local_call(run, event.request);
            else
                damson_host_serve(run->host, run->query, event.request);
            run->is_in_host_call = false;
            if (!dm_query_has_failed(run->query))
                dm_query_answer(run->query, event.request);
            break;
        case DM_HAS_ROWS:
            if (run->plan->local_calls.count > 0)
                take_replies(run);
            return event.rows;
        case DM_FINISHED:
            finish(run);
            return NULL;
        case DM_FAILED:
            report_failure(run, *event.error);
        }
    }
}

const DmResultBatch *damson_run_next(DamsonRun *run)
{
    const DmResultBatch *volatile rows = NULL;
    if (run->has_finished)
        return NULL;
    if (!run->query)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot go on with a query that has failed"));
    PG_TRY();
    {
        rows = serve(run);
    }
    PG_CATCH();
    {
        end_query(run);
        PG_RE_THROW();
    }
    PG_END_TRY();
    return rows;
}

void damson_run_end_feeds(DamsonRun *run)
{
    for (int at = 0; run->feeds && at < list_length(run->program->feeds); at++) {
        if (run->feeds[at])
            damson_feed_end(run->feeds[at]);
    }
    run->feeds = NULL;
}

void damson_run_stop(DamsonRun *run)
{
    if (!run->query)
        return;
    dm_query_stop(run->query);
    while (damson_run_next(run)) {
    }
}

/* Workers may have asked for a function's values already, and must have some answer. */
void damson_run_abandon(DamsonRun *run)
{
    PushActiveSnapshot(GetTransactionSnapshot());
    MemoryContext caller = MemoryContextSwitchTo(run->memory);
    run->tables->is_cut_off = true;
    run->snapshot = GetActiveSnapshot();
    run->host = damson_host_create(run->program, run->snapshot);
    MemoryContextSwitchTo(caller);
    damson_run_stop(run);
    PopActiveSnapshot();
}
