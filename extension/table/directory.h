/* directory.h: which stripes make up a table on this node.
 *
 * The directory is the heap table damson._stripes, so its entries follow MVCC, savepoints
 * and two-phase commit. It is read and written directly, whatever the user's privileges.
 *
 * 1. An entry is added before its file is made. A file without an entry is therefore garbage.
 * 2. A shell has no stripes. Its tallies are of a kind that makes listing them an error.
 * 3. A stripe's first row starts a block of cold TIDs, so no block holds rows of two stripes.
 * 4. A row's number is never given to another row, so a stale index entry finds nothing. */
#ifndef DAMSON_DIRECTORY_H
#define DAMSON_DIRECTORY_H

#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "stripe/stripe.h"
#include "table/side_table.h"

typedef struct {
    uint64 id;
    uint64 first_row;
    uint32 rows;
    uint64 bytes;
    DamsonStamp inserter;
    DamsonStamp deleter;
} DamsonEntry;

/* The path is palloc'd. */
DmStripeFile damson_entry_file(const DamsonEntry *entry);

/* In the order of their rows, palloc'd. Without a snapshot, all that any transaction can or could
 * yet see. */
DamsonEntry *damson_directory_list(Relation table, Snapshot snapshot, uint32 *count);

/* The stripe that holds a cold row, unless no transaction can see it any more. */
bool damson_directory_find(Relation table, uint64 number, DamsonEntry *entry);

/* Deletes a stripe's entry and marks, but leaves its file and index entries to older snapshots. The
 * caller holds ExclusiveLock on the table. */
void damson_directory_remove_stripe(Relation table, uint64 first_row);

/* Every new storage needs its counter of row numbers, which a rollback does not turn back. */
void damson_directory_add_counter(DamsonStorage storage);

/* Whether a transaction that the snapshot does not see gave the table its present storage. */
bool damson_storage_is_newer(Relation table, Snapshot snapshot);

/* Returns the first of `count` new numbers, which starts a block. Until the caller has released
 * them, or its transaction has ended, the table's rows are not settled. */
uint64 damson_take_row_numbers(Relation table, uint64 count);
void damson_release_row_numbers(Relation table);

/* Gives back unused numbers, from `first` up to `end`, if none has been taken since. */
void damson_return_row_numbers(Relation table, uint64 first, uint64 end);

/* No stripe can yet be added below this number. It is 0 while somebody holds numbers. */
uint64 damson_settled_rows(Relation table);

/* The stripes that `snapshot` sees, oldest first, palloc'd. Their files stay for as long as the
 * caller holds its lock on the table. A column's id in a stripe is its attribute number. */
DmStripeFile *damson_visible_stripes(Relation table, Snapshot snapshot, uint32 *count);

/* Whether this node has stripes or heap pages for it, even if their rows are all deleted. */
bool damson_has_rows_here(Relation table);

/* The file goes if the transaction or savepoint aborts. */
void damson_directory_add_stripe(DamsonStorage storage, CommandId command,
                                 const DamsonEntry *entry);

/* Tallies are the directory's rows that estimate.h counts with. */
typedef struct {
    bool table_exists;
    uint32 count;
    int64 rows;
} DamsonTallies;

DamsonTallies damson_directory_tallies(DamsonStorage storage, Snapshot snapshot);
void damson_directory_add_tally(DamsonStorage storage, bool is_shell, int64 rows);

/* Deletes them, and returns their sum. The caller holds a lock that conflicts with itself. */
int64 damson_directory_take_tallies(DamsonStorage storage);

/* Deletes the table's entries and marks; the files go at commit. The caller holds an exclusive
 * lock. */
void damson_directory_clear(Relation table, bool keep_counter);

/* InvalidOid in a database without the extension. */
Oid damson_directory_relid(void);

/* Sets needed[i] if any transaction, running or prepared, can or could yet see stripe ids[i]. The
 * ids are sorted. Returns the newest transaction that deleted one of the others, if any. */
TransactionId damson_directory_mark_needed(const uint64 *ids, uint32 count, bool *needed);

int damson_compare_stripe_ids(const void *a, const void *b);

#endif
