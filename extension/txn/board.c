#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "catalog/node.h"
#include "compat/calls.h"
#include "compat/shared_memory.h"
#include "txn/board.h"
#include "txn/messages.h"

#define HURRY_MS 20000

typedef struct {
    slock_t lock;
    DamsonPost post;
} Slot;

typedef struct {
    slock_t lock;
    DamsonSegmentFacts facts;
    uint64 epoch;
    uint64 newest_writer;
} Segment;

typedef struct {
    uint64 random; /* of the run */
    pg_atomic_uint64 settled_below;
    pg_atomic_uint64 secured_end;
    pg_atomic_uint64 hurried_at;
    pg_atomic_uint32 calls; /* a bit for each DamsonCall */
    Latch *monitor;
    Segment segments[DAMSON_MAX_SEGMENTS];
    Slot slots[FLEXIBLE_ARRAY_MEMBER];
} Board;

static Board *board;

static Size board_bytes(void)
{
    return sizeof(Board) + MaxBackends * sizeof(Slot);
}

static void initialize(void *memory)
{
    board = memset(memory, 0, board_bytes());
    if (!pg_strong_random(&board->random, sizeof board->random))
        elog(FATAL, "could not generate a random number");
    pg_atomic_init_u64(&board->settled_below, 0);
    pg_atomic_init_u64(&board->secured_end, 0);
    pg_atomic_init_u64(&board->hurried_at, 0);
    pg_atomic_init_u32(&board->calls, 0);
    for (int segment = 0; segment < DAMSON_MAX_SEGMENTS; segment++)
        SpinLockInit(&board->segments[segment].lock);
    for (int number = 0; number < MaxBackends; number++)
        SpinLockInit(&board->slots[number].lock);
}

void damson_reserve_board(void)
{
    damson_reserve_shared_memory("Damson board", board_bytes, initialize);
}

uint64 damson_current_run(void)
{
    return damson_on_timeline(GetWALInsertionTimeLine(), board->random);
}

void damson_post(const DamsonPost *post)
{
    Slot *slot = &board->slots[MyProcNumber];
    SpinLockAcquire(&slot->lock);
    slot->post = *post;
    SpinLockRelease(&slot->lock);
}

bool damson_has_posted(void)
{
    return board->slots[MyProcNumber].post.pid != 0;
}

DamsonPost damson_read_post(int number)
{
    Slot *slot = &board->slots[number];
    SpinLockAcquire(&slot->lock);
    DamsonPost post = slot->post;
    SpinLockRelease(&slot->lock);
    return post;
}

static Segment *lock_segment(int number)
{
    SpinLockAcquire(&board->segments[number].lock);
    return &board->segments[number];
}

DamsonSegmentFacts damson_segment_facts(int segment)
{
    Segment *locked = lock_segment(segment);
    DamsonSegmentFacts facts = locked->facts;
    SpinLockRelease(&locked->lock);
    return facts;
}

void damson_note_writer(int segment, uint64 xid)
{
    Segment *locked = lock_segment(segment);
    locked->newest_writer = Max(locked->newest_writer, xid);
    SpinLockRelease(&locked->lock);
}

void damson_note_epoch(int segment, uint64 epoch)
{
    Segment *locked = lock_segment(segment);
    bool is_new = locked->epoch != epoch && damson_timeline_of(epoch) >= locked->facts.timeline;
    if (is_new) {
        locked->facts.forgotten = locked->newest_writer;
        locked->facts.timeline = damson_timeline_of(epoch);
        locked->epoch = epoch;
    }
    SpinLockRelease(&locked->lock);
    if (is_new)
        damson_call_monitor(DAMSON_CALL_NOW); /* a promotion can bring back what was finished */
}

void damson_raise_fence(int segment)
{
    Segment *locked = lock_segment(segment);
    locked->facts.fence++;
    SpinLockRelease(&locked->lock);
}

void damson_note_new_segment(int segment)
{
    Segment *locked = lock_segment(segment);
    locked->facts.forgotten = locked->newest_writer = 0;
    locked->facts.timeline = 0;
    SpinLockRelease(&locked->lock);
}

uint64 damson_settled_below(void)
{
    return pg_atomic_read_u64(&board->settled_below);
}

void damson_set_settled_below(uint64 xid)
{
    pg_atomic_write_u64(&board->settled_below, xid);
}

uint64 damson_secured_end(void)
{
    return pg_atomic_read_u64(&board->secured_end);
}

void damson_extend_secured(uint64 end)
{
    uint64 seen = damson_secured_end();
    while (seen < end && !pg_atomic_compare_exchange_u64(&board->secured_end, &seen, end))
        continue;
}

void damson_hurry_monitor(void)
{
    pg_atomic_write_u64(&board->hurried_at, GetCurrentTimestamp());
}

bool damson_monitor_is_hurried(void)
{
    return !TimestampDifferenceExceeds((TimestampTz) pg_atomic_read_u64(&board->hurried_at),
                                       GetCurrentTimestamp(), HURRY_MS);
}

void damson_call_monitor(DamsonCall call)
{
    pg_atomic_fetch_or_u32(&board->calls, 1 << call);
    if (call == DAMSON_CALL_NOW && board->monitor)
        SetLatch(board->monitor);
}

DamsonCall damson_take_monitor_call(void)
{
    board->monitor = MyLatch;
    uint32 calls = pg_atomic_exchange_u32(&board->calls, 0);
    return calls >> DAMSON_CALL_NOW ? DAMSON_CALL_NOW : calls ? DAMSON_CALL_SOON : DAMSON_NO_CALL;
}
