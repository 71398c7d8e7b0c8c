#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"

#include "compat/shared_memory.h"
#include "txn/guests.h"

static struct {
    LWLock lock;
    pid_t pids[FLEXIBLE_ARRAY_MEMBER]; /* of each backend that is a guest, or 0 */
} * guests;

static Size guests_bytes(void)
{
    return sizeof *guests + MaxBackends * sizeof(pid_t);
}

static void initialize(void *memory)
{
    guests = memset(memory, 0, guests_bytes());
    damson_initialize_lock(&guests->lock, "DamsonGuests");
}

void damson_reserve_guests(void)
{
    damson_reserve_shared_memory("Damson guests", guests_bytes, initialize);
}

static void set_own_pid(pid_t pid)
{
    LWLockAcquire(&guests->lock, LW_EXCLUSIVE);
    guests->pids[MyProc - ProcGlobal->allProcs] = pid;
    LWLockRelease(&guests->lock);
}

static void leave(int code, Datum unused)
{
    set_own_pid(0);
}

void damson_admit_guest(void)
{
    static bool leaves_at_exit;
    if (!leaves_at_exit)
        on_shmem_exit(leave, (Datum) 0);
    leaves_at_exit = true;
    set_own_pid(MyProcPid);
}

/* The lock keeps a guest from exiting, and so its id from being used again. */
void damson_dismiss_guests(void)
{
    LWLockAcquire(&guests->lock, LW_EXCLUSIVE);
    for (int number = 0; number < MaxBackends; number++) {
        if (guests->pids[number] != 0 && guests->pids[number] != MyProcPid)
            kill(guests->pids[number], SIGTERM);
        guests->pids[number] = 0;
    }
    LWLockRelease(&guests->lock);
}
