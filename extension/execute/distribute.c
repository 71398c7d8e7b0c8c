#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/node.h"
#include "compat/boundary.h"
#include "compat/calls.h"
#include "execute/distribute.h"
#include "execute/refresh.h"
#include "execute/trace.h"
#include "gang/dispatch.h"
#include "gang/gang.h"
#include "gang/network.h"
#include "plan/bind.h"
#include "table/columns.h"
#include "translate/object_names.h"
#include "vector/batch_wire.h"

static DmVector evaluate_param(DamsonRun *run, Expr *expr, PlanState *owner)
{
    DamsonCodec codec = damson_codec(exprType((Node *) expr), exprTypmod((Node *) expr));
    DmValue value = {0};
    bool is_null;
    Datum datum = checkExprHasSubLink((Node *) expr)
                      ? damson_evaluate_by_query(expr, owner->state, &is_null)
                      : ExecEvalExpr(ExecInitExpr(expr, owner), owner->ps_ExprContext, &is_null);
    if (!is_null)
        damson_encode(&codec, datum, &value, &run->arena);
    DmVector param = dm_vector_repeat(codec.engine_type, is_null ? NULL : &value, 1, &run->arena);
    ListCell *cell;
    foreach (cell, run->program->local_types) {
        if (lfirst_oid(cell) == codec.type)
            param.type.local_type = (uint16_t) (foreach_current_index(cell) + 1);
    }
    return param;
}

static DamsonLaunch prepare(const DamsonProgram *program, const List *params, PlanState *owner)
{
    DamsonRun *run = damson_run_create(program);
    MemoryContext caller = MemoryContextSwitchTo(run->memory);
    DamsonLaunch launch = {
        .run = run,
        .params = DM_ARRAY(&run->arena, DmVector, list_length(program->params)),
        .any_segment = MyProcPid % Max(1, run->plan->segment_count), /* sessions spread out */
    };
    ListCell *cell;
    foreach (cell, params)
        launch.params[foreach_current_index(cell)] = evaluate_param(run, lfirst(cell), owner);
    MemoryContextSwitchTo(caller);
    run->statement_start = GetCurrentStatementStartTimestamp();
    run->is_traced = damson_is_tracing();
    if (owner->instrument)
        run->measuring = owner->instrument->need_timer ? DAMSON_TIMED : DAMSON_COUNTED;
    dm_plan_bind(run->plan, launch.params, list_length(program->params), launch.any_segment);
    return launch;
}

DamsonLaunch damson_launch_prepare(const DamsonProgram *program, PlanState *owner)
{
    return prepare(program, program->params, owner);
}

DamsonRun *damson_run_to_show(const DamsonProgram *program, PlanState *owner)
{
    List *params = list_copy(program->params);
    ListCell *cell;
    foreach (cell, params) {
        const Node *param = lfirst(cell);
        if (!IsA(param, Const) && !(IsA(param, Param) && owner->state->es_param_list_info))
            lfirst(cell) = makeNullConst(exprType(param), exprTypmod(param), exprCollation(param));
    }
    return prepare(program, params, owner).run;
}

/* A feed or a temporary table has no name on the segments, and is scanned only on the coordinator.
 */
static void put_table(DmBuffer *buffer, Oid table_id)
{
    bool is_local = !OidIsValid(table_id) || get_rel_persistence(table_id) == RELPERSISTENCE_TEMP;
    dm_put_u32(buffer, is_local);
    if (is_local)
        return;
    Relation table = table_open(table_id, NoLock);
    damson_put_table(buffer, table);
    table_close(table, NoLock);
}

static Oid get_table(DmReader *reader)
{
    if (dm_get_u32(reader))
        return InvalidOid;
    Relation table = damson_open_table(reader, AccessShareLock);
    Oid table_id = RelationGetRelid(table);
    table_close(table, NoLock);
    return table_id;
}

/* A local call may use objects that no segment has. */
static List *calls_for_segments(const DamsonRun *run)
{
    List *calls = list_copy(run->program->host_calls);
    DM_EACH (local, run->plan->local_calls)
        lfirst(list_nth_cell(calls, (int) *local)) = makeBoolConst(false, true);
    return calls;
}

static void put_program(DmBuffer *buffer, const DamsonRun *run)
{
    const DamsonProgram *program = run->program;
    ListCell *cell;
    dm_put_u32(buffer, VARSIZE(program->wire));
    dm_put_bytes(buffer, program->wire, VARSIZE(program->wire));
    dm_put_u32(buffer, list_length(program->tables));
    foreach (cell, program->tables)
        put_table(buffer, lfirst_oid(cell));
    dm_put_u32(buffer, list_length(program->local_types));
    foreach (cell, program->local_types)
        damson_put_type(buffer, lfirst_oid(cell));
    damson_put_expr(buffer, (Node *) calls_for_segments(run));
    foreach (cell, program->locks)
        dm_put_u32(buffer, lfirst_int(cell));
}

static DamsonProgram *get_program(DmReader *reader)
{
    DamsonProgram *program = palloc0(sizeof *program);
    uint32 bytes = dm_get_u32(reader);
    program->wire = memcpy(palloc(bytes), dm_get_bytes(reader, bytes), bytes);
    for (uint32 left = dm_get_u32(reader); left > 0; left--)
        program->tables = lappend_oid(program->tables, get_table(reader));
    for (uint32 left = dm_get_u32(reader); left > 0; left--)
        program->local_types = lappend_oid(program->local_types, damson_get_type(reader));
    program->host_calls = (List *) damson_get_expr(reader);
    while (list_length(program->locks) < list_length(program->tables))
        program->locks = lappend_int(program->locks, (int) dm_get_u32(reader));
    return program;
}

static void put_params(DmBuffer *buffer, const DamsonLaunch *launch)
{
    const DamsonProgram *program = launch->run->program;
    dm_put_u32(buffer, list_length(program->params));
    for (int at = 0; at < list_length(program->params); at++) {
        DmVector value = launch->params[at];
        DmBuffer batch = {.arena = buffer->arena};
        dm_put_bytes(buffer, &value.type, sizeof value.type);
        if (value.type.local_type) {
            DamsonCodec codec = damson_local_codec(program, value.type);
            value = damson_export(&codec, &value, 1, buffer->arena);
        }
        dm_batch_write(&batch, &value, 1, NULL, 1);
        dm_put_u64(buffer, batch.length);
        dm_put_bytes(buffer, batch.data, batch.length);
    }
}

static DmVector *get_params(DmReader *reader, DamsonRun *run, uint32 *count)
{
    *count = dm_get_u32(reader);
    DmVector *params = DM_ARRAY(&run->arena, DmVector, *count);
    for (uint32 at = 0; at < *count; at++) {
        DmType type;
        memcpy(&type, dm_get_bytes(reader, sizeof type), sizeof type);
        uint64 bytes = dm_get_u64(reader);
        DmReader batch = {dm_copy(&run->arena, dm_get_bytes(reader, bytes), bytes), bytes, "plan"};
        dm_batch_read(&batch, &type, 1, &params[at], &run->arena);
        if (type.local_type) {
            DamsonCodec codec = damson_local_codec(run->program, type);
            params[at] = damson_import(&codec, &params[at], 1, &run->arena);
        }
    }
    return params;
}

static void put_numbers(DmBuffer *buffer, const List *numbers)
{
    ListCell *cell;
    dm_put_u32(buffer, list_length(numbers));
    foreach (cell, numbers)
        dm_put_u32(buffer, lfirst_int(cell));
}

static int next_segment(const DmPlan *plan, int after)
{
    for (int segment = after + 1; segment < (int) plan->segment_count; segment++) {
        if (dm_plan_involves(plan, segment))
            return segment;
    }
    return -1;
}

/* Whether the statement changes or locks rows of a table that the program reads or writes. */
static bool has_targets(const DamsonProgram *program)
{
    return list_member_int(program->locks, RowExclusiveLock) ||
           list_member_int(program->locks, RowShareLock);
}

static void run_feeds(DamsonRun *run, const EState *statement)
{
    MemoryContext caller = MemoryContextSwitchTo(run->memory);
    ListCell *cell;
    run->feeds = palloc0(sizeof(DamsonFeed *) * list_length(run->program->feeds));
    foreach (cell, run->program->feeds) {
        if (lfirst(cell))
            run->feeds[foreach_current_index(cell)] = damson_feed_begin(lfirst(cell), statement);
    }
    MemoryContextSwitchTo(caller);
}

static void check_views(const DamsonRun *run)
{
    const List *tables = run->program->tables;
    const DmNode *root = run->plan->root;
    Oid target =
        root->kind == DM_NODE_MODIFY ? list_nth_oid(tables, (int) root->source) : InvalidOid;
    ListCell *cell;
    foreach (cell, tables) {
        if (OidIsValid(lfirst_oid(cell)) && lfirst_oid(cell) != target)
            damson_check_populated(lfirst_oid(cell));
    }
}

void damson_launch(const DamsonLaunch *launch, const EState *statement)
{
    DamsonRun *run = launch->run;
    Snapshot snapshot = statement->es_snapshot;
    check_views(run);
    run_feeds(run, statement);
    DmMeshConfig mesh = {0};
    int first = next_segment(run->plan, -1);
    if (first < 0) {
        damson_run_start(run, snapshot, -1, &mesh);
        return;
    }
    if (IsParallelWorker())
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot read a distributed table in a parallel worker"),
                errhint("Mark the function that reads it PARALLEL UNSAFE."));
    damson_gang_acquire();
    if (!pg_strong_random(mesh.token, sizeof mesh.token))
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
                errmsg("could not generate a random token"));
    for (int segment = first; segment >= 0; segment = next_segment(run->plan, segment))
        damson_extend_mesh(&mesh, damson_gang_connection(segment));
    run->uses_gang = true;
    damson_run_start(run, snapshot, -1, &mesh);

    DmBuffer buffer = {.arena = &run->arena};
    dm_put_bytes(&buffer, mesh.token, sizeof mesh.token);
    dm_put_u32(&buffer, dm_query_port(run->query));
    dm_put_u32(&buffer, mesh.network.encrypts);
    dm_put_u32(&buffer, mesh.network.patience_ms);
    dm_put_u32(&buffer, launch->any_segment);
    put_program(&buffer, run);
    dm_put_u32(&buffer, run->measuring);
    dm_put_u32(&buffer, run->is_traced);
    dm_put_u64(&buffer, run->statement_start);
    put_params(&buffer, launch);
    put_numbers(&buffer, run->write.assigned);
    DamsonRequest request = {
        .kind = DAMSON_REQUEST_QUERY,
        .writes = has_targets(run->program),
        .snapshot = snapshot,
        .command = run->plan->root->kind == DM_NODE_MODIFY ? &run->write.command : NULL,
        .payload = buffer.data,
        .payload_bytes = buffer.length};
    for (int segment = first; segment >= 0; segment = next_segment(run->plan, segment))
        damson_gang_send(segment, &request);
}

/* The lock keeps out whatever moves rows. The pin keeps their ids good for later requests. */
static void lock_targets(const DamsonProgram *program)
{
    ListCell *table;
    ListCell *lock;
    if (!has_targets(program))
        return;
    forboth (table, program->tables, lock, program->locks) {
        if (OidIsValid(lfirst_oid(table)))
            LockRelationOid(lfirst_oid(table), lfirst_int(lock));
    }
    damson_refresh_snapshot();
    damson_pin_snapshot();
}

void damson_serve_query(const char *payload, size_t payload_bytes, StringInfo reply)
{
    DmReader reader = {payload, payload_bytes, "plan"};
    DmMeshConfig mesh = {0};
    memcpy(mesh.token, dm_get_bytes(&reader, sizeof mesh.token), sizeof mesh.token);
    mesh.coordinator_port = (uint16_t) dm_get_u32(&reader);
    mesh.network.encrypts = dm_get_u32(&reader);
    mesh.network.patience_ms = dm_get_u32(&reader);
    damson_join_mesh(&mesh);
    uint32 any_segment = dm_get_u32(&reader);
    DamsonRun *run = damson_run_create(get_program(&reader));
    run->measuring = (DamsonMeasuring) dm_get_u32(&reader);
    run->is_traced = dm_get_u32(&reader);
    run->statement_start = (TimestampTz) dm_get_u64(&reader);
    uint32 param_count;
    const DmVector *params = get_params(&reader, run, &param_count);
    dm_plan_bind(run->plan, params, param_count, any_segment);
    for (uint32 left = dm_get_u32(&reader); left > 0; left--)
        run->write.assigned = lappend_int(run->write.assigned, (int) dm_get_u32(&reader));

    lock_targets(run->program);
    run->write.command = damson_request_command();
    damson_run_start(run, GetActiveSnapshot(), damson_node_segment_id(), &mesh);
    while (damson_run_next(run)) {
    }
    appendBinaryStringInfo(reply, (const char *) &run->peak_bytes, sizeof run->peak_bytes);
    if (run->counters)
        appendBinaryStringInfo(reply, (const char *) run->counters,
                               (int) (run->plan->node_count * sizeof *run->counters));
    uint64 span_bytes = run->spans.length;
    appendBinaryStringInfo(reply, (const char *) &span_bytes, sizeof span_bytes);
    if (span_bytes > 0)
        appendBinaryStringInfo(reply, run->spans.data, (int) span_bytes);
    const DamsonWritten *written = &run->tables->written;
    appendBinaryStringInfo(reply, (const char *) &written->rows, sizeof written->rows);
    appendBinaryStringInfo(reply, written->contested.data, written->contested.len);
    MemoryContextDelete(run->memory);
}

void damson_collect_replies(DamsonRun *run)
{
    damson_trace_spans(run, -1, run->spans.data, run->spans.length);
    DamsonWritten *written = &run->tables->written;
    for (int segment = next_segment(run->plan, -1); segment >= 0;
         segment = next_segment(run->plan, segment)) {
        const StringInfoData *reply = &run->replies[segment];
        DmReader reader = {reply->data, reply->len, "a segment's reply"};
        uint64 peak_bytes = dm_get_u64(&reader);
        run->peak_bytes = Max(run->peak_bytes, peak_bytes);
        size_t count = run->plan->node_count;
        if (run->counters)
            memcpy(&run->counters[(segment + 1) * count],
                   dm_get_bytes(&reader, count * sizeof(DmCounters)), count * sizeof(DmCounters));
        uint64 span_bytes = dm_get_u64(&reader);
        damson_trace_spans(run, segment, dm_get_bytes(&reader, span_bytes), span_bytes);
        uint64 rows = dm_get_u64(&reader);
        if (segment == 0 || run->plan->root->spread != DM_REPLICATED)
            written->rows += rows;
        appendBinaryStringInfo(&written->contested, reader.next, (int) reader.left_bytes);
    }
}
