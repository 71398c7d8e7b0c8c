#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat/boundary.h"
#include "gang/dispatch.h"
#include "gang/gang.h"
#include "rewrite/copier.h"
#include "rewrite/deal.h"
#include "rewrite/shadow.h"

/* A request is this, the operands, the table's name and the plan. */
typedef struct {
    uint32 kind;
    uint32 has_snapshot;
    uint64 operand_bytes;
} Header;

static void (*const runners[DAMSON_ERRAND_KIND_COUNT])(DamsonErrand *errand) = {
    [DAMSON_CREATE_SHADOW] = damson_create_shadow,
    [DAMSON_SET_CAPTURE] = damson_change_capture,
    [DAMSON_BUILD_INDEX] = damson_build_shadow_index,
    [DAMSON_SET_ASIDE] = damson_set_rows_aside,
    [DAMSON_RELABEL] = damson_relabel,
    [DAMSON_INSTALL] = damson_install_shadow,
    [DAMSON_CLEAN_UP] = damson_clean_up_shadow,
    [DAMSON_COUNT_CHANGES] = damson_count_changes,
    [DAMSON_TAKE_CHANGES] = damson_take_changes,
    [DAMSON_DELETE_COPIES] = damson_delete_stale_copies,
    [DAMSON_COPY_ROWS] = damson_copy_rows,
    [DAMSON_CONVERT_ROWS] = damson_convert_rows,
    [DAMSON_STORE_COPIES] = damson_store_copies,
    [DAMSON_FINISH_ROUND] = damson_finish_round,
};

static void serve(const char *payload, size_t payload_bytes, StringInfo reply)
{
    DmReader reader = {payload, payload_bytes, "errand from the coordinator"};
    const Header *header = dm_get_bytes(&reader, sizeof *header);
    if (header->kind >= DAMSON_ERRAND_KIND_COUNT)
        dm_reader_refuse(&reader, "its kind is unknown");
    DamsonErrand errand = {.snapshot = header->has_snapshot ? GetActiveSnapshot() : SnapshotSelf,
                           .command = damson_request_command(),
                           .operands = {dm_get_bytes(&reader, header->operand_bytes),
                                        header->operand_bytes, reader.subject},
                           .results.arena = damson_arena(CurrentMemoryContext)};
    const char *schema = dm_get_text(&reader);
    const char *name = dm_get_text(&reader);
    errand.table = name ? get_relname_relid(name, get_namespace_oid(schema, false)) : InvalidOid;
    errand.plan = damson_get_plan(&reader);
    runners[header->kind](&errand);
    if (errand.results.length > 0)
        appendBinaryStringInfo(reply, errand.results.data,
                               (int) Min(errand.results.length, MaxAllocSize));
}

static DmReader operands_for(const DamsonErrandCall *call, int node)
{
    if (call->own_operands)
        return (DmReader){call->own_operands[node].data, call->own_operands[node].length, "errand"};
    return (DmReader){call->operands, call->operand_bytes, "errand"};
}

static DmReader keep_results(const char *data, size_t bytes)
{
    return (DmReader){bytes > 0 ? memcpy(palloc(bytes), data, bytes) : NULL, bytes,
                      "a node's results"};
}

static DmReader run_here(const DamsonErrandCall *call, MemoryContext scratch)
{
    CommandCounterIncrement();
    PushActiveSnapshot(call->snapshot ? call->snapshot : GetLatestSnapshot());
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    DamsonErrand errand = {.plan = call->plan,
                           .table =
                               get_rel_name(call->plan->table) ? call->plan->table : InvalidOid,
                           .snapshot = call->snapshot ? GetActiveSnapshot() : SnapshotSelf,
                           .command = GetCurrentCommandId(true),
                           .operands = operands_for(call, DAMSON_COORDINATOR),
                           .results.arena = damson_arena(scratch)};
    runners[call->kind](&errand);
    MemoryContextSwitchTo(caller);
    PopActiveSnapshot();
    return keep_results(errand.results.data, errand.results.length);
}

static void send_to(int node, const DamsonErrandCall *call, MemoryContext scratch)
{
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    DmReader operands = operands_for(call, node);
    Header header = {call->kind, call->snapshot != NULL, operands.left_bytes};
    DmBuffer payload = {.arena = damson_arena(scratch)};
    dm_put_bytes(&payload, &header, sizeof header);
    dm_put_bytes(&payload, operands.next, operands.left_bytes);
    dm_put_text(&payload, get_namespace_name(get_rel_namespace(call->plan->table)));
    dm_put_text(&payload, get_rel_name(call->plan->table));
    damson_put_plan(&payload, call->plan);
    MemoryContextSwitchTo(caller);
    damson_gang_send(node - 1, &(DamsonRequest){.kind = DAMSON_REQUEST_REWRITE,
                                                .writes = call->kind != DAMSON_COUNT_CHANGES,
                                                .snapshot = call->snapshot,
                                                .payload = payload.data,
                                                .payload_bytes = payload.length});
}

static void run_on_segments(const Bitmapset *nodes, const DamsonErrandCall *call,
                            MemoryContext scratch, DmReader *results)
{
    damson_gang_acquire();
    for (int node = DAMSON_COORDINATOR; (node = bms_next_member(nodes, node)) >= 0;)
        send_to(node, call, scratch);
    damson_gang_wait();
    for (int node = DAMSON_COORDINATOR; (node = bms_next_member(nodes, node)) >= 0;) {
        size_t bytes;
        const char *reply = damson_gang_reply(node - 1, &bytes);
        results[node] = keep_results(reply, bytes);
    }
}

DmReader *damson_run_errand(const Bitmapset *nodes, DamsonErrandCall call)
{
    DmReader *results = palloc0(DAMSON_MAX_NODES * sizeof *results);
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "Damson errand", ALLOCSET_DEFAULT_SIZES);
    if (bms_is_member(DAMSON_COORDINATOR, nodes))
        results[DAMSON_COORDINATOR] = run_here(&call, scratch);
    if (bms_next_member(nodes, DAMSON_COORDINATOR) >= 0)
        run_on_segments(nodes, &call, scratch, results);
    MemoryContextDelete(scratch);
    return results;
}

Bitmapset *damson_all_nodes(void)
{
    return bms_add_range(NULL, DAMSON_COORDINATOR, damson_node_segment_count());
}

void damson_serve_errands(void)
{
    damson_set_request_handler(DAMSON_REQUEST_REWRITE, serve);
}
