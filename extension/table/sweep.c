#include "postgres.h"

#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "table/directory.h"
#include "table/stripe_files.h"
#include "table/sweep.h"

/* The files are listed first: any that is listed already had its entry. */
static void sweep_files(void)
{
    DamsonIds files = damson_list_stripe_files(MyDatabaseId);
    if (files.count == 0 || !OidIsValid(damson_directory_relid()))
        return;
    qsort(files.items, files.count, sizeof(uint64), damson_compare_stripe_ids);
    bool *needed = palloc0(files.count * sizeof *needed);
    TransactionId newest_deleter = damson_directory_mark_needed(files.items, files.count, needed);

    uint32 garbage_count = 0;
    for (uint32 at = 0; at < files.count; at++)
        if (!needed[at])
            files.items[garbage_count++] = files.items[at];
    damson_log_conflict(newest_deleter);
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
