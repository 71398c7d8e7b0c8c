#include "postgres.h"

#include "catalog/pg_database.h"
#include "storage/lmgr.h"

#include "catalog/cluster_lock.h"
#include "catalog/node.h"

static void take(LOCKMODE mode)
{
    LockSharedObject(DatabaseRelationId, InvalidOid, DAMSON_LOCK_CLUSTER, mode);
}

int damson_keep_segments(void)
{
    take(AccessShareLock);
    return damson_node_segment_count();
}

void damson_begin_catalog_change(void)
{
    take(RowExclusiveLock);
}

void damson_begin_long_catalog_change(void)
{
    LockSharedObjectForSession(DatabaseRelationId, InvalidOid, DAMSON_LOCK_CLUSTER,
                               RowExclusiveLock);
}

void damson_end_long_catalog_change(void)
{
    damson_begin_catalog_change();
    UnlockSharedObjectForSession(DatabaseRelationId, InvalidOid, DAMSON_LOCK_CLUSTER,
                                 RowExclusiveLock);
}

void damson_hold_catalog(void)
{
    take(ShareRowExclusiveLock);
}

void damson_hold_segments(void)
{
    take(AccessExclusiveLock);
}

void damson_begin_database_change(void)
{
    LockSharedObject(DatabaseRelationId, InvalidOid, DAMSON_LOCK_DATABASES, RowExclusiveLock);
}

void damson_hold_databases(void)
{
    damson_begin_catalog_change();
    LockSharedObject(DatabaseRelationId, InvalidOid, DAMSON_LOCK_DATABASES, ShareLock);
}
