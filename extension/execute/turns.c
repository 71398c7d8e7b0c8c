#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "execute/turns.h"

#define RETRY_MS 2

/* 0 is the lock on a replicated table's rows. */
typedef enum { TAKING = 1, REDOING } Part;

static LOCKTAG tag_of(Oid table, Part part)
{
    LOCKTAG tag;
    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, table, part);
    return tag;
}

DamsonTurn damson_take_turn(Oid table)
{
    DamsonTurn turn = {.table = table};
    LOCKTAG taking = tag_of(table, TAKING);
    LOCKTAG redoing = tag_of(table, REDOING);
    if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
        return turn;
    turn.is_taking = LockAcquire(&taking, ExclusiveLock, false, false);
    TimestampTz start = GetCurrentTimestamp();
    for (;;) {
        turn.is_redoing = LockAcquire(&redoing, ExclusiveLock, false, true);
        if (turn.is_redoing ||
            TimestampDifferenceExceeds(start, GetCurrentTimestamp(), DeadlockTimeout))
            return turn;
        WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, RETRY_MS,
                  PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
    }
}

static void release(Oid table, Part part, bool *is_held)
{
    LOCKTAG tag = tag_of(table, part);
    if (*is_held)
        LockRelease(&tag, ExclusiveLock, false);
    *is_held = false;
}

void damson_end_taking(DamsonTurn *turn)
{
    release(turn->table, TAKING, &turn->is_taking);
}

void damson_end_turn(DamsonTurn *turn)
{
    release(turn->table, REDOING, &turn->is_redoing);
}
