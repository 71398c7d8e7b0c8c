#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"

#include "compat/standby.h"
#include "gang/dispatch.h"
#include "txn/replication.h"

/* A standby tries to connect every 5 seconds. */
#define FOLLOWING_PATIENCE_MS 7000
#define MONITOR_PATIENCE_MS 200

static void wait_for_flush(GucAction action)
{
    set_config_option("synchronous_commit", "on", PGC_USERSET, PGC_S_SESSION, action, true, ERROR,
                      false);
}

void damson_replicate_transaction(void)
{
    if (synchronous_commit < SYNCHRONOUS_COMMIT_REMOTE_FLUSH)
        wait_for_flush(GUC_ACTION_LOCAL);
}

void damson_replicate_session(void)
{
    wait_for_flush(GUC_ACTION_SET);
}

void damson_insist_on_standby(XLogRecPtr end)
{
    while (!damson_standby_has(end)) {
        if (ProcDiePending || !SyncRepRequested()) {
            ProcDiePending = InterruptPending = true;
            whereToSendOutput = DestNone;
            return;
        }
        SyncRepWaitForLSN(end, false);
    }
}

/* Only a new record shows that it still follows. It may have been promoted since the last one. */
void damson_require_following_standby(void)
{
    if (!damson_needs_standby())
        return;
    XLogBeginInsert();
    XLogRegisterData((char *) "", 1);
    if (!damson_await_standby(XLogInsert(RM_XLOG_ID, XLOG_NOOP), FOLLOWING_PATIENCE_MS))
        ereport(ERROR, errcode(ERRCODE_CANNOT_CONNECT_NOW),
                errmsg("the segment's synchronous standby does not answer"),
                errdetail("It may have been promoted, or lack the segment's last commits."),
                errhint("Start the standby, or remove it from \"synchronous_standby_names\". If "
                        "it was promoted, stop this server."));
}

/* For the monitor. Returns the timeline once the standby has all that is committed, or else 0. */
PG_FUNCTION_INFO_V1(damson_replicated_timeline);
Datum damson_replicated_timeline(PG_FUNCTION_ARGS)
{
    damson_require_coordinator();
    PreventCommandDuringRecovery("waiting for a standby");
    TimeLineID timeline;
    PG_RETURN_INT64(damson_await_standby(GetFlushRecPtr(&timeline), MONITOR_PATIENCE_MS) ? timeline
                                                                                         : 0);
}
