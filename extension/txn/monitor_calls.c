#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "compat/shared_memory.h"
#include "txn/monitor_calls.h"

#define HURRY_MS 20000

static struct {
    pg_atomic_uint64 hurried_at;
    pg_atomic_uint32 calls; /* a bit for each DamsonMonitorCall */
    Latch *monitor;
} * shared;

static Size shared_bytes(void)
{
    return sizeof *shared;
}

static void initialize(void *memory)
{
    shared = memset(memory, 0, shared_bytes());
    pg_atomic_init_u64(&shared->hurried_at, 0);
    pg_atomic_init_u32(&shared->calls, 0);
}

void damson_reserve_monitor_calls(void)
{
    damson_reserve_shared_memory("Damson monitor calls", shared_bytes, initialize);
}

void damson_hurry_monitor(void)
{
    pg_atomic_write_u64(&shared->hurried_at, GetCurrentTimestamp());
}

bool damson_monitor_is_hurried(void)
{
    return !TimestampDifferenceExceeds((TimestampTz) pg_atomic_read_u64(&shared->hurried_at),
                                       GetCurrentTimestamp(), HURRY_MS);
}

void damson_call_monitor(DamsonMonitorCall call)
{
    pg_atomic_fetch_or_u32(&shared->calls, 1 << call);
    if (call == DAMSON_CALL_NOW && shared->monitor)
        SetLatch(shared->monitor);
}

DamsonMonitorCall damson_take_monitor_call(void)
{
    shared->monitor = MyLatch;
    uint32 calls = pg_atomic_exchange_u32(&shared->calls, 0);
    return calls >> DAMSON_CALL_NOW ? DAMSON_CALL_NOW : calls ? DAMSON_CALL_SOON : DAMSON_NO_CALL;
}
