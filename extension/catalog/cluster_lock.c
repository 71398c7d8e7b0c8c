#include "postgres.h"

#include "catalog/pg_database.h"
#include "storage/lmgr.h"

#include "catalog/cluster_lock.h"
#include "catalog/node.h"

/* The lock is on no database. This keeps it apart from ddl/database.c's. */
#define SUBID 2
#define DATABASES_SUBID 3

static void take(LOCKMODE mode)
{
    LockSharedObject(DatabaseRelationId, InvalidOid, SUBID, mode);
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
    LockSharedObjectForSession(DatabaseRelationId, InvalidOid, SUBID, RowExclusiveLock);
}

void damson_end_long_catalog_change(void)
{
    damson_begin_catalog_change();
    UnlockSharedObjectForSession(DatabaseRelationId, InvalidOid, SUBID, RowExclusiveLock);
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
    LockSharedObject(DatabaseRelationId, InvalidOid, DATABASES_SUBID, RowExclusiveLock);
}

void damson_hold_databases(void)
{
    damson_begin_catalog_change();
    LockSharedObject(DatabaseRelationId, InvalidOid, DATABASES_SUBID, ShareLock);
}
