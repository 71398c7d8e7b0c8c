#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "commands/sequence.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/placement.h"
#include "compat/calls.h"
#include "jobs/record.h"

#define HISTORY_JOBS 1000

/* A time or a reference of 0 is stored as NULL. */
typedef enum { BOOLEAN, INTEGER, BIGINT, BIGINT_OR_NULL, TEXT, BYTES } Form;

typedef struct {
    Form form;
    size_t offset;
} Column;

/* In the order of sql/damson--1.sql. The index has the first two. */
static const Column job_columns[] = {
    {BOOLEAN, offsetof(DamsonRecord, has_ended)},
    {BIGINT, offsetof(DamsonRecord, job.id)},
    {INTEGER, offsetof(DamsonRecord, state)},
    {TEXT, offsetof(DamsonRecord, kind)},
    {INTEGER, offsetof(DamsonRecord, job.table)},
    {TEXT, offsetof(DamsonRecord, table_schema)},
    {TEXT, offsetof(DamsonRecord, table_name)},
    {TEXT, offsetof(DamsonRecord, job.query)},
    {INTEGER, offsetof(DamsonRecord, role)},
    {INTEGER, offsetof(DamsonRecord, session_role)},
    {BYTES, offsetof(DamsonRecord, settings)},
    {INTEGER, offsetof(DamsonRecord, job.phase)},
    {BYTES, offsetof(DamsonRecord, job.progress)},
    {BOOLEAN, offsetof(DamsonRecord, job.is_past_return)},
    {INTEGER, offsetof(DamsonRecord, job.schema_state)},
    {TEXT, offsetof(DamsonRecord, schema_states)},
    {BIGINT, offsetof(DamsonRecord, job.rows_done)},
    {BIGINT, offsetof(DamsonRecord, job.rows_expected)},
    {TEXT, offsetof(DamsonRecord, job.snapshot)},
    {BIGINT_OR_NULL, offsetof(DamsonRecord, submitted_at)},
    {BIGINT_OR_NULL, offsetof(DamsonRecord, started_at)},
    {BIGINT_OR_NULL, offsetof(DamsonRecord, turn_at)},
    {BIGINT_OR_NULL, offsetof(DamsonRecord, ended_at)},
    {BIGINT_OR_NULL, offsetof(DamsonRecord, depends_on)},
    {INTEGER, offsetof(DamsonRecord, priority)},
    {TEXT, offsetof(DamsonRecord, last_error)},
    {INTEGER, offsetof(DamsonRecord, error_count)},
    {INTEGER, offsetof(DamsonRecord, lost_turns)},
    {BYTES, offsetof(DamsonRecord, notices)},
    {BYTES, offsetof(DamsonRecord, error)},
};

static const Column order_columns[] = {
    {BIGINT, offsetof(DamsonOrder, job_id)},
    {BIGINT, offsetof(DamsonOrder, given_at)},
    {INTEGER, offsetof(DamsonOrder, kind)},
    {INTEGER, offsetof(DamsonOrder, priority)},
};

static Oid own_relation(const char *name)
{
    return get_relname_relid(name, get_namespace_oid(DAMSON_NAME, true));
}

/* Without the extension, anybody may have made a schema of its name. */
static bool has_job_table(void)
{
    return OidIsValid(get_am_oid(DAMSON_NAME, true)) && OidIsValid(own_relation("_jobs"));
}

static Relation open_own(const char *name, int column_count, LOCKMODE lock)
{
    Relation table = table_open(own_relation(name), lock);
    if (RelationGetNumberOfAttributes(table) != column_count)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("table \"damson.%s\" is from another version of Damson", name));
    return table;
}

static Relation open_jobs(LOCKMODE lock)
{
    return open_own("_jobs", lengthof(job_columns), lock);
}

static Relation open_orders(LOCKMODE lock)
{
    return open_own("_job_orders", lengthof(order_columns), lock);
}

static Datum field_value(Form form, const void *field, bool *is_null)
{
    *is_null = false;
    switch (form) {
    case BOOLEAN:
        return BoolGetDatum(*(const bool *) field);
    case INTEGER:
        return Int32GetDatum(*(const int32 *) field);
    case BIGINT:
    case BIGINT_OR_NULL:
        *is_null = form == BIGINT_OR_NULL && *(const int64 *) field == 0;
        return Int64GetDatum(*(const int64 *) field);
    case TEXT:
        *is_null = *(char *const *) field == NULL;
        return *is_null ? 0 : CStringGetTextDatum(*(char *const *) field);
    case BYTES: {
        const StringInfoData *bytes = field;
        return PointerGetDatum(cstring_to_text_with_len(bytes->len ? bytes->data : "", bytes->len));
    }
    }
    pg_unreachable();
}

static void set_field(Form form, void *field, Datum value)
{
    switch (form) {
    case BOOLEAN:
        *(bool *) field = DatumGetBool(value);
        return;
    case INTEGER:
        *(int32 *) field = DatumGetInt32(value);
        return;
    case BIGINT:
    case BIGINT_OR_NULL:
        *(int64 *) field = DatumGetInt64(value);
        return;
    case TEXT:
        *(char **) field = TextDatumGetCString(value);
        return;
    case BYTES: {
        const bytea *bytes = DatumGetByteaPP(value);
        initStringInfo(field);
        appendBinaryStringInfo(field, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
        return;
    }
    }
}

static HeapTuple form_row(Relation table, const Column *columns, const void *fields)
{
    Datum values[lengthof(job_columns)];
    bool nulls[lengthof(job_columns)];
    for (int at = 0; at < RelationGetNumberOfAttributes(table); at++)
        values[at] =
            field_value(columns[at].form, (const char *) fields + columns[at].offset, &nulls[at]);
    return heap_form_tuple(RelationGetDescr(table), values, nulls);
}

static void *read_row(Relation table, HeapTuple row, const Column *columns, size_t bytes)
{
    Datum values[lengthof(job_columns)];
    bool nulls[lengthof(job_columns)];
    char *fields = palloc0(bytes);
    heap_deform_tuple(row, RelationGetDescr(table), values, nulls);
    for (int at = 0; at < RelationGetNumberOfAttributes(table); at++)
        if (!nulls[at])
            set_field(columns[at].form, fields + columns[at].offset, values[at]);
    return fields;
}

/* Their places hold only while the table is locked, since VACUUM FULL moves rows. */
static List *find_jobs(Relation table, bool has_ended, int64 lowest_id, int64 highest_id)
{
    List *rows = NIL;
    ScanKeyData keys[3];
    ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_BOOLEQ, BoolGetDatum(has_ended));
    ScanKeyInit(&keys[1], 2, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(lowest_id));
    ScanKeyInit(&keys[2], 2, BTLessEqualStrategyNumber, F_INT8LE, Int64GetDatum(highest_id));
    SysScanDesc scan = systable_beginscan(table, own_relation("_jobs_key"), true,
                                          GetActiveSnapshot(), lengthof(keys), keys);
    for (HeapTuple row; (row = systable_getnext(scan));)
        rows = lappend(rows, heap_copytuple(row));
    systable_endscan(scan);
    return rows;
}

static List *read_records(int64 lowest_id, int64 highest_id, bool or_ended)
{
    List *records = NIL;
    ListCell *cell;
    if (!has_job_table())
        return NIL;
    Relation table = open_jobs(AccessShareLock);
    PushActiveSnapshot(GetLatestSnapshot());
    List *rows = find_jobs(table, false, lowest_id, highest_id);
    if (rows == NIL && or_ended)
        rows = find_jobs(table, true, lowest_id, highest_id);
    foreach (cell, rows)
        records =
            lappend(records, read_row(table, lfirst(cell), job_columns, sizeof(DamsonRecord)));
    PopActiveSnapshot();
    table_close(table, AccessShareLock);
    return records;
}

DamsonRecord *damson_read_record(int64 id)
{
    List *found = read_records(id, id, true);
    return found ? linitial(found) : NULL;
}

List *damson_open_records(void)
{
    return read_records(0, PG_INT64_MAX, false);
}

void damson_lock_queue(void)
{
    LockDatabaseObject(RelationRelationId, own_relation("_jobs"), 0, ExclusiveLock);
}

/* Long values are toasted, which needs a snapshot. */
void damson_insert_record(DamsonRecord *record)
{
    PushActiveSnapshot(GetLatestSnapshot());
    Relation table = open_jobs(RowExclusiveLock);
    record->job.id = nextval_internal(own_relation("_job_ids"), false);
    CatalogTupleInsert(table, form_row(table, job_columns, record));
    table_close(table, NoLock);
    PopActiveSnapshot();
}

/* Another runner that is deleting it too is not waited for. */
static void delete_row(Relation table, ItemPointer place)
{
    heap_delete(table, place, GetCurrentCommandId(true), InvalidSnapshot, false,
                &(TM_FailureData){0}, false);
}

static void tidy_after(Relation table, int64 ended_id)
{
    ListCell *cell;
    foreach (cell, find_jobs(table, true, 0, ended_id - HISTORY_JOBS))
        delete_row(table, &((HeapTuple) lfirst(cell))->t_self);
    foreach (cell, damson_read_orders()) {
        int64 id = ((const DamsonOrder *) lfirst(cell))->job_id;
        const DamsonRecord *record = damson_read_record(id);
        if (record == NULL || record->has_ended)
            damson_take_orders(id);
    }
}

void damson_update_record(const DamsonRecord *record)
{
    Relation table = open_jobs(RowExclusiveLock);
    PushActiveSnapshot(GetLatestSnapshot());
    List *rows = find_jobs(table, false, record->job.id, record->job.id);
    if (rows == NIL)
        elog(ERROR, "job " INT64_FORMAT " is not open", record->job.id);
    CatalogTupleUpdate(table, &((HeapTuple) linitial(rows))->t_self,
                       form_row(table, job_columns, record));
    CommandCounterIncrement();
    if (record->has_ended)
        tidy_after(table, record->job.id);
    PopActiveSnapshot();
    table_close(table, NoLock);
}

static bool lies_in(Oid partition, Oid table)
{
    return get_rel_relispartition(partition) &&
           list_member_oid(get_partition_ancestors(partition), table);
}

bool damson_tables_overlap(Oid a, Oid b)
{
    return a == b || lies_in(a, b) || lies_in(b, a);
}

void damson_insert_order(int64 job_id, DamsonOrderKind kind, int priority)
{
    DamsonOrder order = {
        .job_id = job_id, .given_at = GetCurrentTimestamp(), .kind = kind, .priority = priority};
    Relation table = open_orders(RowExclusiveLock);
    simple_heap_insert(table, form_row(table, order_columns, &order));
    table_close(table, NoLock);
}

static int compare_orders(const ListCell *a, const ListCell *b)
{
    return timestamptz_cmp_internal(((const DamsonOrder *) lfirst(a))->given_at,
                                    ((const DamsonOrder *) lfirst(b))->given_at);
}

/* Reads all orders, or else deletes and returns those of one job. */
static List *scan_orders(const int64 *taken_id)
{
    List *orders = NIL;
    LOCKMODE lock = taken_id ? RowExclusiveLock : AccessShareLock;
    Relation table = open_orders(lock);
    Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
    TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);
    for (HeapTuple row; (row = heap_getnext(scan, ForwardScanDirection));) {
        DamsonOrder *order = read_row(table, row, order_columns, sizeof *order);
        if (taken_id && order->job_id != *taken_id)
            continue;
        if (taken_id)
            delete_row(table, &row->t_self);
        orders = lappend(orders, order);
    }
    table_endscan(scan);
    UnregisterSnapshot(snapshot);
    table_close(table, taken_id && orders ? NoLock : lock);
    list_sort(orders, compare_orders);
    return orders;
}

List *damson_read_orders(void)
{
    return scan_orders(NULL);
}

List *damson_take_orders(int64 job_id)
{
    List *orders = scan_orders(&job_id);
    CommandCounterIncrement();
    return orders;
}
