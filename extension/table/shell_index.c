#include "postgres.h"

#include "access/amapi.h"
#include "access/genam.h"
#include "access/nbtree.h"
#include "access/relscan.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat/boundary.h"
#include "table/copies.h"
#include "table/load.h"
#include "table/local.h"
#include "table/shell_index.h"
#include "table/shell_keys.h"
#include "table/shell_rows.h"
#include "table/tid.h"

#define WINDOW_ROWS 64

typedef struct {
    int64 row_id;
    DamsonImage image; /* empty if it did not fit in the reply */
} Match;

/* An index scan's state. The B-tree still begins and ends the scan, and has no other part in it. */
typedef struct {
    IndexFetchTableData base;
    MemoryContext owner;
    bool has_looked_up;
    DamsonCall call; /* holds the matches */
    Match *matches;
    int64 count, position, mark;
    /* Images that were fetched later, of the matches from `window_start` on. */
    MemoryContext window_memory;
    DamsonImage window[WINDOW_ROWS];
    int64 window_start, window_end;
} Lookup;

/* In TopMemoryContext. It may also hold arbiters of an earlier statement. A conflict in one of
 * those just makes the executor look again. */
static List *searched;

static void note_searched(Relation index)
{
    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    searched = list_append_unique_oid(searched, RelationGetRelid(index));
    MemoryContextSwitchTo(caller);
}

List *damson_take_arbiters(Relation table)
{
    List *indexes = RelationGetIndexList(table);
    ListCell *cell;
    foreach (cell, indexes)
        if (!list_member_oid(searched, lfirst_oid(cell)))
            indexes = foreach_delete_current(indexes, cell);
    list_free(searched);
    searched = NIL;
    return indexes;
}

static void add_matches(Lookup *lookup, int segment)
{
    DmReader results;
    uint32 count = damson_call_answer(&lookup->call, segment, &results).count;
    Match *all = DM_ARRAY(lookup->call.arena, Match, lookup->count + count);
    if (lookup->count > 0)
        memcpy(all, lookup->matches, sizeof(Match) * lookup->count);
    lookup->matches = all;
    for (; count > 0; count--) {
        Match *match = &all[lookup->count++];
        match->row_id = (int64) dm_get_u64(&results);
        match->image = damson_get_image(&results);
    }
}

/* The segment waits for the rows' writers, since their xids mean nothing here. */
static DamsonSight prepare_sight(IndexScanDesc scan)
{
    Snapshot snapshot = scan->xs_snapshot;
    if (scan->xs_want_itup ||
        (!IsMVCCSnapshot(snapshot) && snapshot->snapshot_type != SNAPSHOT_DIRTY))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("this way of reading index \"%s\" is not supported on a distributed table",
                       RelationGetRelationName(scan->indexRelation)));
    if (IsMVCCSnapshot(snapshot))
        return DAMSON_SEE_SNAPSHOT;
    damson_finish_loads_of(RelationGetRelid(scan->heapRelation));
    damson_queue_to_write(scan->heapRelation);
    note_searched(scan->indexRelation);
    snapshot->xmin = snapshot->xmax = InvalidTransactionId;
    snapshot->speculativeToken = 0;
    return DAMSON_SEE_SETTLED;
}

static void look_up(IndexScanDesc scan, Lookup *lookup, ScanDirection direction)
{
    DamsonSight sight = prepare_sight(scan);
    MemoryContext caller = MemoryContextSwitchTo(lookup->owner);
    DamsonCall *call = &lookup->call;
    *call = damson_call_begin(scan->heapRelation);
    lookup->has_looked_up = true;
    damson_call_ask(call, (DamsonAsk){.operation = DAMSON_LOOK_UP, .sight = sight});
    damson_put_index(&call->request, RelationGetRelid(scan->indexRelation));
    Bitmapset *segments = damson_put_keys(call, scan->indexRelation, scan->keyData,
                                          scan->numberOfKeys, &scan->xs_recheck);
    for (int segment = -1; (segment = bms_next_member(segments, segment)) >= 0;)
        damson_call_send(call, segment, scan->xs_snapshot, InvalidCommandId);
    for (int segment = -1; (segment = bms_next_member(segments, segment)) >= 0;)
        add_matches(lookup, segment);
    lookup->position = ScanDirectionIsBackward(direction) ? lookup->count : -1;
    MemoryContextSwitchTo(caller);
    pgstat_count_index_scan(scan->indexRelation);
}

static void forget_matches(Lookup *lookup)
{
    if (lookup->has_looked_up)
        MemoryContextDelete(lookup->call.memory);
    *lookup = (Lookup){.base = lookup->base, .owner = lookup->owner};
}

/* An index that was taken over can stay so after SET ACCESS METHOD, or after its rollback. A bitmap
 * scan has no table. */
static bool is_shell(Relation table)
{
    return table && damson_is_table(RelationGetRelid(table)) && damson_is_shell(table);
}

static void rescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey orders, int order_count)
{
    if (!is_shell(scan->heapRelation)) {
        btrescan(scan, keys, key_count, orders, order_count);
        return;
    }
    forget_matches((Lookup *) scan->xs_heapfetch);
    if (keys && key_count > 0)
        memmove(scan->keyData, keys, sizeof(ScanKeyData) * key_count);
}

static bool get_tuple(IndexScanDesc scan, ScanDirection direction)
{
    Lookup *lookup = (Lookup *) scan->xs_heapfetch;
    if (!is_shell(scan->heapRelation))
        return btgettuple(scan, direction);
    if (!lookup->has_looked_up)
        look_up(scan, lookup, direction);
    lookup->position = ScanDirectionIsBackward(direction)
                           ? Max(lookup->position - 1, -1)
                           : Min(lookup->position + 1, lookup->count);
    if (lookup->position < 0 || lookup->position == lookup->count)
        return false;
    scan->xs_heaptid = damson_shell_tid(lookup->matches[lookup->position].row_id);
    return true;
}

static void mark_position(IndexScanDesc scan)
{
    Lookup *lookup = (Lookup *) scan->xs_heapfetch;
    if (is_shell(scan->heapRelation))
        lookup->mark = lookup->position;
    else
        btmarkpos(scan);
}

static void restore_position(IndexScanDesc scan)
{
    Lookup *lookup = (Lookup *) scan->xs_heapfetch;
    if (is_shell(scan->heapRelation))
        lookup->position = lookup->mark;
    else
        btrestrpos(scan);
}

/* The segment has added the entry already. A false result has the executor start an ON CONFLICT
 * over, or queue the trigger that comes back here for a deferred check. */
static bool insert(Relation index, Datum *values, bool *nulls, ItemPointer tid, Relation table,
                   IndexUniqueCheck check, bool is_unchanged, struct IndexInfo *info)
{
    if (!is_shell(table))
        return btinsert(index, values, nulls, tid, table, check, is_unchanged, info);
    if (check == UNIQUE_CHECK_EXISTING)
        damson_shell_recheck(table, tid, RelationGetRelid(index));
    return check != UNIQUE_CHECK_PARTIAL || !damson_is_in_doubt(tid, RelationGetRelid(index));
}

/* Taking a lock can rebuild an index that is not open, so all are open at once. */
static void take_over(Relation table, LOCKMODE lock)
{
    List *ids = RelationGetIndexList(table);
    List *indexes = NIL;
    ListCell *cell;
    foreach (cell, ids)
        indexes = lappend(indexes, index_open(lfirst_oid(cell), lock));
    foreach (cell, indexes) {
        IndexAmRoutine *routine = ((Relation) lfirst(cell))->rd_indam;
        routine->amrescan = rescan;
        routine->amgettuple = get_tuple;
        routine->ammarkpos = mark_position;
        routine->amrestrpos = restore_position;
        routine->aminsert = insert;
        index_close(lfirst(cell), NoLock);
    }
    list_free(indexes);
    list_free(ids);
}

void damson_take_over_indexes(Relation table)
{
    take_over(table, RowExclusiveLock);
}

IndexFetchTableData *damson_shell_fetch_begin(Relation table)
{
    Lookup *lookup = palloc(sizeof *lookup);
    *lookup = (Lookup){.base.rel = table, .owner = CurrentMemoryContext};
    take_over(table, AccessShareLock);
    return &lookup->base;
}

void damson_shell_fetch_end(IndexFetchTableData *fetch)
{
    forget_matches((Lookup *) fetch);
    pfree(fetch);
}

static void fill_window(Lookup *lookup)
{
    const Match *matches = lookup->matches;
    int64 start = lookup->position, end = start;
    uint32 segment = dm_row_segment(matches[start].row_id);
    while (end < Min(start + WINDOW_ROWS, lookup->count) &&
           dm_row_segment(matches[end].row_id) == segment)
        end++;
    if (lookup->window_memory)
        MemoryContextDelete(lookup->window_memory);
    lookup->window_memory = NULL;
    lookup->window_end = 0;

    MemoryContext caller = MemoryContextSwitchTo(lookup->call.memory);
    DamsonCall call = damson_call_begin(lookup->base.rel);
    DmReader results;
    damson_call_ask(&call, (DamsonAsk){.operation = DAMSON_FETCH,
                                       .sight = DAMSON_SEE_ANY,
                                       .count = (uint32) (end - start)});
    for (int64 at = start; at < end; at++)
        dm_put_u64(&call.request, matches[at].row_id);
    damson_call(&call, (int) segment, NULL, InvalidCommandId, &results);
    for (int64 at = start; at < end; at++)
        lookup->window[at - start] = damson_get_image(&results);
    lookup->window_memory = call.memory;
    lookup->window_start = start;
    lookup->window_end = end;
    MemoryContextSwitchTo(caller);
}

static DamsonImage current_image(Lookup *lookup)
{
    int64 at = lookup->position;
    if (lookup->matches[at].image.bytes > 0)
        return lookup->matches[at].image;
    if (at < lookup->window_start || at >= lookup->window_end)
        fill_window(lookup);
    return lookup->window[at - lookup->window_start];
}

/* Outside a scan, only the trigger of a deferrable constraint fetches this way, to learn whether
 * the row is still there. The segment finds that out in the check that follows. */
static bool fetch_for_recheck(Relation table, ItemPointer tid, Snapshot snapshot,
                              TupleTableSlot *slot)
{
    if (snapshot->snapshot_type != SNAPSHOT_SELF)
        elog(ERROR, "cannot fetch a distributed row through an index that was not scanned");
    bool found = damson_shell_fetch(table, tid, SnapshotAny, slot);
    damson_take_over_indexes(table);
    return found;
}

bool damson_shell_fetch_indexed(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot,
                                TupleTableSlot *slot)
{
    Lookup *lookup = (Lookup *) fetch;
    if (!lookup->has_looked_up)
        return fetch_for_recheck(fetch->rel, tid, snapshot, slot);
    DamsonImage image = current_image(lookup);
    int64 row_id = damson_shell_row_id(tid);
    damson_remember_row(fetch->rel, row_id, image);

    DamsonCall call = lookup->call;
    call.caller = CurrentMemoryContext;
    call.memory = AllocSetContextCreate(call.caller, "Damson row", ALLOCSET_DEFAULT_SIZES);
    call.arena = damson_arena(call.memory);
    MemoryContextSwitchTo(call.memory);
    damson_store_shell_row(&call, row_id, image, slot);
    damson_call_end(&call);
    return true;
}
