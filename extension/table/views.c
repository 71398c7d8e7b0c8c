#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "catalog/node.h"
#include "catalog/placement.h"
#include "compat/boundary.h"
#include "gang/ask.h"
#include "table/columns.h"
#include "table/heap_fork.h"
#include "table/views.h"
#include "table/visible.h"

/* In the order of the view's columns. */
enum { ROWS, HOT_ROWS, DEAD_ROWS, STRIPES, BYTES, FIGURE_COUNT };

typedef struct {
    int64 figures[FIGURE_COUNT];
} Shard;

PG_FUNCTION_INFO_V1(damson_placement_of);
PG_FUNCTION_INFO_V1(damson_shards_of);

/* A table may have been dropped since the view found it. */
static Relation open_if_damson(Oid relid)
{
    Relation table = damson_is_table(relid) ? try_table_open(relid, AccessShareLock) : NULL;
    if (table && RELATION_IS_OTHER_TEMP(table)) {
        table_close(table, AccessShareLock);
        return NULL;
    }
    return table;
}

static Datum column_names(Relation table, const AttrNumber *numbers, int count)
{
    Datum names[INDEX_MAX_KEYS];
    for (int at = 0; at < count; at++)
        names[at] = CStringGetTextDatum(
            NameStr(TupleDescAttr(RelationGetDescr(table), numbers[at] - 1)->attname));
    return PointerGetDatum(construct_array(names, count, TEXTOID, -1, false, TYPALIGN_INT));
}

Datum damson_placement_of(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
    InitMaterializedSRF(fcinfo, 0);
    Relation table = open_if_damson(PG_GETARG_OID(0));
    if (table == NULL)
        return (Datum) 0;
    const DamsonPlacement *placement = damson_placement(table);
    Datum values[] = {CStringGetTextDatum(damson_distribution_name(placement->distribution)),
                      column_names(table, placement->keys, placement->key_count),
                      column_names(table, placement->order, placement->order_count),
                      Int32GetDatum(placement->segment_count)};
    bool nulls[] = {false, placement->key_count == 0, placement->order_count == 0, false};
    tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
    table_close(table, AccessShareLock);
    return (Datum) 0;
}

static int64 toast_bytes(Relation table)
{
    if (!OidIsValid(table->rd_rel->reltoastrelid))
        return 0;
    return DatumGetInt64(DirectFunctionCall1(pg_total_relation_size,
                                             ObjectIdGetDatum(table->rd_rel->reltoastrelid)));
}

static Shard measure(Relation table)
{
    Shard shard = {0};
    int64 *figures = shard.figures;
    uint32 count;
    const DamsonVisibleStripe *stripes = damson_visible_rows(table, GetActiveSnapshot(), &count);
    figures[ROWS] = figures[HOT_ROWS] = (int64) damson_count_hot_rows(table, GetActiveSnapshot());
    figures[STRIPES] = count;
    figures[BYTES] = (int64) damson_heap_fork_blocks(table) * BLCKSZ + toast_bytes(table);
    for (uint32 at = 0; at < count; at++) {
        figures[ROWS] += stripes[at].file.rows - stripes[at].deleted_count;
        figures[DEAD_ROWS] += stripes[at].deleted_count;
        figures[BYTES] += (int64) stripes[at].file.bytes;
    }
    return shard;
}

void damson_answer_shard(const char *payload, size_t payload_bytes, StringInfo reply)
{
    DmReader reader = {payload, payload_bytes, "request for a shard's size"};
    Relation table = damson_open_table(&reader, AccessShareLock);
    Shard shard = measure(table);
    table_close(table, AccessShareLock);
    appendBinaryStringInfo(reply, (const char *) &shard, sizeof shard);
}

static void put_shard(ReturnSetInfo *result, int segment, Shard shard)
{
    Datum values[1 + FIGURE_COUNT] = {Int32GetDatum(segment)};
    bool nulls[1 + FIGURE_COUNT] = {segment < 0};
    for (int at = 0; at < FIGURE_COUNT; at++)
        values[1 + at] = Int64GetDatum(shard.figures[at]);
    tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static void put_remote_shards(ReturnSetInfo *result, Relation table, int segment_count)
{
    DmBuffer payload = {.arena = damson_arena(CurrentMemoryContext)};
    damson_put_table(&payload, table);
    DamsonRequest request = {.kind = DAMSON_REQUEST_SHARD,
                             .snapshot = GetActiveSnapshot(),
                             .payload = payload.data,
                             .payload_bytes = payload.length};
    DmReader *replies = damson_ask_segments(segment_count, request, "size of a shard");
    for (int segment = 0; segment < segment_count; segment++) {
        Shard shard;
        memcpy(&shard, dm_get_bytes(&replies[segment], sizeof shard), sizeof shard);
        put_shard(result, segment, shard);
    }
}

/* Whoever could not count all of the rows may not learn their count here. */
static bool may_count(Oid relid)
{
    bool is_gone = false;
    if (pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &is_gone) != ACLCHECK_OK &&
        pg_attribute_aclcheck_all(relid, GetUserId(), ACL_SELECT, ACLMASK_ANY) != ACLCHECK_OK)
        return false;
    return check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}

Datum damson_shards_of(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
    InitMaterializedSRF(fcinfo, 0);
    Relation table = may_count(PG_GETARG_OID(0)) ? open_if_damson(PG_GETARG_OID(0)) : NULL;
    if (table == NULL)
        return (Datum) 0;
    if (RELKIND_HAS_STORAGE(table->rd_rel->relkind)) {
        int segment_count = damson_placement(table)->segment_count;
        if (segment_count > 0)
            put_remote_shards(result, table, segment_count);
        else
            put_shard(result, damson_node_segment_id(), measure(table));
    }
    table_close(table, AccessShareLock);
    return (Datum) 0;
}
