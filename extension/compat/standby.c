#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compat/standby.h"

#define SHORTEST_NAP_US 100
#define LONGEST_NAP_US 20000

/* The same test as SyncRepWaitForLSN's, whose flag changed in the minor releases of May 2025. */
bool damson_needs_standby(void)
{
    const volatile WalSndCtlData *senders = WalSndCtl;
    if (max_wal_senders == 0)
        return false;
#ifdef SYNC_STANDBY_INIT
    int status = senders->sync_standbys_status;
    return status & SYNC_STANDBY_INIT ? (status & SYNC_STANDBY_DEFINED) != 0
                                      : SyncRepStandbyNames && SyncRepStandbyNames[0];
#else
    return senders->sync_standbys_defined;
#endif
}

bool damson_standby_has(XLogRecPtr end)
{
    if (!damson_needs_standby())
        return true;
    LWLockAcquire(SyncRepLock, LW_SHARED);
    bool has = WalSndCtl->lsn[SYNC_REP_WAIT_FLUSH] >= end;
    LWLockRelease(SyncRepLock);
    return has;
}

/* PostgreSQL's queue of waiters has no timeout, and swallows a cancel, so this polls. */
bool damson_await_standby(XLogRecPtr end, long timeout_ms)
{
    TimestampTz start = GetCurrentTimestamp();
    XLogFlush(end);
    for (long nap_us = SHORTEST_NAP_US; !damson_standby_has(end);
         nap_us = Min(nap_us * 3 / 2, LONGEST_NAP_US)) {
        if (timeout_ms >= 0 &&
            TimestampDifferenceMilliseconds(start, GetCurrentTimestamp()) >= timeout_ms)
            return false;
        if (nap_us < LONGEST_NAP_US) {
            pg_usleep(nap_us);
        } else {
            (void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
                             nap_us / 1000, WAIT_EVENT_SYNC_REP);
            ResetLatch(MyLatch);
        }
        CHECK_FOR_INTERRUPTS();
    }
    return true;
}
