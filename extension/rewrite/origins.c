/* origins.c: a hot copy has a row of its own, which goes with the copy, since its TID can be used
 * again. Cold copies share a row for each block of origins. That row stays: a cold row's number is
 * never used again, and deleting a copy twice does nothing. So no two writers change one row. */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/format_version.h"
#include "compat/calls.h"
#include "rewrite/origins.h"
#include "table/bulk_change.h"

#define ORIGIN_VERSION 1
#define ORIGIN_COLUMNS 6
#define MOST_LISTED 1024 /* so that a row fits a page */
#define MOST_DOOMED ((size_t) 1 << 20)

/* A block's first key is that of its shared rows. One for each origin follows. */
#define KEYS_PER_BLOCK (DAMSON_BLOCK_IDS + 1)

/* The distances from the first copy are left out if they are 0, 1, 2 and so on. */
typedef struct {
    uint64 origins[DAMSON_BLOCK_WORDS];
    int32 distances[MOST_LISTED];
} Shared;

/* As a heap tuple holds the columns, none of which is ever NULL. */
typedef struct {
    DamsonStorage storage;
    int64 key;
    int64 first_copy;
    int32 version;
    char rows[FLEXIBLE_ARRAY_MEMBER]; /* a bytea: the start of a Shared, or empty */
} Row;

typedef struct {
    Relation shadow;
    CommandId command;
    int64 *copies;
    size_t count, capacity;
} Doomed;

static int64 shared_key(int64 origin)
{
    return origin / DAMSON_BLOCK_IDS * KEYS_PER_BLOCK;
}

static int64 own_key(int64 origin)
{
    return shared_key(origin) + 1 + origin % DAMSON_BLOCK_IDS;
}

static bool is_cold(int64 id)
{
    return (id & DAMSON_COLD_ROW_LIMIT) != 0;
}

/* Of DamsonCopy too, which starts with its origin. */
static int compare_ids(const void *a, const void *b)
{
    return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

static void add_row(Relation shadow, int64 key, int64 first_copy, const Shared *shared,
                    size_t bytes, CommandId command)
{
    union {
        bytea header;
        char bytes[VARHDRSZ + sizeof(Shared)];
    } rows;
    SET_VARSIZE(&rows, VARHDRSZ + bytes);
    if (shared)
        memcpy(rows.bytes + VARHDRSZ, shared, bytes);
    Datum values[ORIGIN_COLUMNS] = {[2] = Int64GetDatum(key),
                                    Int64GetDatum(first_copy),
                                    Int32GetDatum(ORIGIN_VERSION),
                                    PointerGetDatum(&rows)};
    damson_side_insert(DAMSON_ORIGINS, damson_storage(shadow), values, command);
}

/* Returns how many of the copies it has taken. */
static size_t add_shared(Relation shadow, const DamsonCopy *copies, size_t count, CommandId command)
{
    Shared shared = {0};
    bool are_consecutive = true;
    size_t at = 0;
    for (; at < count && shared_key(copies[at].origin) == shared_key(copies->origin); at++) {
        int64 distance = copies[at].copy - copies->copy;
        bool follows = are_consecutive && distance == (int64) at;
        if (distance != (int32) distance || (!follows && at >= MOST_LISTED))
            break;
        are_consecutive = follows;
        damson_set_bit(shared.origins, copies[at].origin % DAMSON_BLOCK_IDS);
        if (at < MOST_LISTED)
            shared.distances[at] = (int32) distance;
    }
    add_row(shadow, shared_key(copies->origin), copies->copy, &shared,
            offsetof(Shared, distances) + (are_consecutive ? 0 : at * sizeof(int32)), command);
    return at;
}

void damson_add_origins(Relation shadow, DamsonCopy *copies, size_t count, CommandId command)
{
    qsort(copies, count, sizeof *copies, compare_ids);
    for (const DamsonCopy *copy = copies, *end = copies + count; copy < end;) {
        if (is_cold(copy->copy)) {
            copy += add_shared(shadow, copy, end - copy, command);
        } else {
            add_row(shadow, own_key(copy->origin), copy->copy, NULL, 0, command);
            copy++;
        }
    }
}

/* They count as moved, so that a writer whose snapshot is too old to follow gets 40001. */
static void delete_doomed(Doomed *doomed)
{
    if (doomed->count == 0)
        return;
    qsort(doomed->copies, doomed->count, sizeof(int64), compare_ids);
    DamsonBulkChange *change =
        damson_bulk_begin(doomed->shadow, doomed->command, GetActiveSnapshot());
    for (size_t first = 0; first < doomed->count; first += DM_BATCH_ROWS) {
        ItemPointerData tids[DM_BATCH_ROWS];
        DamsonOutcome outcomes[DM_BATCH_ROWS];
        uint32 count = Min(doomed->count - first, DM_BATCH_ROWS);
        for (uint32 at = 0; at < count; at++)
            tids[at] = damson_tid_of(doomed->copies[first + at]);
        damson_bulk_delete(change, tids, count, true, outcomes);
    }
    damson_bulk_finish(change);
    doomed->count = 0;
}

static void doom(Doomed *doomed, int64 copy)
{
    if (doomed->count == doomed->capacity) {
        doomed->capacity *= 2;
        doomed->copies = repalloc(doomed->copies, doomed->capacity * sizeof(int64));
    }
    doomed->copies[doomed->count++] = copy;
}

static const Row *next_row(DamsonSideScan *scan)
{
    const Row *row = damson_side_next(scan);
    if (row == NULL)
        return NULL;
    damson_check_format("a shadow copy's origin", row->version, ORIGIN_VERSION);
    if (VARSIZE_ANY_EXHDR(row->rows) > sizeof(Shared))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("a shadow copy's origin is damaged"));
    return row;
}

static void doom_shared(Doomed *doomed, const Row *row, const DamsonRowBlock *block)
{
    Shared shared;
    size_t bytes = VARSIZE_ANY_EXHDR(row->rows);
    memcpy(&shared, VARDATA_ANY(row->rows), bytes);
    int before = 0;
    for (int word = 0; word < DAMSON_BLOCK_WORDS; word++) {
        uint64 origins = shared.origins[word];
        for (uint64 left = origins & block->rows[word]; left != 0; left &= left - 1) {
            int at = before + pg_popcount64(origins & ((left & -left) - 1));
            doom(doomed, row->first_copy +
                             (bytes > offsetof(Shared, distances) ? shared.distances[at] : at));
        }
        before += pg_popcount64(origins);
    }
}

static void doom_block(Doomed *doomed, DamsonSideScan *scan, const DamsonRowBlock *block)
{
    int64 key = shared_key(block->first);
    damson_side_seek(scan, key, key);
    for (const Row *row; (row = next_row(scan));)
        doom_shared(doomed, row, block);

    int low = 0;
    int high = DAMSON_BLOCK_IDS - 1;
    while (low < high && !damson_bit_is_set(block->rows, low))
        low++;
    while (low < high && !damson_bit_is_set(block->rows, high))
        high--;
    damson_side_seek(scan, own_key(block->first + low), own_key(block->first + high));
    for (const Row *row; (row = next_row(scan));) {
        if (damson_bit_is_set(block->rows, row->key - key - 1)) {
            doom(doomed, row->first_copy);
            damson_side_delete(scan);
        }
    }
}

void damson_delete_copies(Relation shadow, const DamsonRowBlock *origins, size_t block_count,
                          CommandId command)
{
    Doomed doomed = {shadow, command, palloc(DM_BATCH_ROWS * sizeof(int64)), 0, DM_BATCH_ROWS};
    DamsonSideScan scan;
    damson_side_begin(&scan, DAMSON_ORIGINS, damson_storage(shadow), SnapshotSelf,
                      RowExclusiveLock);
    for (size_t at = 0; at < block_count; at++) {
        doom_block(&doomed, &scan, &origins[at]);
        if (doomed.count >= MOST_DOOMED)
            delete_doomed(&doomed);
    }
    damson_side_end(&scan);
    delete_doomed(&doomed);
}

void damson_drop_origins(Relation table)
{
    damson_side_remove(DAMSON_ORIGINS, damson_storage(table), 0, PG_INT64_MAX);
}
