#include "postgres.h"

#include "storage/spin.h"

#include "catalog/node.h"
#include "compat/shared_memory.h"
#include "gang/dial.h"
#include "gang/members.h"
#include "txn/messages.h"
#include "txn/monitor_calls.h"
#include "txn/segment_facts.h"

typedef struct {
    slock_t lock;
    DamsonSegmentFacts facts;
    uint64 epoch;
    uint64 newest_writer;
} Segment;

static Segment *segments;

/* Of the servers that this session's gang is connected to. */
static uint32 connected_timelines[DAMSON_MAX_SEGMENTS];

static Size segments_bytes(void)
{
    return DAMSON_MAX_SEGMENTS * sizeof *segments;
}

static void initialize(void *memory)
{
    segments = memset(memory, 0, segments_bytes());
    for (int segment = 0; segment < DAMSON_MAX_SEGMENTS; segment++)
        SpinLockInit(&segments[segment].lock);
}

void damson_reserve_segment_facts(void)
{
    damson_reserve_shared_memory("Damson segment facts", segments_bytes, initialize);
}

static Segment *lock_segment(int number)
{
    SpinLockAcquire(&segments[number].lock);
    return &segments[number];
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
    connected_timelines[segment] = damson_timeline_of(epoch);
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

void damson_refuse_replaced_server(int segment)
{
    uint32 latest = damson_segment_facts(segment).timeline;
    if (connected_timelines[segment] >= latest)
        return;
    DamsonConnection *connection = &damson_member(segment)->connection;
    if (connection->pg)
        damson_pass_over_host(segment, connection->pg);
    damson_connection_close(
        connection, psprintf("Its server is on timeline %u, and has been replaced by one on %u.",
                             connected_timelines[segment], latest));
    damson_connection_raise(connection);
}
