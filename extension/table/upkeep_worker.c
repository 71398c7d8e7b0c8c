#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/autovacuum.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/placement.h"
#include "catalog/worker.h"
#include "compat/calls.h"
#include "table/estimate.h"
#include "table/heap_fork.h"
#include "table/sweep.h"
#include "table/upkeep.h"
#include "table/upkeep_worker.h"

/* Autovacuum waits for a fifth of all rows to die, while every scan wades through the dead hot
 * ones. A lazy VACUUM reads the indexes in full, though, so with those it waits for a share too. */
#define DEAD_ROWS 1000
#define DEAD_SHARE_WITH_INDEXES 0.01

void damson_register_upkeep_launcher(void)
{
    damson_register_permanent_worker("damson upkeep launcher", "damson_upkeep_launcher_main");
}

/* The oids, in TopMemoryContext, of a catalog's rows that pass the test. */
static List *list_catalog(Oid catalog, Oid (*wanted)(HeapTuple row, Oid argument), Oid argument)
{
    List *oids = NIL;
    Relation relation = table_open(catalog, AccessShareLock);
    TableScanDesc scan = table_beginscan_catalog(relation, 0, NULL);
    for (HeapTuple row; (row = heap_getnext(scan, ForwardScanDirection));) {
        Oid oid = wanted(row, argument);
        MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
        if (OidIsValid(oid))
            oids = lappend_oid(oids, oid);
        MemoryContextSwitchTo(caller);
    }
    table_endscan(scan);
    table_close(relation, AccessShareLock);
    return oids;
}

/* A template that had stripes could no longer be copied. */
static Oid ordinary_database(HeapTuple row, Oid unused)
{
    Form_pg_database database = (Form_pg_database) GETSTRUCT(row);
    return database->datallowconn && !database->datistemplate && !database_is_invalid_form(database)
               ? database->oid
               : InvalidOid;
}

static void visit_database(Oid database)
{
    BackgroundWorker worker = damson_describe_worker("damson upkeep", "damson_upkeep_worker_main");
    BackgroundWorkerHandle *handle;
    worker.bgw_main_arg = ObjectIdGetDatum(database);
    worker.bgw_notify_pid = MyProcPid;
    if (!RegisterDynamicBackgroundWorker(&worker, &handle)) {
        ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("no background worker is free for the upkeep of Damson tables"),
                errhint("Raise \"max_worker_processes\"."));
        return;
    }
    (void) WaitForBackgroundWorkerShutdown(handle);
    pfree(handle);
}

static void nap(void)
{
    TimestampTz start = GetCurrentTimestamp();
    for (;;) {
        long left_ms = autovacuum_naptime * 1000L -
                       TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());
        if (left_ms <= 0)
            return;
        damson_worker_rest(left_ms);
    }
}

void damson_upkeep_launcher_main(Datum unused)
{
    damson_start_working(NULL);
    for (;;) {
        nap();
        StartTransactionCommand();
        (void) GetTransactionSnapshot(); /* reading a catalog needs a horizon */
        List *databases = list_catalog(DatabaseRelationId, ordinary_database, InvalidOid);
        CommitTransactionCommand();
        ListCell *cell;
        foreach (cell, databases) {
            damson_worker_serve_signals();
            if (AutoVacuumingActive())
                visit_database(lfirst_oid(cell));
        }
        list_free(databases);
    }
}

static Oid shared_table(HeapTuple row, Oid method)
{
    Form_pg_class table = (Form_pg_class) GETSTRUCT(row);
    return table->relam == method && table->relpersistence != RELPERSISTENCE_TEMP &&
                   RELKIND_HAS_STORAGE(table->relkind)
               ? table->oid
               : InvalidOid;
}

static bool is_enabled(Relation table)
{
    const StdRdOptions *options = (const StdRdOptions *) table->rd_options;
    return damson_table_segment_count(table) == 0 &&
           (options == NULL || options->autovacuum.enabled);
}

/* Truncation gives way to readers, so it may have to be tried again. */
static bool is_worth_truncating(Relation table, BlockNumber spare_blocks, double row_limit)
{
    const StdRdOptions *options = (const StdRdOptions *) table->rd_options;
    return (options == NULL || options->vacuum_truncate) &&
           (double) spare_blocks * MaxHeapTuplesPerPage >= row_limit &&
           spare_blocks > damson_heap_fork_blocks(table) / 2;
}

/* Only the statistics know of dead index entries, and a crash loses them. */
static bool is_worth_vacuuming(Relation table)
{
    double limit = DEAD_ROWS;
    if (table->rd_rel->relhasindex) {
        const PgStat_StatTabEntry *counts = pgstat_fetch_stat_tabentry(RelationGetRelid(table));
        limit += DEAD_SHARE_WITH_INDEXES * damson_row_estimate(table);
        if (counts && (double) counts->dead_tuples >= limit)
            return true;
    }
    DamsonHeapWaste waste = damson_heap_waste(table);
    return (double) waste.dead_rows >= limit ||
           is_worth_truncating(table, waste.spare_blocks, limit);
}

/* False if the table is gone or locked. */
static bool ask(Oid relid, bool (*question)(Relation table))
{
    damson_next_transaction();
    Relation table = vacuum_open_relation(relid, NULL, VACOPT_VACUUM | VACOPT_SKIP_LOCKED, false,
                                          AccessShareLock);
    if (table == NULL)
        return false;
    bool answer = question(table);
    table_close(table, AccessShareLock);
    return answer;
}

static void keep_up(Oid relid)
{
    VacuumParams parameters = {.options = VACOPT_VACUUM | VACOPT_PROCESS_MAIN |
                                          VACOPT_PROCESS_TOAST | VACOPT_SKIP_LOCKED,
                               .freeze_min_age = -1,
                               .freeze_table_age = -1,
                               .multixact_freeze_min_age = -1,
                               .multixact_freeze_table_age = -1,
                               .log_min_duration = -1,
                               .nworkers = -1};
    if (!ask(relid, is_enabled))
        return;
    bool has_moved = damson_move_rows(relid, DAMSON_THRIFTY, parameters.options, NULL);
    if (ask(relid, is_worth_vacuuming))
        damson_vacuum_lazily(relid, parameters);
    if (has_moved)
        damson_sweep();
}

/* One table's failure, or its giving way to a lock, must not cost the others their turn. */
static void try_to_keep_up(Oid relid)
{
    char activity[2 * NAMEDATALEN];
    const char *name = get_rel_name(relid);
    if (name == NULL)
        return;
    snprintf(activity, sizeof activity, "upkeep of table \"%s\"", name);
    pgstat_report_activity(STATE_RUNNING, activity);
    PG_TRY();
    {
        keep_up(relid);
        damson_next_transaction();
    }
    PG_CATCH();
    {
        HOLD_INTERRUPTS();
        errcontext("%s", activity);
        EmitErrorReport();
        AbortOutOfAnyTransaction();
        FlushErrorState();
        StartTransactionCommand();
        QueryCancelPending = false;
        RESUME_INTERRUPTS();
    }
    PG_END_TRY();
    MemoryContextReset(PortalContext);
}

/* With autovacuum's flag, PostgreSQL cancels the worker for a statement that waits for its lock,
 * and ends it for DROP DATABASE and its like. */
static void behave_like_autovacuum(void)
{
    LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
    MyProc->statusFlags |= PROC_IS_AUTOVACUUM;
    ProcGlobal->statusFlags[MyProc->pgxactoff] = MyProc->statusFlags;
    LWLockRelease(ProcArrayLock);

    SetConfigOption("search_path", "", PGC_SUSET, PGC_S_OVERRIDE);
    SetConfigOption("zero_damaged_pages", "off", PGC_SUSET, PGC_S_OVERRIDE);
    SetConfigOption("lock_timeout", "0", PGC_SUSET, PGC_S_SESSION);
    SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
    SetConfigOption("synchronous_commit", "local", PGC_SUSET, PGC_S_OVERRIDE);
    if (autovacuum_vac_cost_delay >= 0)
        VacuumCostDelay = autovacuum_vac_cost_delay;
    if (autovacuum_vac_cost_limit > 0)
        VacuumCostLimit = autovacuum_vac_cost_limit;
}

void damson_upkeep_worker_main(Datum database)
{
    damson_start_working_by_oid(DatumGetObjectId(database), 0);
    behave_like_autovacuum();
    PortalContext = AllocSetContextCreate(TopMemoryContext, "Upkeep", ALLOCSET_DEFAULT_SIZES);

    StartTransactionCommand();
    Oid method = get_am_oid(DAMSON_NAME, true);
    List *tables =
        OidIsValid(method) ? list_catalog(RelationRelationId, shared_table, method) : NIL;
    ListCell *cell;
    foreach (cell, tables)
        try_to_keep_up(lfirst_oid(cell));
    damson_sweep();
    CommitTransactionCommand();
}
