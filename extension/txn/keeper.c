#include "postgres.h"

#include "storage/ipc.h"
#include "storage/proc.h"

#include "catalog/worker.h"
#include "txn/commit_map.h"
#include "txn/keeper.h"

static void resign(int code, Datum unused)
{
    damson_map_set_keeper(NULL);
}

void damson_act_as_keeper(void)
{
    LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
    MyProc->statusFlags |= PROC_AFFECTS_ALL_HORIZONS;
    ProcGlobal->statusFlags[MyProc->pgxactoff] = MyProc->statusFlags;
    LWLockRelease(ProcArrayLock);

    before_shmem_exit(resign, (Datum) 0);
    damson_map_set_keeper(MyProc);
    for (;;)
        damson_worker_rest(-1);
}

void damson_keeper_main(Datum unused)
{
    damson_start_working(NULL);
    damson_act_as_keeper();
}
