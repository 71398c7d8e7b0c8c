/* hooks.c: the one file that installs hooks and calls into the rooms. */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "catalog/node.h"
#include "catalog/settings.h"
#include "compat/boundary.h"
#include "gang/dispatch.h"
#include "txn/commit.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void _PG_init(void)
{
    if (!process_shared_preload_libraries_in_progress)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("damson must be loaded when the server starts"),
                errhint("Add it to \"shared_preload_libraries\" and restart the server."));
    dm_set_error_handler(damson_report);
    damson_read_cluster_file();
    damson_define_dispatch_settings();
    damson_define_settings();
    damson_follow_transactions();
}
