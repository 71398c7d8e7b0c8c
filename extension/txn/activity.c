/* activity.c: the functions behind damson.activity and damson.transactions. */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/xid8.h"

#include "catalog/node.h"
#include "txn/board.h"
#include "txn/deadlock.h"
#include "txn/name.h"

#define PATIENCE_MS 3000
#define MAX_COLUMNS 10

#define WAITER DAMSON_SESSION_OF("p")
#define HOLDER DAMSON_SESSION_OF("h")

static const char processes_query[] =
    "SELECT " WAITER ", pid, state, wait_event_type, wait_event, backend_xid, "
    "  ARRAY(SELECT DISTINCT " HOLDER "::int FROM pg_stat_activity h "
    "        WHERE p.wait_event_type = 'Lock' AND h.pid = ANY (pg_blocking_pids(p.pid))) "
    "FROM pg_stat_activity p WHERE state <> 'idle' AND " WAITER " IS NOT NULL";

static const char prepared_query[] = "SELECT gid, database, transaction FROM pg_prepared_xacts";

/* Each row gets its segment as a first column. `adapt` may change it, or return false to skip it.
 */
static void return_answers(FunctionCallInfo fcinfo, const char *sql, bool (*adapt)(char **values))
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
    InitMaterializedSRF(fcinfo, 0);
    AttInMetadata *layout = TupleDescGetAttInMetadata(result->setDesc);
    DamsonInquiry *inquiry = damson_inquiry_begin(get_database_name(MyDatabaseId), PATIENCE_MS);
    damson_inquiry_connect(inquiry);
    damson_inquiry_ask(inquiry, DAMSON_ALL_SEGMENTS, sql);
    for (int segment = 0; segment < damson_node_segment_count(); segment++) {
        const PGresult *rows = damson_inquiry_answer(inquiry, segment);
        if (rows == NULL)
            ereport(WARNING, errcode(ERRCODE_WARNING),
                    errmsg("segment %d is left out, because it could not be reached", segment),
                    errdetail_internal("%s", damson_inquiry_fault(inquiry, segment)));
        for (int row = 0; row < PQntuples(rows); row++) {
            char *values[MAX_COLUMNS] = {psprintf("%d", segment)};
            for (int column = 0; column < PQnfields(rows) && column + 1 < MAX_COLUMNS; column++)
                values[column + 1] =
                    PQgetisnull(rows, row, column) ? NULL : PQgetvalue(rows, row, column);
            if (adapt == NULL || adapt(values))
                tuplestore_puttuple(result->setResult, BuildTupleFromCStrings(layout, values));
        }
    }
}

PG_FUNCTION_INFO_V1(damson_segment_processes);
Datum damson_segment_processes(PG_FUNCTION_ARGS)
{
    return_answers(fcinfo, processes_query, NULL);
    return (Datum) 0;
}

static bool name_to_xid(char **values)
{
    DamsonName name;
    if (!damson_parse_own_name(values[1], &name))
        return false;
    values[1] = psprintf(UINT64_FORMAT, name.xid);
    return true;
}

PG_FUNCTION_INFO_V1(damson_segment_prepared);
Datum damson_segment_prepared(PG_FUNCTION_ARGS)
{
    return_answers(fcinfo, prepared_query, name_to_xid);
    return (Datum) 0;
}

PG_FUNCTION_INFO_V1(damson_posts);
Datum damson_posts(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
    InitMaterializedSRF(fcinfo, 0);
    for (int number = 0; damson_node_segment_id() < 0 && number < MaxBackends; number++) {
        DamsonPost post = damson_read_post(number);
        if (post.pid == 0)
            continue;
        Datum values[] = {Int32GetDatum(post.pid),
                          FullTransactionIdGetDatum(FullTransactionIdFromU64(post.xid)),
                          CStringGetTextDatum(damson_state_name(post.state))};
        bool nulls[] = {false, post.xid == 0, false};
        tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
    }
    return (Datum) 0;
}
