/* restore_point.c: one point in the WAL of all nodes. README.md says why it is consistent. */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "commands/dbcommands.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/wait_event.h"

#include "catalog/cluster_lock.h"
#include "catalog/node.h"
#include "gang/inquiry.h"
#include "txn/gate.h"

/* A try holds up commits for no longer than the sum of these two. */
#define DRAIN_PATIENCE_MS 500
#define MARK_PATIENCE_MS 2000

#define TRIES 20
#define PAUSE_MS 1000
#define OPEN_PATIENCE_MS 30000

static void require_coordinator(void)
{
    PreventCommandDuringRecovery("damson.create_restore_point()");
    if (damson_node_segment_id() >= 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot create a restore point for the cluster on a segment"),
                errhint("Connect to the coordinator."));
}

static void ask_all(DamsonInquiry *inquiry, int count, const char *sql, const char *hint)
{
    damson_inquiry_ask(inquiry, DAMSON_ALL_SEGMENTS, sql);
    for (int segment = 0; segment < count; segment++)
        if (damson_inquiry_answer(inquiry, segment) == NULL)
            ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
                    errmsg("could not create a restore point on segment %d", segment),
                    errdetail_internal("%s", damson_inquiry_fault(inquiry, segment)),
                    errhint("%s", hint));
}

static void close_gate(void)
{
    for (int tries = 1; !damson_close_gate(DRAIN_PATIENCE_MS); tries++) {
        if (tries == TRIES)
            ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
                    errmsg("could not create a restore point, because a commit does not end"),
                    errhint("Look for it in \"damson.transactions\"."));
        (void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, PAUSE_MS, PG_WAIT_EXTENSION);
        CHECK_FOR_INTERRUPTS();
    }
}

static void return_node(FunctionCallInfo fcinfo, int segment, Datum lsn, Datum file)
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
    Datum values[] = {Int32GetDatum(segment), lsn, file};
    bool nulls[] = {segment < 0, false, false};
    tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

PG_FUNCTION_INFO_V1(damson_create_restore_point);
Datum damson_create_restore_point(PG_FUNCTION_ARGS)
{
    static const char spoiled[] = "Other nodes have a point of this name now, so choose another.";
    require_coordinator();
    InitMaterializedSRF(fcinfo, 0);
    const char *mark =
        psprintf("SELECT lsn, pg_walfile_name(lsn) FROM pg_create_restore_point(%s) lsn",
                 quote_literal_cstr(text_to_cstring(PG_GETARG_TEXT_PP(0))));

    damson_hold_databases();
    int count = damson_node_segment_count();
    DamsonInquiry *inquiry =
        damson_inquiry_begin(get_database_name(MyDatabaseId), OPEN_PATIENCE_MS);
    damson_inquiry_connect(inquiry);
    ask_all(inquiry, count, "SELECT pg_walfile_name(pg_current_wal_lsn())",
            "Check the segment with \"damson status\".");

    damson_inquiry_set_patience(inquiry, MARK_PATIENCE_MS);
    close_gate();
    Datum lsn = DirectFunctionCall1(pg_create_restore_point, PG_GETARG_DATUM(0));
    ask_all(inquiry, count, mark, spoiled);
    damson_open_gate();

    return_node(fcinfo, -1, lsn, DirectFunctionCall1(pg_walfile_name, lsn));
    for (int segment = 0; segment < count; segment++) {
        const PGresult *row = damson_inquiry_answer(inquiry, segment);
        return_node(fcinfo, segment,
                    DirectFunctionCall1(pg_lsn_in, CStringGetDatum(PQgetvalue(row, 0, 0))),
                    CStringGetTextDatum(PQgetvalue(row, 0, 1)));
    }

    /* This flushes the points, and hands their files to the archivers. */
    damson_inquiry_set_patience(inquiry, OPEN_PATIENCE_MS);
    (void) RequestXLogSwitch(false);
    ask_all(inquiry, count, "SELECT pg_switch_wal()", spoiled);
    return (Datum) 0;
}
