/* segments.c: the SQL functions by which segments join and leave. README.md gives their order. */
#include "postgres.h"

#include "access/xlog.h"
#include "commands/dbcommands.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "catalog/cluster_lock.h"
#include "catalog/node.h"
#include "gang/connection.h"
#include "gang/inquiry.h"
#include "txn/board.h"

#define PATIENCE_MS 10000

/* A session that has rolled back to a savepoint has lost its locks, but is still a member there.
 * The sessions are looked at first, since a transaction goes from one to being prepared. */
#define SESSIONS_QUERY                                                                             \
    "SELECT FROM pg_stat_activity WHERE starts_with(application_name, '" DAMSON_GANG_NAME          \
    "') AND state <> 'idle'"
#define PREPARED_QUERY "SELECT FROM pg_prepared_xacts"

static void require_authority(void)
{
    PreventCommandDuringRecovery("a change of the cluster");
    if (!superuser())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("must be superuser to change the cluster"));
    if (damson_node_segment_id() >= 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("only the coordinator can change the cluster"));
}

PG_FUNCTION_INFO_V1(damson_hold_catalog_still);
Datum damson_hold_catalog_still(PG_FUNCTION_ARGS)
{
    require_authority();
    damson_hold_catalog();
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(damson_add_segment);
Datum damson_add_segment(PG_FUNCTION_ARGS)
{
    int segment = PG_GETARG_INT32(0);
    require_authority();
    damson_hold_catalog();
    if (segment != damson_node_segment_count() || segment >= DAMSON_MAX_SEGMENTS)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("cannot add segment %d to a cluster of %d segments", segment,
                       damson_node_segment_count()));
    damson_note_new_segment(segment);
    damson_node_add_segment(text_to_cstring(PG_GETARG_TEXT_PP(1)));
    damson_call_monitor(DAMSON_CALL_NOW);
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(damson_place_new_tables);
Datum damson_place_new_tables(PG_FUNCTION_ARGS)
{
    int count = PG_GETARG_INT32(0);
    require_authority();
    damson_hold_catalog();
    if (count < 0 || count > damson_node_segment_count())
        ereport(
            ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("cannot place tables on %d of %d segments", count, damson_node_segment_count()));
    damson_node_set_default_count(count);
    PG_RETURN_VOID();
}

static bool has_rows(DamsonInquiry *inquiry, int segment, const char *sql)
{
    damson_inquiry_ask(inquiry, segment, sql);
    const PGresult *rows = damson_inquiry_answer(inquiry, segment);
    if (rows == NULL)
        ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
                errmsg("could not ask segment %d for its transactions", segment),
                errdetail_internal("%s", damson_inquiry_fault(inquiry, segment)),
                errhint("Check the segment with \"damson status\"."));
    return PQntuples(rows) > 0;
}

/* Returns false, having done nothing, while a transaction still needs the segment. */
PG_FUNCTION_INFO_V1(damson_remove_segment);
Datum damson_remove_segment(PG_FUNCTION_ARGS)
{
    int segment = PG_GETARG_INT32(0);
    require_authority();
    DamsonInquiry *inquiry = damson_inquiry_begin(get_database_name(MyDatabaseId), PATIENCE_MS);
    damson_inquiry_connect(inquiry);
    damson_hold_segments();
    if (segment != damson_node_segment_count() - 1 || segment != damson_node_default_count())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot remove segment %d", segment),
                errdetail("Only the last segment can leave, once it alone is being drained."));
    if (has_rows(inquiry, segment, SESSIONS_QUERY) || has_rows(inquiry, segment, PREPARED_QUERY))
        PG_RETURN_BOOL(false);
    damson_node_remove_segment();
    PG_RETURN_BOOL(true);
}
