#include "postgres.h"

#include "access/heapam.h"
#include "optimizer/optimizer.h"
#include "storage/procarray.h"

#include "table/cold_row.h"
#include "table/index_fetch.h"
#include "table/indexer.h"
#include "table/local.h"
#include "table/stripe_cache.h"

/* The caller holds an index page, so the search for dead cold rows gives up early. */
#define MOST_LIVE_ROWS_MET 8

IndexFetchTableData *damson_index_fetch_begin(Relation table)
{
    damson_check_readable(table);
    return GetHeapamTableAmRoutine()->index_fetch_begin(table);
}

bool damson_index_fetch(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot,
                        TupleTableSlot *slot, bool *call_again, bool *all_dead)
{
    if (!damson_is_cold(tid))
        return GetHeapamTableAmRoutine()->index_fetch_tuple(fetch, tid, snapshot, slot, call_again,
                                                            all_dead);
    *call_again = false;
    return damson_fetch_cold_row(fetch->rel, tid, snapshot, slot, all_dead);
}

void damson_narrow_lookup(const QueryDesc *query)
{
    if (!IsA(query->planstate, IndexScanState))
        return;
    const ScanState *state = (const ScanState *) query->planstate;
    const IndexScan *plan = (const IndexScan *) state->ps.plan;
    if (state->ss_currentRelation->rd_tableam == GetHeapamTableAmRoutine())
        return;
    MemoryContext caller = MemoryContextSwitchTo(state->ss_ScanTupleSlot->tts_mcxt);
    Bitmapset *used = NULL;
    pull_varattnos((Node *) list_make4(plan->scan.plan.targetlist, plan->scan.plan.qual,
                                       plan->indexqualorig, plan->indexorderbyorig),
                   plan->scan.scanrelid, &used);
    damson_skip_columns(state->ss_ScanTupleSlot,
                        damson_unused_columns(state->ss_currentRelation, used));
    MemoryContextSwitchTo(caller);
}

/* Moves the cold entries that can go to `dead`, and leaves only the hot ones in the list. */
static int take_out_cold(Relation table, TM_IndexDeleteOp *deletion, TM_IndexDelete *dead)
{
    int hot_count = 0;
    int dead_count = 0;
    int live_count = 0;
    for (int at = 0; at < deletion->ndeltids; at++) {
        TM_IndexDelete entry = deletion->deltids[at];
        TM_IndexStatus *status = &deletion->status[entry.id];
        if (!damson_is_cold(&entry.tid)) {
            deletion->deltids[hot_count++] = entry;
            continue;
        }
        if (!status->knowndeletable && status->promising && live_count < MOST_LIVE_ROWS_MET) {
            status->knowndeletable = damson_cold_row_is_dead(table, &entry.tid);
            live_count += !status->knowndeletable;
        }
        if (status->knowndeletable)
            dead[dead_count++] = entry;
    }
    deletion->ndeltids = hot_count;
    return dead_count;
}

static bool interests_heap(const TM_IndexDeleteOp *deletion)
{
    for (int at = 0; at < deletion->ndeltids; at++)
        if (deletion->bottomup || deletion->status[deletion->deltids[at].id].knowndeletable)
            return true;
    return false;
}

/* The result tells a standby which snapshots still need the entries. What ended a cold row may be
 * forgotten by now, but it is older than the horizon. */
TransactionId damson_find_deletable_entries(Relation table, TM_IndexDeleteOp *deletion)
{
    TM_IndexDelete *dead = palloc(deletion->ndeltids * sizeof *dead);
    int dead_count = take_out_cold(table, deletion, dead);
    TransactionId newest =
        interests_heap(deletion) ? heap_index_delete_tuples(table, deletion) : InvalidTransactionId;
    memcpy(deletion->deltids + deletion->ndeltids, dead, dead_count * sizeof *dead);
    deletion->ndeltids += dead_count;
    pfree(dead);
    if (dead_count > 0) {
        TransactionId horizon = GetOldestNonRemovableTransactionId(table);
        TransactionIdRetreat(horizon);
        if (TransactionIdFollows(horizon, newest))
            newest = horizon;
    }
    return newest;
}
