/* commit_map.h: on a segment, the local xids of the distributed transactions that some snapshot may
 * have to hide or wait for. In shared memory. Invariants 8 to 15. */
#ifndef DAMSON_COMMIT_MAP_H
#define DAMSON_COMMIT_MAP_H

#include "lib/stringinfo.h"
#include "storage/proc.h"
#include "utils/snapshot.h"

#include "txn/messages.h"

typedef struct {
    uint64 run;
    uint64 xid; /* the coordinator's */
    TransactionId local_xid;
    Oid database;
    bool has_children;
    bool is_delegated;
} DamsonMapEntry;

void damson_reserve_commit_map(void);

/* NULL when the keeper leaves. */
void damson_map_set_keeper(PGPROC *keeper);

/* Returns the epoch, or 0 while there is no keeper. The functions that take a view end the session
 * unless it has been given the current epoch. Refuses a coordinator that has been replaced. */
uint64 damson_map_greet(uint64 run);

/* Whether the standby has been seen to follow, in the epoch that the session was given. */
bool damson_map_is_followed(void);
void damson_map_note_followed(void);

/* After a start, with the transactions that are prepared. Later calls do nothing. */
bool damson_map_is_restored(void);
void damson_map_restore(const DamsonMapEntry *entries, uint64 count);

/* Takes note of what has finished. Returns a local xid of this database that is running though the
 * view counts it as finished, if there is one. */
TransactionId damson_map_advance(const DamsonView *view);

void damson_map_enlist(const DamsonView *view, const DamsonMapEntry *entry);

/* Adds what the view hides to a local snapshot, whose xip must be palloc'd. Lowers the backend's
 * xmin to match. */
void damson_map_hide(const DamsonView *view, Snapshot snapshot);

/* Appends the xids of the delegated commits that are over here, but perhaps not finished. */
void damson_map_list_delegated(StringInfo out);

bool damson_map_is_empty(void);

/* Of transactions that never enlisted, such as movers. Counted before they release their locks. */
void damson_count_local_commit(void);
uint64 damson_local_commits(void);

#endif
