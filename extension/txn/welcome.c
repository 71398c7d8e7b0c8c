/* welcome.c: a segment's answer to greeting.c. It first makes sure that it can serve snapshots. */
#include "postgres.h"

#include "access/xlog.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "miscadmin.h"

#include "compat/calls.h"
#include "gang/dispatch.h"
#include "txn/commit_map.h"
#include "txn/name.h"
#include "txn/replication.h"
#include "txn/visibility.h"

#define KEEPER_PATIENCE_MS 5000
#define KEEPER_POLL_MS 10

static void restore_prepared(void)
{
    SPI_connect();
    if (SPI_execute("SELECT gid, transaction, d.oid FROM pg_prepared_xacts "
                    "JOIN pg_database d ON datname = database",
                    true, 0) != SPI_OK_SELECT)
        elog(ERROR, "could not list the prepared transactions");
    DamsonMapEntry *entries = palloc(SPI_processed * sizeof *entries);
    uint64 count = 0;
    for (uint64 row = 0; row < SPI_processed; row++) {
        HeapTuple tuple = SPI_tuptable->vals[row];
        TupleDesc layout = SPI_tuptable->tupdesc;
        DamsonName name;
        bool is_null;
        if (damson_parse_name(SPI_getvalue(tuple, layout, 1), &name))
            entries[count++] = (DamsonMapEntry){
                .run = name.run,
                .xid = name.xid,
                .local_xid = DatumGetTransactionId(SPI_getbinval(tuple, layout, 2, &is_null)),
                .database = DatumGetObjectId(SPI_getbinval(tuple, layout, 3, &is_null)),
                .has_children = true};
    }
    damson_map_restore(entries, count);
    SPI_finish();
}

static uint64 greet(const bytea *message)
{
    damson_require_coordinator();
    if (RecoveryInProgress())
        ereport(ERROR, errcode(ERRCODE_CANNOT_CONNECT_NOW), errmsg("the segment is a standby"),
                errhint("Promote it, or add its primary to the segment's connection string."));
    const DamsonView *view = damson_read_view(VARDATA_ANY(message), VARSIZE_ANY_EXHDR(message));
    uint64 epoch;
    for (int waited_ms = 0; (epoch = damson_map_greet(view->run)) == 0;
         waited_ms += KEEPER_POLL_MS) {
        if (waited_ms >= KEEPER_PATIENCE_MS)
            ereport(ERROR, errcode(ERRCODE_CANNOT_CONNECT_NOW),
                    errmsg("background worker \"damson keeper\" is not running"),
                    errhint("Raise \"max_worker_processes\" on the segment."));
        CHECK_FOR_INTERRUPTS();
        pg_usleep(KEEPER_POLL_MS * 1000L);
    }
    damson_replicate_session();
    if (!damson_map_is_followed()) {
        damson_require_following_standby();
        damson_map_note_followed();
    }
    if (!damson_map_is_restored())
        restore_prepared();
    damson_map_advance(view);
    return damson_on_timeline(GetWALInsertionTimeLine(), epoch);
}

PG_FUNCTION_INFO_V1(damson_greet);
Datum damson_greet(PG_FUNCTION_ARGS)
{
    PG_RETURN_UINT64(greet(PG_GETARG_BYTEA_PP(0)));
}

PG_FUNCTION_INFO_V1(damson_catch_up);
Datum damson_catch_up(PG_FUNCTION_ARGS)
{
    greet(PG_GETARG_BYTEA_PP(0));
    PG_RETURN_BOOL(!damson_map_is_empty());
}
