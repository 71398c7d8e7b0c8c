#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lock.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/node.h"
#include "table/directory.h"
#include "table/estimate.h"
#include "table/heap_fork.h"
#include "table/local.h"

#define HELD_BACK_DIVISOR 100
#define HELD_BACK_ROWS 16
#define MOST_TALLIES 32
#define MOST_BALANCES 4096 /* dropped tables leave theirs behind */
#define HOT_ROWS_PER_BLOCK 64

/* What a savepoint of the current transaction has done to a table. */
typedef struct {
    DamsonStorage storage;
    bool is_shell;
    SubTransactionId savepoint;
    int64 rows;
} Change;

/* What this session's finished transactions have done, and no tally shows. */
typedef struct {
    DamsonStorage storage;
    int64 rows;
    int64 limit;
} Balance;

static List *changes; /* in the transaction's memory, inner savepoints last */
static HTAB *balances;

static bool is_same(DamsonStorage a, DamsonStorage b)
{
    return a.filenode == b.filenode && a.tablespace == b.tablespace;
}

static Balance *find_balance(DamsonStorage storage)
{
    return balances ? hash_search(balances, &storage, HASH_FIND, NULL) : NULL;
}

static Balance *balance_of(DamsonStorage storage)
{
    if (balances && hash_get_num_entries(balances) >= MOST_BALANCES) {
        hash_destroy(balances);
        balances = NULL;
    }
    if (balances == NULL) {
        HASHCTL sizes = {.keysize = sizeof(DamsonStorage), .entrysize = sizeof(Balance)};
        balances = hash_create("Damson row balances", 16, &sizes, HASH_ELEM | HASH_BLOBS);
    }
    bool found;
    Balance *balance = hash_search(balances, &storage, HASH_ENTER, &found);
    if (!found)
        *balance = (Balance){.storage = storage};
    return balance;
}

static int64 uncommitted_rows(DamsonStorage storage)
{
    int64 rows = 0;
    ListCell *cell;
    foreach (cell, changes) {
        const Change *change = lfirst(cell);
        rows += is_same(change->storage, storage) ? change->rows : 0;
    }
    return rows;
}

/* A segment plans only what a user asks it directly, so a rough figure will do. */
static double rows_on_segment(Relation table)
{
    double rows = (double) damson_heap_fork_blocks(table) * HOT_ROWS_PER_BLOCK;
    uint32 count;
    const DamsonEntry *entries = damson_directory_list(table, SnapshotSelf, &count);
    for (uint32 at = 0; at < count; at++)
        rows += entries[at].rows;
    return rows;
}

/* Not an MVCC snapshot, which would make a serializable transaction depend on what it plans. */
double damson_row_estimate(Relation table)
{
    if (damson_node_segment_id() >= 0)
        return rows_on_segment(table);
    DamsonStorage storage = damson_storage(table);
    const Balance *balance = find_balance(storage);
    int64 rows = damson_directory_tallies(storage, SnapshotSelf).rows + uncommitted_rows(storage) +
                 (balance ? balance->rows : 0);
    return (double) Max(rows, 0);
}

static void add_change(Change added)
{
    for (int at = list_length(changes) - 1; at >= 0; at--) {
        Change *change = list_nth(changes, at);
        if (change->savepoint != added.savepoint)
            break;
        if (is_same(change->storage, added.storage)) {
            change->rows += added.rows;
            return;
        }
    }
    MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
    changes = lappend(changes, memcpy(palloc(sizeof added), &added, sizeof added));
    MemoryContextSwitchTo(caller);
}

void damson_tally_rows(Relation table, int64 added_rows)
{
    if (added_rows != 0 && damson_node_segment_id() < 0)
        add_change((Change){.storage = damson_storage(table),
                            .is_shell = damson_is_shell(table),
                            .savepoint = GetCurrentSubTransactionId(),
                            .rows = added_rows});
}

void damson_note_row_change(Relation table, int64 added_rows)
{
    damson_tally_rows(table, added_rows);
    if (added_rows > 0)
        pgstat_count_heap_insert(table, added_rows);
    for (int64 row = added_rows; row < 0; row++)
        pgstat_count_heap_delete(table);
}

/* Whoever holds this lock, until its transaction ends, may delete the table's tallies. */
static bool may_merge(DamsonStorage storage)
{
    LOCKTAG tag;
    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, damson_directory_relid(), storage.filenode, 0);
    return LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

static void write_tally(const Change *change, uint32 tally_count)
{
    int64 rows = change->rows;
    if (tally_count >= MOST_TALLIES && may_merge(change->storage))
        rows += damson_directory_take_tallies(change->storage);
    damson_directory_add_tally(change->storage, change->is_shell, rows);
}

static int64 limit_for(int64 table_rows)
{
    return Max(table_rows / HELD_BACK_DIVISOR, HELD_BACK_ROWS);
}

/* A table's first tally is never held back, so that an empty table is told from a small one. */
static void settle(Change *change)
{
    Balance *balance = balance_of(change->storage);
    balance->rows += change->rows;
    if (llabs(balance->rows) < balance->limit)
        return;
    DamsonTallies tallies = damson_directory_tallies(change->storage, SnapshotSelf);
    balance->limit = limit_for(tallies.rows);
    if (tallies.count > 0 && llabs(balance->rows) < balance->limit)
        return;
    change->rows = balance->rows;
    balance->rows = 0;
    balance->limit = limit_for(tallies.rows + change->rows);
    if (tallies.table_exists)
        write_tally(change, tallies.count);
}

void damson_correct_estimate(Relation table, uint64 rows)
{
    if (damson_node_segment_id() >= 0)
        return;
    Change change = {.storage = damson_storage(table), .is_shell = damson_is_shell(table)};
    DamsonTallies seen = damson_directory_tallies(change.storage, GetActiveSnapshot());
    change.rows = (int64) rows - uncommitted_rows(change.storage) - seen.rows;
    *balance_of(change.storage) = (Balance){.storage = change.storage};
    if (change.rows != 0)
        write_tally(&change, seen.count);
}

void damson_forget_row_changes(Relation table)
{
    DamsonStorage storage = damson_storage(table);
    damson_tally_rows(table, -uncommitted_rows(storage));
    if (balances)
        hash_search(balances, &storage, HASH_REMOVE, NULL);
}

void damson_estimates_end_transaction(XactEvent event)
{
    ListCell *cell;
    if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) {
        foreach (cell, changes)
            if (((Change *) lfirst(cell))->rows != 0 && damson_side_tables_exist())
                settle(lfirst(cell));
    }
    changes = NIL;
}

void damson_estimates_end_savepoint(SubXactEvent event, SubTransactionId savepoint,
                                    SubTransactionId parent)
{
    if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
        return;
    List *ended = NIL;
    while (changes != NIL && ((Change *) llast(changes))->savepoint >= savepoint) {
        Change *change = llast(changes);
        changes = list_delete_last(changes);
        if (event == SUBXACT_EVENT_COMMIT_SUB)
            ended = lappend(ended, change);
        else
            pfree(change);
    }
    ListCell *cell;
    foreach (cell, ended) {
        ((Change *) lfirst(cell))->savepoint = parent;
        add_change(*(Change *) lfirst(cell));
    }
    list_free_deep(ended);
}
