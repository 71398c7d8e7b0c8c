/* check.c: a request is empty to ask for the catalog, or else has a table and its placement. */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/cluster_lock.h"
#include "catalog/node.h"
#include "check/check.h"
#include "check/shard.h"
#include "compat/boundary.h"
#include "gang/ask.h"
#include "table/columns.h"

static void describe_catalog(StringInfo findings)
{
    SPI_connect();
    if (SPI_execute("SELECT object, definition FROM damson._catalog()", true, 0) != SPI_OK_SELECT)
        elog(ERROR, "could not describe the catalog");
    for (uint64 row = 0; row < SPI_processed; row++)
        damson_add_finding(findings,
                           SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1),
                           SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 2));
    SPI_finish();
}

static bool has_table(DmReader names)
{
    const char *schema = pnstrdup(dm_get_bytes(&names, NAMEDATALEN), NAMEDATALEN - 1);
    const char *name = pnstrdup(dm_get_bytes(&names, NAMEDATALEN), NAMEDATALEN - 1);
    return damson_is_table(get_relname_relid(name, get_namespace_oid(schema, true)));
}

/* The comparison of catalogs reports a table that is missing, or has another key. */
static void serve(const char *payload, size_t payload_bytes, StringInfo reply)
{
    DmReader reader = {payload, payload_bytes, "request to check a table"};
    DamsonPlacement placement;
    if (payload_bytes == 0) {
        describe_catalog(reply);
        return;
    }
    if (!has_table(reader))
        return;
    Relation table = damson_open_table(&reader, AccessShareLock);
    memcpy(&placement, dm_get_bytes(&reader, sizeof placement), sizeof placement);
    const DamsonPlacement *own = damson_placement(table);
    if (damson_node_segment_id() >= placement.segment_count)
        damson_inspect_empty_shard(table, reply);
    else if (own->key_count == placement.key_count &&
             memcmp(own->keys, placement.keys, own->key_count * sizeof *own->keys) == 0)
        damson_inspect_shard(table, &placement, reply);
    table_close(table, AccessShareLock);
}

void damson_check_init(void)
{
    damson_set_request_handler(DAMSON_REQUEST_CHECK, serve);
}

/* `segment` is -1 for the coordinator. */
static void return_findings(FunctionCallInfo fcinfo, int segment, const char *findings,
                            size_t bytes)
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
    for (const char *subject = findings; subject < findings + bytes;) {
        const char *detail = subject + strlen(subject) + 1;
        Datum values[] = {Int32GetDatum(segment), CStringGetTextDatum(subject),
                          CStringGetTextDatum(detail)};
        tuplestore_putvalues(result->setResult, result->setDesc, values,
                             (bool[]){segment < 0, false, false});
        subject = detail + strlen(detail) + 1;
    }
}

static void ask_segments(FunctionCallInfo fcinfo, const DmBuffer *payload)
{
    int count = damson_keep_segments();
    if (count == 0)
        return;
    DamsonRequest request = {.kind = DAMSON_REQUEST_CHECK,
                             .snapshot = GetActiveSnapshot(),
                             .payload = payload->data,
                             .payload_bytes = payload->length};
    const DmReader *replies = damson_ask_segments(count, request, "a segment's findings");
    for (int segment = 0; segment < count; segment++)
        return_findings(fcinfo, segment, replies[segment].next, replies[segment].left_bytes);
}

PG_FUNCTION_INFO_V1(damson_segment_catalogs);
Datum damson_segment_catalogs(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    ask_segments(fcinfo, &(DmBuffer){0});
    return (Datum) 0;
}

PG_FUNCTION_INFO_V1(damson_inspect_table);
Datum damson_inspect_table(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    Relation table = try_table_open(PG_GETARG_OID(0), AccessShareLock);
    if (table == NULL)
        return (Datum) 0;
    if (!damson_is_table(PG_GETARG_OID(0)))
        elog(ERROR, "relation %u is not a Damson table", PG_GETARG_OID(0));
    const DamsonPlacement *placement = damson_placement(table);
    if (placement->segment_count == 0) {
        StringInfo findings = makeStringInfo();
        damson_inspect_shard(table, placement, findings);
        return_findings(fcinfo, damson_node_segment_id(), findings->data, findings->len);
    }
    if (!RelationUsesLocalBuffers(table)) {
        DmBuffer payload = {.arena = damson_arena(CurrentMemoryContext)};
        damson_put_table(&payload, table);
        dm_put_bytes(&payload, placement, sizeof *placement);
        ask_segments(fcinfo, &payload);
    }
    table_close(table, AccessShareLock);
    return (Datum) 0;
}
