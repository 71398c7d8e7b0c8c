/* commit_map.c: an entry is *open* until it is over here and some view has counted it as finished.
 * It is then *recent*, and only older views care about it. */
#include "postgres.h"

#include "access/transam.h"
#include "access/twophase.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "catalog/node.h"
#include "compat/shared_memory.h"
#include "txn/commit_map.h"
#include "txn/guests.h"

#ifdef DAMSON_FAULTS
#define RECENT_CAPACITY 256
#else
#define RECENT_CAPACITY (1 << 18)
#endif

typedef struct {
    uint64 xid;
    /* A view with a greater xmax counts it as finished. It never falls along the ring. */
    uint64 seen_by;
    TransactionId local_xid;
    bool has_children;
} Recent;

typedef struct {
    LWLock lock;
    pg_atomic_uint64 local_commits;
    PGPROC *keeper;
    uint64 epoch;
    uint64 followed_epoch;
    bool is_restored;

    /* These concern one run. */
    uint64 run;
    uint64 fence;
    uint64 newest_passed;  /* of the xids that the horizon has removed */
    uint64 overflowed_for; /* the last seen_by that was dropped for room */
    uint64 first, end;     /* of the ring */
    Recent recent[RECENT_CAPACITY];

    int open_count;
    DamsonMapEntry open[FLEXIBLE_ARRAY_MEMBER];
} Map;

static Map *map;
static uint64 greeted_epoch;

/* Each enlistment first closes what it can, so only commits under way stay open. */
static int open_capacity(void)
{
    return 4 * (MaxBackends + max_prepared_xacts);
}

static Size map_bytes(void)
{
    return sizeof(Map) + open_capacity() * sizeof(DamsonMapEntry);
}

static void initialize(void *memory)
{
    map = memset(memory, 0, offsetof(Map, recent));
    map->open_count = 0;
    damson_initialize_lock(&map->lock, "DamsonCommitMap");
    pg_atomic_init_u64(&map->local_commits, 0);
    if (!pg_strong_random(&map->epoch, sizeof map->epoch))
        elog(FATAL, "could not generate a random number");
    map->epoch = map->epoch / 2 + 1;
}

void damson_reserve_commit_map(void)
{
    damson_reserve_shared_memory("Damson commit map", map_bytes, initialize);
}

static Recent *recent_at(uint64 position)
{
    return &map->recent[position % RECENT_CAPACITY];
}

static TransactionId older(TransactionId maybe_invalid, TransactionId xid)
{
    return TransactionIdIsValid(maybe_invalid) && TransactionIdPrecedes(maybe_invalid, xid)
               ? maybe_invalid
               : xid;
}

static void recompute_hold(void)
{
    TransactionId oldest = InvalidTransactionId;
    for (int i = 0; i < map->open_count; i++)
        oldest = older(oldest, map->open[i].local_xid);
    for (uint64 at = map->first; at < map->end; at++)
        oldest = older(oldest, recent_at(at)->local_xid);
    if (map->keeper)
        map->keeper->xmin = oldest;
}

static void begin_epoch(void)
{
    map->epoch++;
    map->first = map->end;
    recompute_hold();
}

void damson_map_set_keeper(PGPROC *keeper)
{
    LWLockAcquire(&map->lock, LW_EXCLUSIVE);
    map->keeper = keeper;
    begin_epoch();
    LWLockRelease(&map->lock);
}

uint64 damson_map_greet(uint64 run)
{
    LWLockAcquire(&map->lock, LW_EXCLUSIVE);
    if (damson_timeline_of(run) < damson_timeline_of(map->run))
        ereport(ERROR, errcode(ERRCODE_SQLSERVER_REJECTED_ESTABLISHMENT_OF_SQLCONNECTION),
                errmsg("this coordinator has been replaced"),
                errdetail("It is on timeline %u, and the segment has served one on timeline %u.",
                          damson_timeline_of(run), damson_timeline_of(map->run)),
                errhint("Connect to the promoted coordinator, and stop this one."));
    if (map->run != run) {
        map->run = run;
        map->fence = map->newest_passed = map->overflowed_for = 0;
        begin_epoch();
        damson_dismiss_guests();
    }
    damson_admit_guest();
    greeted_epoch = map->keeper ? map->epoch : 0;
    LWLockRelease(&map->lock);
    return greeted_epoch;
}

bool damson_map_is_followed(void)
{
    LWLockAcquire(&map->lock, LW_SHARED);
    bool is_followed = map->followed_epoch >= greeted_epoch;
    LWLockRelease(&map->lock);
    return is_followed;
}

void damson_map_note_followed(void)
{
    LWLockAcquire(&map->lock, LW_EXCLUSIVE);
    map->followed_epoch = Max(map->followed_epoch, greeted_epoch);
    LWLockRelease(&map->lock);
}

static void lock_in_epoch(LWLockMode mode)
{
    LWLockAcquire(&map->lock, mode);
    if (greeted_epoch == map->epoch)
        return;
    LWLockRelease(&map->lock);
    ereport(greeted_epoch ? FATAL : ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
            errmsg("the coordinator or the keeper has restarted since this connection was made"));
}

/* The xid is still running, so no horizon has passed it. Whoever no longer finds it in the process
 * array finds the keeper's xmin instead. */
static void add_open(const DamsonMapEntry *entry)
{
    if (map->open_count == open_capacity())
        ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("too many commits are under way"),
                errhint("Retry the transaction."));
    map->open[map->open_count++] = *entry;
    map->keeper->xmin = older(map->keeper->xmin, entry->local_xid);
}

bool damson_map_is_restored(void)
{
    LWLockAcquire(&map->lock, LW_SHARED);
    bool is_restored = map->is_restored;
    LWLockRelease(&map->lock);
    return is_restored;
}

void damson_map_restore(const DamsonMapEntry *entries, uint64 count)
{
    lock_in_epoch(LW_EXCLUSIVE);
    for (uint64 i = 0; i < count && !map->is_restored; i++)
        add_open(&entries[i]);
    map->is_restored = true;
    LWLockRelease(&map->lock);
}

/* Returns whether the hold may have been for it. */
static bool drop_oldest_recent(void)
{
    return recent_at(map->first++)->local_xid == map->keeper->xmin;
}

static bool add_recent(const DamsonMapEntry *entry, uint64 seen_by)
{
    bool frees_hold = false;
    if (map->end - map->first == RECENT_CAPACITY) {
        for (int i = 0; i < RECENT_CAPACITY / 8; i++)
            frees_hold |= drop_oldest_recent();
        map->overflowed_for = Max(map->overflowed_for, recent_at(map->first - 1)->seen_by);
    }
    if (map->first < map->end)
        seen_by = Max(seen_by, recent_at(map->end - 1)->seen_by);
    *recent_at(map->end++) = (Recent){entry->xid, seen_by, entry->local_xid, entry->has_children};
    return frees_hold;
}

static bool is_finished(const DamsonMapEntry *entry, const DamsonView *view)
{
    return entry->run != view->run || !damson_counts_as_running(view, entry->xid);
}

static TransactionId advance(const DamsonView *view)
{
    TransactionId awaited = InvalidTransactionId;
    bool frees_hold = false;
    map->fence = Max(map->fence, view->fence);
    for (int i = map->open_count - 1; i >= 0; i--) {
        DamsonMapEntry *entry = &map->open[i];
        if (!is_finished(entry, view))
            continue;
        if (TransactionIdIsInProgress(entry->local_xid)) {
            if (entry->database == MyDatabaseId)
                awaited = entry->local_xid;
            continue;
        }
        frees_hold |= entry->run != view->run || add_recent(entry, view->xmax);
        *entry = map->open[--map->open_count];
    }
    while (map->first < map->end && recent_at(map->first)->xid < view->horizon) {
        map->newest_passed = Max(map->newest_passed, recent_at(map->first)->xid);
        frees_hold |= drop_oldest_recent();
    }
    if (frees_hold)
        recompute_hold();
    return awaited;
}

TransactionId damson_map_advance(const DamsonView *view)
{
    lock_in_epoch(LW_EXCLUSIVE);
    TransactionId awaited = advance(view);
    LWLockRelease(&map->lock);
    return awaited;
}

void damson_map_enlist(const DamsonView *view, const DamsonMapEntry *entry)
{
    lock_in_epoch(LW_EXCLUSIVE);
    advance(view);
    if (entry->is_delegated && view->fence < map->fence)
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("could not commit, because the coordinator lost touch with the segment"),
                errhint("Retry the transaction."));
    add_open(entry);
    LWLockRelease(&map->lock);
}

static void hide(Snapshot snapshot, TransactionId xid, bool has_children)
{
    if (TransactionIdFollowsOrEquals(xid, snapshot->xmax))
        return;
    snapshot->xip[snapshot->xcnt++] = xid;
    snapshot->xmin = older(snapshot->xmin, xid);
    snapshot->suboverflowed |= has_children;
}

/* The lock keeps a scan of the process array from reading our xmin before this, and the keeper's
 * after it has moved on. */
static void lower_own_xmin(TransactionId xmin)
{
    if (!TransactionIdPrecedes(xmin, MyProc->xmin))
        return;
    LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
    MyProc->xmin = TransactionXmin = xmin;
    LWLockRelease(ProcArrayLock);
}

void damson_map_hide(const DamsonView *view, Snapshot snapshot)
{
    lock_in_epoch(LW_SHARED);
    if (view->xmax <= map->overflowed_for || damson_view_xmin(view) <= map->newest_passed)
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("could not serialize access because the snapshot is too old"),
                errdetail("Segment %d remembers only its last %d commits.",
                          damson_node_segment_id(), RECENT_CAPACITY / 8 * 7),
                errhint("Retry the transaction, and read a distributed table early in it."));

    uint64 first = map->end;
    while (first > map->first && recent_at(first - 1)->seen_by >= view->xmax)
        first--;
    size_t most = snapshot->xcnt + map->open_count + (map->end - first);
    snapshot->xip = repalloc(snapshot->xip, most * sizeof(TransactionId));
    for (int i = 0; i < map->open_count; i++)
        if (!is_finished(&map->open[i], view))
            hide(snapshot, map->open[i].local_xid, map->open[i].has_children);
    for (uint64 at = first; at < map->end; at++)
        if (damson_counts_as_running(view, recent_at(at)->xid))
            hide(snapshot, recent_at(at)->local_xid, recent_at(at)->has_children);
    lower_own_xmin(snapshot->xmin);
    LWLockRelease(&map->lock);
}

void damson_map_list_delegated(StringInfo out)
{
    lock_in_epoch(LW_SHARED);
    for (int i = 0; i < map->open_count; i++) {
        const DamsonMapEntry *entry = &map->open[i];
        if (entry->is_delegated && entry->run == map->run &&
            !TransactionIdIsInProgress(entry->local_xid))
            appendBinaryStringInfo(out, (const char *) &entry->xid, sizeof entry->xid);
    }
    LWLockRelease(&map->lock);
}

bool damson_map_is_empty(void)
{
    LWLockAcquire(&map->lock, LW_SHARED);
    bool is_empty = map->open_count == 0 && map->first == map->end;
    LWLockRelease(&map->lock);
    return is_empty;
}

void damson_count_local_commit(void)
{
    pg_atomic_fetch_add_u64(&map->local_commits, 1);
}

uint64 damson_local_commits(void)
{
    return pg_atomic_read_u64(&map->local_commits);
}
