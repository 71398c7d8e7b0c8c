#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/format_version.h"
#include "compat/calls.h"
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
static LOCKTAG block_tag(Relation table, uint64 number)
{
    LOCKTAG tag;
    ItemPointerData tid = damson_cold_tid(number);
    SET_LOCKTAG_TUPLE(tag, table->rd_lockInfo.lockRelId.dbId, RelationGetRelid(table),
                      ItemPointerGetBlockNumber(&tid), InvalidOffsetNumber);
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
    if (row)
        damson_check_format("a row mark", row->version, MARK_VERSION);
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

static void seek_blocks(DamsonSideScan *scan, uint64 first, uint64 last)
{
    damson_side_seek(scan, batch_key(first), batch_key(last) + KEYS_PER_BLOCK - 1);
}

static void visit_found(DamsonSideScan *scan, bool with_stamps, DamsonMarkVisitor visit,
                        void *state)
{
    for (const Row *row; (row = next_row(scan));) {
        DamsonMark mark = mark_of(row);
        if (with_stamps)
            mark.stamp = damson_side_inserter(scan);
        if (with_stamps ? !is_in_force(&mark) : mark.kind == DAMSON_MARK_LOCK)
            continue;
        uint64 rows[DAMSON_BLOCK_WORDS];
        read_bitmap(row, rows);
        visit(state, &mark, (uint64) row->key / KEYS_PER_BLOCK * DAMSON_COLD_ROWS_PER_BLOCK, rows);
    }
}

void damson_visit_marks(Relation table, uint64 first, uint64 last, Snapshot snapshot,
                        DamsonMarkVisitor visit, void *state)
{
    DamsonSideScan scan;
    damson_side_begin(&scan, DAMSON_MARKS, damson_storage(table), snapshot, AccessShareLock);
    seek_blocks(&scan, first, last);
    visit_found(&scan, snapshot == NULL, visit, state);
    damson_side_end(&scan);
}

void damson_visit_marks_of(Relation table, const uint64 *numbers, uint32 count,
                           DamsonMarkVisitor visit, void *state)
{
    DamsonSideScan scan;
    damson_side_begin(&scan, DAMSON_MARKS, damson_storage(table), NULL, AccessShareLock);
    for (uint32 at = 0; at <= count; at++) {
        int64 key = at == 0 ? batch_key(numbers[0]) : single_key(numbers[at - 1]);
        damson_side_seek(&scan, key, key);
        visit_found(&scan, true, visit, state);
    }
    damson_side_end(&scan);
}

typedef struct {
    uint64 number;
    DamsonMark ending;
    List **locks;
} History;

static void note_mark(void *state, const DamsonMark *mark, uint64 block_start, const uint64 *rows)
{
    History *history = state;
    uint64 offset = history->number - block_start;
    if (!damson_bit_is_set(rows, offset))
        return;
    if (mark->kind == DAMSON_MARK_LOCK) {
        if (history->locks)
            *history->locks =
                lappend(*history->locks, memcpy(palloc(sizeof *mark), mark, sizeof *mark));
    } else if (!damson_is_done(history->ending.stamp)) { /* one that was running has aborted */
        history->ending = *mark;
        if (mark->kind == DAMSON_MARK_UPDATE && damson_is_cold(&mark->successor))
            history->ending.successor =
                damson_cold_tid(damson_cold_number(&mark->successor) + bits_below(rows, offset));
    }
}

DamsonMark damson_ending_mark(Relation table, uint64 number, List **locks)
{
    History history = {.number = number, .ending.stamp.fate = DAMSON_NOBODY, .locks = locks};
    damson_visit_marks_of(table, &number, 1, note_mark, &history);
    return history.ending;
}

void damson_remove_marks(Relation table, uint64 first, uint64 last)
{
    DamsonSideScan scan;
    damson_side_begin(&scan, DAMSON_MARKS, damson_storage(table), SnapshotSelf, RowExclusiveLock);
    seek_blocks(&scan, first, last);
    while (next_row(&scan))
        damson_side_delete(&scan);
    damson_side_end(&scan);
}
