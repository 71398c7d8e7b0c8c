#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "table/marks.h"

#define MARK_VERSION 1
#define MARK_COLUMNS 8
#define BITMAP_BYTES (DAMSON_BLOCK_WORDS * sizeof(uint64))

/* A block's first key is that of its batch marks. One for each row follows. */
#define KEYS_PER_BLOCK (DAMSON_COLD_ROWS_PER_BLOCK + 1)

/* As a heap tuple holds the columns, none of which is ever NULL. */
typedef struct {
    DamsonStorage storage;
    int64 key;
    int16 version;
    int16 kind;
    int16 mode;
    ItemPointerData successor;
    char rows[FLEXIBLE_ARRAY_MEMBER]; /* a bytea: a batch's bitmap, else empty */
} Row;

static int64 batch_key(uint64 number)
{
    return (int64) (number / DAMSON_COLD_ROWS_PER_BLOCK * KEYS_PER_BLOCK);
}

static int64 single_key(uint64 number)
{
    return batch_key(number) + 1 + (int64) (number % DAMSON_COLD_ROWS_PER_BLOCK);
}

/* No row has offset 0. */
static ItemPointerData block_tid(uint64 number)
{
    ItemPointerData tid = damson_cold_tid(number);
    tid.ip_posid = InvalidOffsetNumber;
    return tid;
}

static LOCKTAG block_tag(Relation table, uint64 number)
{
    LOCKTAG tag;
    ItemPointerData tid = block_tid(number);
    SET_LOCKTAG_TUPLE(tag, table->rd_lockInfo.lockRelId.dbId, RelationGetRelid(table),
                      ItemPointerGetBlockNumberNoCheck(&tid), InvalidOffsetNumber);
    return tag;
}

void damson_lock_cold_block(Relation table, uint64 number)
{
    LOCKTAG tag = block_tag(table, number);
    (void) LockAcquire(&tag, ExclusiveLock, false, false);
}

void damson_unlock_cold_block(Relation table, uint64 number)
{
    LOCKTAG tag = block_tag(table, number);
    LockRelease(&tag, ExclusiveLock, false);
}

static void add_row(Relation table, int64 key, const uint64 *rows, const DamsonMark *mark)
{
    union {
        bytea header;
        char bytes[VARHDRSZ + BITMAP_BYTES];
    } bitmap;
    SET_VARSIZE(&bitmap, rows ? sizeof bitmap : VARHDRSZ);
    if (rows)
        memcpy(bitmap.bytes + VARHDRSZ, rows, BITMAP_BYTES);
    Datum values[MARK_COLUMNS] = {[2] = Int64GetDatum(key),          Int16GetDatum(MARK_VERSION),
                                  Int16GetDatum(mark->kind),         Int16GetDatum(mark->mode),
                                  PointerGetDatum(&mark->successor), PointerGetDatum(&bitmap)};
    if (mark->kind == DAMSON_MARK_LOCK)
        damson_side_insert_transient(DAMSON_MARKS, damson_storage(table), values);
    else
        damson_side_insert(DAMSON_MARKS, damson_storage(table), values, mark->stamp.command);
}

void damson_add_mark(Relation table, uint64 number, const DamsonMark *mark)
{
    add_row(table, single_key(number), NULL, mark);
}

void damson_add_batch_mark(Relation table, uint64 number, const uint64 *rows,
                           const DamsonMark *mark)
{
    add_row(table, batch_key(number), rows, mark);
}

static const Row *next_row(DamsonSideScan *scan)
{
    const Row *row = damson_side_next(scan);
    if (row && row->version != MARK_VERSION)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("row mark has unknown version %d", row->version));
    return row;
}

static void read_bitmap(const Row *row, uint64 *rows)
{
    int64 offset = row->key % KEYS_PER_BLOCK;
    if (offset > 0) {
        memset(rows, 0, BITMAP_BYTES);
        damson_set_bit(rows, offset - 1);
    } else if (VARSIZE_ANY_EXHDR(row->rows) == BITMAP_BYTES) {
        memcpy(rows, VARDATA_ANY(row->rows), BITMAP_BYTES);
    } else {
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("row mark has the wrong size"));
    }
}

static DamsonMark mark_of(const Row *row)
{
    return (DamsonMark){.kind = (DamsonMarkKind) row->kind,
                        .mode = (LockTupleMode) row->mode,
                        .successor = row->successor};
}

/* A lock ends with its transaction. */
static bool is_in_force(const DamsonMark *mark)
{
    return mark->stamp.fate != DAMSON_NOBODY &&
           (mark->kind != DAMSON_MARK_LOCK || mark->stamp.fate != DAMSON_COMMITTED);
}

static uint64 bits_below(const uint64 *bits, uint64 at)
{
    uint64 count = pg_popcount64(bits[at / 64] & (((uint64) 1 << at % 64) - 1));
    for (uint64 word = 0; word < at / 64; word++)
        count += pg_popcount64(bits[word]);
    return count;
}

DamsonMark damson_ending_mark(Relation table, uint64 number, List **locks)
{
    DamsonMark ending = {.stamp.fate = DAMSON_NOBODY};
    uint64 offset = number % DAMSON_COLD_ROWS_PER_BLOCK;
    int64 keys[] = {batch_key(number), single_key(number)};
    DamsonSideScan scan;
    damson_side_begin(&scan, DAMSON_MARKS, damson_storage(table), NULL, AccessShareLock);
    for (size_t at = 0; at < lengthof(keys); at++) {
        damson_side_seek(&scan, keys[at], keys[at]);
        for (const Row *row; (row = next_row(&scan));) {
            uint64 rows[DAMSON_BLOCK_WORDS];
            read_bitmap(row, rows);
            if (!damson_bit_is_set(rows, offset) || (row->kind == DAMSON_MARK_LOCK && !locks))
                continue;
            DamsonMark mark = mark_of(row);
            mark.stamp = damson_side_inserter(&scan);
            if (!is_in_force(&mark))
                continue;
            if (mark.kind == DAMSON_MARK_UPDATE && damson_is_cold(&mark.successor))
                mark.successor =
                    damson_cold_tid(damson_cold_number(&mark.successor) + bits_below(rows, offset));
            if (mark.kind == DAMSON_MARK_LOCK)
                *locks = lappend(*locks, memcpy(palloc(sizeof mark), &mark, sizeof mark));
            else if (!damson_is_done(ending.stamp)) /* one that was running has since aborted */
                ending = mark;
        }
    }
    damson_side_end(&scan);
    return ending;
}

static void begin_blocks(DamsonSideScan *scan, Relation table, uint64 first, uint64 last,
                         Snapshot snapshot, LOCKMODE lock)
{
    damson_side_begin(scan, DAMSON_MARKS, damson_storage(table), snapshot, lock);
    damson_side_seek(scan, batch_key(first), batch_key(last) + KEYS_PER_BLOCK - 1);
}

void damson_visit_marks(Relation table, uint64 first, uint64 last, Snapshot snapshot,
                        DamsonMarkVisitor visit, void *state)
{
    DamsonSideScan scan;
    begin_blocks(&scan, table, first, last, snapshot, AccessShareLock);
    for (const Row *row; (row = next_row(&scan));) {
        DamsonMark mark = mark_of(row);
        if (snapshot == NULL)
            mark.stamp = damson_side_inserter(&scan);
        if (snapshot ? mark.kind == DAMSON_MARK_LOCK : !is_in_force(&mark))
            continue;
        uint64 rows[DAMSON_BLOCK_WORDS];
        read_bitmap(row, rows);
        visit(state, &mark, (uint64) row->key / KEYS_PER_BLOCK * DAMSON_COLD_ROWS_PER_BLOCK, rows);
    }
    damson_side_end(&scan);
}

void damson_remove_marks(Relation table, uint64 first, uint64 last)
{
    DamsonSideScan scan;
    begin_blocks(&scan, table, first, last, SnapshotSelf, RowExclusiveLock);
    while (next_row(&scan))
        damson_side_delete(&scan);
    damson_side_end(&scan);
}
