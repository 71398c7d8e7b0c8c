#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/autovacuum.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "table/directory.h"
#include "table/stripe_files.h"
#include "table/vacuum.h"

/* The files are listed first: any that is listed already had its entry. */
static void sweep_files(void)
{
    DamsonIds files = damson_list_stripe_files(MyDatabaseId);
    if (files.count == 0 || !OidIsValid(damson_directory_relid()))
        return;
    qsort(files.items, files.count, sizeof(uint64), damson_compare_stripe_ids);
    bool *needed = palloc0(files.count * sizeof *needed);
    damson_directory_mark_needed(files.items, files.count, needed);

    uint32 garbage_count = 0;
    for (uint32 at = 0; at < files.count; at++)
        if (!needed[at])
            files.items[garbage_count++] = files.items[at];
    damson_remove_stripe_files(files.items, garbage_count);
}

/* Likewise: a database is committed before it can have a folder. */
static void sweep_folders(void)
{
    DamsonIds folders = damson_list_stripe_folders();
    AcceptInvalidationMessages();
    for (uint32 at = 0; at < folders.count; at++) {
        Oid database = (Oid) folders.items[at];
        if (!SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(database)))
            damson_remove_stripe_folder(database);
    }
}

void damson_sweep(void)
{
    sweep_files();
    sweep_folders();
}

/* The heap fork is empty, so its horizons can move at once. The heap's own VACUUM would also record
 * that the table has no rows. A VACUUM statement sweeps once, after its last table. */
void damson_vacuum_table(Relation table, VacuumParams *parameters, BufferAccessStrategy strategy)
{
    TransactionId oldest_xid;
    TransactionId freeze_limit;
    MultiXactId oldest_multi;
    MultiXactId multi_limit;
    (void) vacuum_set_xid_limits(table, 0, 0, 0, 0, &oldest_xid, &oldest_multi, &freeze_limit,
                                 &multi_limit);
    vac_update_relstats(table, table->rd_rel->relpages, table->rd_rel->reltuples, 0,
                        table->rd_rel->relhasindex, oldest_xid, oldest_multi, NULL, NULL, false);
    pgstat_report_vacuum(RelationGetRelid(table), false,
                         (PgStat_Counter) damson_row_estimate(table), 0);
    if (IsAutoVacuumWorkerProcess())
        damson_sweep();
}
