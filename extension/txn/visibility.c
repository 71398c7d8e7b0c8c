#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "compat/calls.h"
#include "txn/commit_map.h"
#include "txn/visibility.h"

/* Of the running request, in its memory. */
static const DamsonView *request_view;

/* The last snapshot made. Reusing it keeps the cost of a statement's requests from growing with the
 * commits that they have to hide. */
static struct {
    Snapshot snapshot;
    DamsonView *view;
    uint64 local_commits;
} last;

DamsonView *damson_read_view(const char *bytes, size_t length)
{
    DamsonView *view = memcpy(palloc(length), bytes, length);
    if (length < sizeof *view || length != damson_view_bytes(view))
        ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
                errmsg("the coordinator's snapshot is malformed"));
    return view;
}

void damson_admit_view(const char *bytes, size_t length)
{
    request_view = damson_read_view(bytes, length);
    for (TransactionId xid; TransactionIdIsValid(xid = damson_map_advance(request_view));) {
        XactLockTableWait(xid, NULL, NULL, XLTW_None);
        AcceptInvalidationMessages();
    }
}

void damson_forget_view(void)
{
    if (last.snapshot)
        UnregisterSnapshotFromOwner(last.snapshot, TopTransactionResourceOwner);
    memset(&last, 0, sizeof last);
}

static bool hide_the_same(const DamsonView *a, const DamsonView *b)
{
    return a->xmax == b->xmax && a->running_count == b->running_count &&
           memcmp(a->running, b->running, a->running_count * sizeof(uint64)) == 0;
}

static void make_snapshot(const DamsonView *view)
{
    if (last.view)
        pfree(last.view);
    damson_forget_view();
    last.local_commits = damson_local_commits();
    last.view = memcpy(MemoryContextAlloc(TopTransactionContext, damson_view_bytes(view)), view,
                       damson_view_bytes(view));

    SnapshotData snapshot = *GetLatestSnapshot();
    size_t bytes = snapshot.xcnt * sizeof(TransactionId);
    snapshot.xip = memcpy(palloc(bytes), snapshot.xip, bytes);
    damson_map_hide(view, &snapshot);
    last.snapshot = RegisterSnapshotOnOwner(&snapshot, TopTransactionResourceOwner); /* a copy */
}

Snapshot damson_view_snapshot(bool fresh)
{
    if (!request_view->hides)
        return GetLatestSnapshot();
    if (last.snapshot == NULL || !hide_the_same(last.view, request_view) ||
        (fresh && last.local_commits != damson_local_commits()))
        make_snapshot(request_view);
    return last.snapshot;
}
