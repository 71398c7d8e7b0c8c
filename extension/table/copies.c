#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/rel.h"

#include "catalog/placement.h"
#include "table/capture.h"
#include "table/copies.h"

static bool has_copies(Relation table)
{
    DamsonPlacement *placement = damson_placement(table);
    bool found = placement->distribution == DAMSON_REPLICATED && placement->segment_count > 0;
    pfree(placement);
    return found;
}

void damson_queue_to_write(Relation table)
{
    damson_queue_to_lock(table, LockTupleExclusive, LockWaitBlock);
    damson_note_captured_write(table);
}

/* It is not the relation's own lock, which readers and VACUUM take too. */
bool damson_queue_to_lock(Relation table, LockTupleMode mode, LockWaitPolicy wait)
{
    LOCKTAG tag;
    if (!has_copies(table))
        return true;
    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, RelationGetRelid(table), 0);
    if (LockAcquire(&tag, mode <= LockTupleShare ? ShareLock : ExclusiveLock, false,
                    wait != LockWaitBlock) != LOCKACQUIRE_NOT_AVAIL)
        return true;
    if (wait == LockWaitError)
        ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
                errmsg("could not obtain lock on row in relation \"%s\"",
                       RelationGetRelationName(table)));
    return false;
}
