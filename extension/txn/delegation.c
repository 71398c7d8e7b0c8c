#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/lmgr.h"

#include "compat/shared_memory.h"
#include "compat/standby.h"
#include "txn/board.h"
#include "txn/delegation.h"
#include "txn/segment_facts.h"

/* Shared. The WAL up to here is flushed and on the standby, or can be lost without harm. */
static pg_atomic_uint64 *secured_end;

static Size secured_bytes(void)
{
    return sizeof *secured_end;
}

static void initialize(void *memory)
{
    secured_end = memory;
    pg_atomic_init_u64(secured_end, 0);
}

void damson_reserve_delegation(void)
{
    damson_reserve_shared_memory("Damson delegation", secured_bytes, initialize);
}

static void extend_secured(uint64 end)
{
    uint64 seen = pg_atomic_read_u64(secured_end);
    while (seen < end && !pg_atomic_compare_exchange_u64(secured_end, &seen, end))
        continue;
}

/* The end of the record before the one that starts here. A page's header may lie between them. */
static XLogRecPtr end_before(XLogRecPtr start)
{
    if (XLogSegmentOffset(start, wal_segment_size) == SizeOfXLogLongPHD)
        return start - SizeOfXLogLongPHD;
    return start % XLOG_BLCKSZ == SizeOfXLogShortPHD ? start - SizeOfXLogShortPHD : start;
}

void damson_secure_past(void)
{
    XLogRecPtr end = end_before(GetXLogInsertRecPtr());
    if (end <= pg_atomic_read_u64(secured_end))
        return;
    damson_await_standby(end, -1);
    extend_secured(end);
}

void damson_excuse_last_commit(void)
{
    if (end_before(ProcLastRecPtr) <= pg_atomic_read_u64(secured_end))
        extend_secured(XactLastCommitEnd);
}

static void await_finish(uint64 xid)
{
    XactLockTableWait((TransactionId) xid, NULL, NULL, XLTW_None);
}

void damson_await_forgotten_delegates(int segment)
{
    uint64 forgotten = damson_segment_facts(segment).forgotten;
    for (int number = 0; number < MaxBackends; number++) {
        DamsonPost post = damson_read_post(number);
        if ((post.state == DAMSON_DELEGATING || post.state == DAMSON_DELEGATED) &&
            post.delegate == segment && post.xid <= forgotten)
            await_finish(post.xid);
    }
}

void damson_await_delegated(const char *news, size_t bytes)
{
    uint64 xid;
    for (size_t at = 0; at + sizeof xid <= bytes; at += sizeof xid) {
        memcpy(&xid, news + at, sizeof xid);
        await_finish(xid);
    }
}
