#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/multixact.h"
#include "access/table.h"
#include "access/tableam.h"
#include "postmaster/autovacuum.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/pgstat_internal.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "table/analyze.h"
#include "table/census.h"
#include "table/estimate.h"

#include "compat/calls.h"
#include "compat/maintenance.h"
#include "table/local.h"
#include "table/sweep.h"
#include "table/tid.h"
#include "table/vacuum.h"

static List **vacuumed;
static MemoryContext vacuumed_context;

void damson_record_vacuumed(List **list)
{
    vacuumed = list;
    vacuumed_context = CurrentMemoryContext;
}

static void record(Relation table, const VacuumParams *parameters)
{
    MemoryContext caller = MemoryContextSwitchTo(vacuumed_context);
    DamsonVacuumed *item = palloc(sizeof *item);
    *item = (DamsonVacuumed){RelationGetRelid(table), *parameters};
    *vacuumed = lappend(*vacuumed, item);
    MemoryContextSwitchTo(caller);
}

static bool is_dead_cold_entry(ItemPointer tid, void *census)
{
    return damson_is_cold(tid) && damson_is_dead_to_all(census, tid);
}

static void set_size(Relation relation, BlockNumber pages, double rows, bool has_index)
{
    vac_update_relstats(relation, pages, rows, 0, 0, has_index, InvalidTransactionId,
                        InvalidMultiXactId, NULL, NULL, false);
}

/* A cold TID is never used again, so an entry that stays a while longer does no harm. */
static void remove_cold_entries(Relation table, double rows, BufferAccessStrategy strategy)
{
    int count;
    Relation *indexes;
    vac_open_indexes(table, RowExclusiveLock, &count, &indexes);
    DamsonCensus *census = count > 0 ? damson_take_census(table) : NULL;
    for (int at = 0; at < count && (census->count > 0 || census->settled_rows > 0); at++) {
        IndexVacuumInfo info = {.index = indexes[at],
                                .estimated_count = true,
                                .message_level = DEBUG2,
                                .num_heap_tuples = rows,
                                .strategy = strategy};
        damson_name_vacuumed_table(&info, table);
        IndexBulkDeleteResult *result = index_bulk_delete(&info, NULL, is_dead_cold_entry, census);
        result = index_vacuum_cleanup(&info, result);
        if (result && !result->estimated_count)
            set_size(indexes[at], result->num_pages, result->num_index_tuples, false);
    }
    vac_close_indexes(count, indexes, NoLock);
}

/* A second pgstat_report_vacuum would count a second VACUUM, and forget the dead rows. */
static void report_live_rows(Relation table, double rows)
{
    PgStat_EntryRef *entry = pgstat_get_entry_ref_locked(PGSTAT_KIND_RELATION, MyDatabaseId,
                                                         RelationGetRelid(table), false);
    ((PgStatShared_Relation *) entry->shared_stats)->stats.live_tuples = (PgStat_Counter) rows;
    pgstat_unlock_entry(entry);
}

/* The heap's own VACUUM takes the hot rows for the whole table, so its figures are corrected. A
 * VACUUM statement sweeps once, after its last table. */
void damson_vacuum_table(Relation table, VacuumParams *parameters, BufferAccessStrategy strategy)
{
    bool is_urgent = damson_vacuum_is_urgent(table);
    GetHeapamTableAmRoutine()->relation_vacuum(table, parameters, strategy);

    double rows = damson_row_estimate(table);
    if (!damson_is_shell(table) && parameters->index_cleanup != VACOPTVALUE_DISABLED && !is_urgent)
        remove_cold_entries(table, rows, strategy);
    set_size(table, damson_claimed_blocks(table), rows, table->rd_rel->relhasindex);
    report_live_rows(table, rows);
    if (vacuumed)
        record(table, parameters);
    if (AmAutoVacuumWorkerProcess())
        damson_sweep();
}

/* Trying the lock instead would log it, and standbys would end the queries that hold the table. */
static bool is_in_use(Oid relid)
{
    LOCKTAG tag;
    int holders;
    SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
    pfree(GetLockConflicts(&tag, AccessExclusiveLock, &holders));
    return holders > 0;
}

/* Every query on a Damson table uses these, so truncation must not wait around for its lock. */
static void vacuum_side_table(Oid relid, VacuumParams parameters)
{
    if (!OidIsValid(relid) || !ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock))
        return;
    if (is_in_use(relid))
        parameters.truncate = VACOPTVALUE_DISABLED;
    PushActiveSnapshot(GetTransactionSnapshot()); /* its xmin keeps pg_subtrans from being cut */
    Relation side = table_open(relid, NoLock);
    table_relation_vacuum(side, &parameters, GetAccessStrategy(BAS_VACUUM));
    table_close(side, NoLock);
    PopActiveSnapshot();
}

void damson_vacuum_side_tables(const VacuumParams *parameters)
{
    VacuumParams quiet = *parameters;
    quiet.options &= ~VACOPT_VERBOSE;
    quiet.nworkers = -1;
    for (DamsonSideTable side = 0; side < DAMSON_SIDE_TABLE_COUNT; side++)
        vacuum_side_table(damson_side_relid(side), quiet);
}
