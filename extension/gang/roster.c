#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "compat/calls.h"
#include "compat/shared_memory.h"
#include "gang/roster.h"

#define DETAIL_BYTES 512

typedef struct {
    slock_t lock;
    DamsonWaiter waiter; /* `since` is 0 while it is not waiting */
    bool is_condemned;
    char detail[DETAIL_BYTES];
} Slot;

static Slot *slots; /* one for each PGPROC */

static Size roster_bytes(void)
{
    return MaxBackends * sizeof(Slot);
}

static void initialize(void *memory)
{
    slots = memset(memory, 0, roster_bytes());
    for (int i = 0; i < MaxBackends; i++)
        SpinLockInit(&slots[i].lock);
}

void damson_reserve_roster(void)
{
    damson_reserve_shared_memory("Damson roster", roster_bytes, initialize);
}

void damson_roster_set_waiting(bool waiting)
{
    Slot *slot = &slots[MyProcNumber];
    if (waiting == (slot->waiter.since != 0))
        return;
    DamsonWaiter waiter = {MyProcPid, waiting ? GetCurrentTimestamp() : 0,
                           GetCurrentTransactionStartTimestamp()};
    SpinLockAcquire(&slot->lock);
    slot->waiter = waiter;
    slot->is_condemned = false;
    SpinLockRelease(&slot->lock);
}

void damson_roster_check_verdict(void)
{
    Slot *slot = &slots[MyProcNumber];
    if (!slot->is_condemned)
        return;
    damson_roster_set_waiting(false);
    ereport(ERROR, errcode(ERRCODE_T_R_DEADLOCK_DETECTED), errmsg("deadlock detected"),
            errdetail_internal("%s", slot->detail));
}

List *damson_roster_waiters(int least_ms)
{
    TimestampTz now = GetCurrentTimestamp();
    List *waiters = NIL;
    for (int i = 0; i < MaxBackends; i++) {
        SpinLockAcquire(&slots[i].lock);
        DamsonWaiter waiter = slots[i].waiter;
        SpinLockRelease(&slots[i].lock);
        if (waiter.since != 0 && TimestampDifferenceExceeds(waiter.since, now, least_ms))
            waiters = lappend(waiters, memcpy(palloc(sizeof waiter), &waiter, sizeof waiter));
    }
    return waiters;
}

void damson_roster_condemn(const DamsonWaiter *victim, const char *detail)
{
    for (int i = 0; i < MaxBackends; i++) {
        Slot *slot = &slots[i];
        SpinLockAcquire(&slot->lock);
        bool found = slot->waiter.pid == victim->pid && slot->waiter.since == victim->since;
        if (found && !slot->is_condemned) {
            strlcpy(slot->detail, detail, sizeof slot->detail);
            slot->is_condemned = true;
        }
        SpinLockRelease(&slot->lock);
        if (found)
            SetLatch(&GetPGProcByNumber(i)->procLatch);
    }
}
