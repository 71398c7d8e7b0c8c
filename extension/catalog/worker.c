#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

#include "catalog/worker.h"
#include "compat/settings.h"

BackgroundWorker damson_describe_worker(const char *name, const char *function)
{
    BackgroundWorker worker = {.bgw_flags =
                                   BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
                               .bgw_start_time = BgWorkerStart_RecoveryFinished,
                               .bgw_restart_time = BGW_NEVER_RESTART,
                               .bgw_library_name = "damson"};
    strlcpy(worker.bgw_name, name, sizeof worker.bgw_name);
    strlcpy(worker.bgw_type, name, sizeof worker.bgw_type);
    strlcpy(worker.bgw_function_name, function, sizeof worker.bgw_function_name);
    return worker;
}

void damson_register_permanent_worker(const char *name, const char *function)
{
    BackgroundWorker worker = damson_describe_worker(name, function);
    worker.bgw_restart_time = 1;
    if (!IsBinaryUpgrade)
        RegisterBackgroundWorker(&worker);
}

static void handle_signals(void)
{
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, die);
    BackgroundWorkerUnblockSignals();
}

void damson_start_working(const char *database)
{
    handle_signals();
    BackgroundWorkerInitializeConnection(database, NULL, BGWORKER_BYPASS_ALLOWCONN);
    damson_lift_transaction_timeout();
}

void damson_start_working_by_oid(Oid database, uint32 flags)
{
    handle_signals();
    BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, flags);
    damson_lift_transaction_timeout();
}

void damson_worker_serve_signals(void)
{
    CHECK_FOR_INTERRUPTS();
    if (ConfigReloadPending) {
        ConfigReloadPending = false;
        ProcessConfigFile(PGC_SIGHUP);
    }
}

void damson_worker_rest(long timeout_ms)
{
    (void) WaitLatch(MyLatch,
                     WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (timeout_ms < 0 ? 0 : WL_TIMEOUT),
                     timeout_ms, PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    damson_worker_serve_signals();
}
