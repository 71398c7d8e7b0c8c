/* gate.c: two locks, because a wait in a lock's queue cannot be given up without an error. The
 * *door* is only ever held for an instant by a commit, and the *room* is never queued for. */
#include "postgres.h"

#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "catalog/cluster_lock.h"
#include "txn/gate.h"

static LOCKTAG tag_of(DamsonSharedLock part)
{
    LOCKTAG tag;
    SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, InvalidOid, part);
    return tag;
}

void damson_pass_gate(void)
{
    LOCKTAG door = tag_of(DAMSON_LOCK_GATE_DOOR), room = tag_of(DAMSON_LOCK_GATE_ROOM);
    (void) LockAcquire(&door, RowShareLock, false, false);
    (void) LockAcquire(&room, RowShareLock, false, false);
    LockRelease(&door, RowShareLock, false);
}

bool damson_close_gate(int patience_ms)
{
    LOCKTAG door = tag_of(DAMSON_LOCK_GATE_DOOR), room = tag_of(DAMSON_LOCK_GATE_ROOM);
    (void) LockAcquire(&door, ExclusiveLock, false, false);
    TimestampTz start = GetCurrentTimestamp();
    while (LockAcquire(&room, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL) {
        if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(), patience_ms)) {
            damson_open_gate();
            return false;
        }
        (void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 1,
                         PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
    }
    LockRelease(&room, ExclusiveLock, false);
    return true;
}

void damson_open_gate(void)
{
    LOCKTAG door = tag_of(DAMSON_LOCK_GATE_DOOR);
    LockRelease(&door, ExclusiveLock, false);
}
