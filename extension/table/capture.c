#include "postgres.h"

#include "access/xact.h"
#include "port/pg_bitutils.h"
#include "storage/proc.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/format_version.h"
#include "catalog/node.h"
#include "compat/calls.h"
#include "table/capture.h"
#include "table/marks.h"

#define CHANGE_VERSION 1
#define CHANGE_COLUMNS 7
#define BITMAP_BYTES (DAMSON_BLOCK_WORDS * sizeof(uint64))

/* An entry's key is its kind, above its writer's 64-bit xid. A level has a row of its own, whose
 * key is its negative: a change of level then never replaces the row that a writer is reading. */
#define KIND_SHIFT 62

/* As a heap tuple holds the columns, none of which is ever NULL. */
typedef struct {
    DamsonStorage storage;
    int64 key;
    int64 first;
    int32 count;
    int32 version;
    char rows[FLEXIBLE_ARRAY_MEMBER]; /* a bytea: a block's bitmap, else empty */
} Row;

typedef struct {
    Oid relid;
    DamsonCapture level;
} Known;

static HTAB *levels;
static Known last;
static uint64 invalidation_count;

static struct {
    LocalTransactionId transaction;
    List *tables; /* in that transaction's memory */
} written;

static void forget_level(Datum unused, Oid relid)
{
    invalidation_count++;
    last.relid = InvalidOid;
    if (OidIsValid(relid)) {
        hash_search(levels, &relid, HASH_REMOVE, NULL);
        return;
    }
    HASH_SEQ_STATUS scan;
    hash_seq_init(&scan, levels);
    for (Known *known; (known = hash_seq_search(&scan));)
        hash_search(levels, &known->relid, HASH_REMOVE, NULL);
}

static const Row *next_row(DamsonSideScan *scan)
{
    const Row *row = damson_side_next(scan);
    if (row)
        damson_check_format("a logged change", row->version, CHANGE_VERSION);
    return row;
}

static DamsonCapture read_level(Relation table)
{
    DamsonSideScan scan;
    damson_side_begin(&scan, DAMSON_CHANGES, damson_storage(table), SnapshotSelf, AccessShareLock);
    damson_side_seek(&scan, -DAMSON_CAPTURE_MIRRORED, -DAMSON_CAPTURE_ENDS);
    const Row *row = next_row(&scan);
    DamsonCapture level = row ? (DamsonCapture) -row->key : DAMSON_CAPTURE_NOTHING;
    damson_side_end(&scan);
    return level;
}

DamsonCapture damson_capture(Relation table)
{
    Oid relid = RelationGetRelid(table);
    if (last.relid == relid)
        return last.level;
    if (!RelationIsPermanent(table))
        return DAMSON_CAPTURE_NOTHING;
    if (levels == NULL) {
        HASHCTL sizes = {.keysize = sizeof(Oid), .entrysize = sizeof(Known)};
        levels = hash_create("Damson capture levels", 64, &sizes, HASH_ELEM | HASH_BLOBS);
        CacheRegisterRelcacheCallback(forget_level, (Datum) 0);
    }
    const Known *known = hash_search(levels, &relid, HASH_FIND, NULL);
    if (known) {
        last = *known;
        return last.level;
    }
    uint64 invalidations_before = invalidation_count;
    DamsonCapture level = read_level(table);
    if (invalidation_count == invalidations_before)
        *(Known *) hash_search(levels, &relid, HASH_ENTER, NULL) = (Known){relid, level};
    return level;
}

static void add_row(Relation table, int64 key, DamsonChange change, CommandId command)
{
    union {
        bytea header;
        char bytes[VARHDRSZ + BITMAP_BYTES];
    } bitmap;
    SET_VARSIZE(&bitmap, change.rows ? sizeof bitmap : VARHDRSZ);
    if (change.rows)
        memcpy(bitmap.bytes + VARHDRSZ, change.rows, BITMAP_BYTES);
    Datum values[CHANGE_COLUMNS] = {[2] = Int64GetDatum(key),
                                    Int64GetDatum(change.first),
                                    UInt32GetDatum(change.count),
                                    Int32GetDatum(CHANGE_VERSION),
                                    PointerGetDatum(&bitmap)};
    damson_side_insert(DAMSON_CHANGES, damson_storage(table), values, command);
}

void damson_set_capture(Relation table, DamsonCapture level)
{
    DamsonCapture before = read_level(table);
    if (level < before)
        damson_side_remove(DAMSON_CHANGES, damson_storage(table), -(int64) before,
                           -(int64) level - 1);
    for (int64 next = before + 1; next <= level; next++)
        add_row(table, -next, (DamsonChange){0}, GetCurrentCommandId(true));
    CacheInvalidateRelcache(table);
    CommandCounterIncrement();
}

bool damson_rows_are_pinned(Relation table)
{
    const char *schema = get_namespace_name(RelationGetNamespace(table));
    return damson_capture(table) != DAMSON_CAPTURE_NOTHING ||
           strncmp(schema, DAMSON_SHADOW_PREFIX, strlen(DAMSON_SHADOW_PREFIX)) == 0;
}

void damson_drop_stale_changes(Relation table)
{
    if (damson_capture(table) == DAMSON_CAPTURE_NOTHING)
        damson_side_remove(DAMSON_CHANGES, damson_storage(table), 0, PG_INT64_MAX);
}

void damson_note_captured_write(Relation table)
{
    if (damson_node_segment_id() >= 0 || damson_capture(table) == DAMSON_CAPTURE_NOTHING)
        return;
    if (written.transaction != damson_own_transaction())
        written.tables = NIL;
    written.transaction = damson_own_transaction();
    MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
    written.tables = list_append_unique_oid(written.tables, RelationGetRelid(table));
    MemoryContextSwitchTo(caller);
}

List *damson_take_captured_tables(void)
{
    List *tables = written.transaction == damson_own_transaction() ? written.tables : NIL;
    written.tables = NIL;
    return tables;
}

static int64 key_of(DamsonChangeKind kind, FullTransactionId writer)
{
    return (int64) ((uint64) kind << KIND_SHIFT | U64FromFullTransactionId(writer));
}

static bool captures(Relation table, DamsonChangeKind kind)
{
    return damson_capture(table) >=
           (kind == DAMSON_ROW_ENDED ? DAMSON_CAPTURE_ENDS : DAMSON_CAPTURE_ALL);
}

static void log_change(Relation table, DamsonChangeKind kind, ItemPointerData first, uint32 count,
                       const uint64 *rows, CommandId command)
{
    DamsonChange change = {damson_row_id(&first, damson_node_segment_id()), count, rows};
    add_row(table, key_of(kind, GetTopFullTransactionId()), change, command);
    damson_note_captured_write(table);
}

void damson_capture_row(Relation table, DamsonChangeKind kind, const ItemPointerData *tid,
                        CommandId command)
{
    if (captures(table, kind))
        log_change(table, kind, *tid, 1, NULL, command);
}

void damson_capture_ended_block(Relation table, uint64 number, const uint64 *rows,
                                CommandId command)
{
    if (!captures(table, DAMSON_ROW_ENDED))
        return;
    uint32 count = (uint32) pg_popcount((const char *) rows, BITMAP_BYTES);
    if (count > 0)
        log_change(table, DAMSON_ROW_ENDED,
                   damson_cold_tid(number - number % DAMSON_COLD_ROWS_PER_BLOCK), count, rows,
                   command);
}

void damson_capture_stripe(Relation table, const DamsonEntry *entry, CommandId command)
{
    if (captures(table, DAMSON_ROW_ADDED))
        log_change(table, DAMSON_ROW_ADDED, damson_cold_tid(entry->first_row), entry->rows, NULL,
                   command);
}

void damson_visit_changes(Relation table, DamsonChangeKind kind, Snapshot snapshot,
                          DamsonVerdict (*visit)(void *, const DamsonChange *), void *state)
{
    int64 low = key_of(kind, InvalidFullTransactionId);
    int64 high = low + (((int64) 1 << KIND_SHIFT) - 1);
    if (snapshot == SnapshotSelf)
        low = high = key_of(kind, GetTopFullTransactionIdIfAny());

    DamsonSideScan scan;
    damson_side_begin(&scan, DAMSON_CHANGES, damson_storage(table), snapshot, RowExclusiveLock);
    damson_side_seek(&scan, low, high);
    for (const Row *row; (row = next_row(&scan));) {
        uint64 rows[DAMSON_BLOCK_WORDS];
        DamsonChange change = {.first = row->first, .count = row->count};
        if (VARSIZE_ANY_EXHDR(row->rows) == BITMAP_BYTES)
            change.rows = memcpy(rows, VARDATA_ANY(row->rows), BITMAP_BYTES);
        DamsonVerdict verdict = visit(state, &change);
        if (verdict == DAMSON_STOP)
            break;
        if (verdict == DAMSON_TAKE_CHANGE)
            damson_side_delete(&scan);
    }
    damson_side_end(&scan);
}
