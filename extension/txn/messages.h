/* messages.h: what the coordinator tells a segment about its transactions, with 64-bit xids. */
#ifndef DAMSON_MESSAGES_H
#define DAMSON_MESSAGES_H

/* A run and an epoch are random, but for their top bits, which hold their server's timeline. */
#define DAMSON_RANDOM_BITS 40

static inline uint64 damson_on_timeline(uint32 timeline, uint64 random)
{
    return (uint64) timeline << DAMSON_RANDOM_BITS | random % ((uint64) 1 << DAMSON_RANDOM_BITS);
}

static inline uint32 damson_timeline_of(uint64 run_or_epoch)
{
    return run_or_epoch >> DAMSON_RANDOM_BITS;
}

/* A snapshot of the coordinator's. */
typedef struct {
    uint64 run;
    uint64 fence;
    uint64 horizon; /* no snapshot hides an xid below it; 0 if it is not given */
    uint64 xmax;
    uint32 hides; /* else it only says what has finished */
    uint32 running_count;
    uint64 running[FLEXIBLE_ARRAY_MEMBER]; /* ascending, and below xmax */
} DamsonView;

typedef struct {
    uint64 xid;
    uint64 is_delegated;
} DamsonEnlistment;

/* The prepared statement that takes a DamsonView and a DamsonEnlistment. */
#define DAMSON_ENLIST_STATEMENT "enlist"

static inline size_t damson_view_bytes(const DamsonView *view)
{
    return sizeof *view + view->running_count * sizeof(uint64);
}

static inline uint64 damson_view_xmin(const DamsonView *view)
{
    return view->running_count > 0 ? view->running[0] : view->xmax;
}

static inline int damson_compare_xids(const void *a, const void *b)
{
    return (*(const uint64 *) a > *(const uint64 *) b) -
           (*(const uint64 *) a < *(const uint64 *) b);
}

static inline bool damson_counts_as_running(const DamsonView *view, uint64 xid)
{
    return xid >= view->xmax ||
           bsearch(&xid, view->running, view->running_count, sizeof xid, damson_compare_xids);
}

#endif
