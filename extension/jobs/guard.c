/* guard.c: a statement has changed a table if it invalidated the table's cache entry, and holds a
 * lock that excludes a step. That covers cascades too. The lock orders it against the step that
 * begins a job: either the statement sees that step, or the step sees the statement. */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "jobs/control.h"
#include "jobs/crew.h"
#include "jobs/guard.h"
#include "jobs/record.h"

/* By OID, modulo its size: the callback must not allocate. */
static bool invalidated[1024];

static void note_invalidation(Datum unused, Oid relid)
{
    if (OidIsValid(relid))
        invalidated[relid % lengthof(invalidated)] = true;
    else
        memset(invalidated, true, sizeof invalidated);
}

void damson_guard_begin(void)
{
    static bool is_registered;
    if (!is_registered)
        CacheRegisterRelcacheCallback(note_invalidation, (Datum) 0);
    is_registered = true;
    memset(invalidated, false, sizeof invalidated);
}

static bool has_begun_elsewhere(const DamsonRecord *record)
{
    return record->job.phase > 0 && record->job.id != damson_claimed_job();
}

static _Noreturn void refuse(const DamsonRecord *record, Oid table)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
            errmsg("table \"%s\" is being changed by job " INT64_FORMAT, get_rel_name(table),
                   record->job.id),
            errhint("Wait for the job to end, or cancel it. See damson.ddl_jobs."));
}

static bool was_changed(Oid relid)
{
    return invalidated[relid % lengthof(invalidated)] &&
           CheckRelationOidLockedByMe(relid, ShareUpdateExclusiveLock, true);
}

/* ALTER INDEX need not lock the table. */
static bool has_changed_index(Oid table)
{
    bool found = false;
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(table));
    Relation catalog = table_open(IndexRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, IndexIndrelidIndexId, true, NULL, 1, &key);
    for (HeapTuple row; !found && (row = systable_getnext(scan));)
        found = was_changed(((Form_pg_index) GETSTRUCT(row))->indexrelid);
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return found;
}

static void check_untouched(const DamsonRecord *record)
{
    ListCell *cell;
    foreach (cell, find_all_inheritors(record->job.table, NoLock, NULL))
        if (was_changed(lfirst_oid(cell)) || has_changed_index(lfirst_oid(cell)))
            refuse(record, lfirst_oid(cell));
}

void damson_guard_end(void)
{
    ListCell *cell;
    CommandCounterIncrement();
    foreach (cell, damson_open_records()) {
        const DamsonRecord *record = lfirst(cell);
        if (get_rel_name(record->job.table) == NULL)
            damson_call_runner_at_commit(); /* to end it, if it is paused */
        else if (has_begun_elsewhere(record))
            check_untouched(record);
    }
}

void damson_guard_table(Oid table)
{
    ListCell *cell;
    foreach (cell, damson_open_records()) {
        const DamsonRecord *record = lfirst(cell);
        if (has_begun_elsewhere(record) && record->job.table == table)
            refuse(record, table);
    }
}
