#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/resowner.h"

#include "catalog/acting.h"
#include "gang/settings.h"
#include "rewrite/mirror.h"
#include "rewrite/round.h"

/* For the job's round, which is a short one, and for another writer's key in the shadow. */
#define PATIENCE "500ms"

/* One that the transaction has dropped, or written only in a savepoint that failed, is not. */
static bool is_mirrored(Oid relid)
{
    Relation table = RelationIdGetRelation(relid);
    if (table == NULL)
        return false;
    bool result = CheckRelationLockedByMe(table, RowExclusiveLock, true) &&
                  damson_capture(table) == DAMSON_CAPTURE_MIRRORED;
    RelationClose(table);
    return result;
}

static void set(const char *name, const char *value)
{
    set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);
}

/* The plan's code is the submitter's. It must not find the writer's temporary objects first. */
static void apply_as_submitter(const DamsonShadowPlan *plan)
{
    DamsonActing acting = damson_act_as(plan->role);
    damson_apply_settings(&(StringInfoData){.data = unconstify(char *, plan->settings),
                                            .len = (int) plan->settings_bytes});
    set("search_path",
        psprintf("%s%spg_temp", namespace_search_path, namespace_search_path[0] ? ", " : ""));
    set("lock_timeout", PATIENCE);
    set("client_min_messages", "error");

    table_close(damson_open_shadow(plan, RowExclusiveLock), NoLock);
    damson_apply_own_changes(plan);
    CHECK_FOR_INTERRUPTS(); /* the time may have run out just as a lock came */

    damson_stop_acting(acting);
}

/* After an error the changes stay in the log, and the job meets the error itself. */
static void try_to_mirror(Oid relid)
{
    MemoryContext memory = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    BeginInternalSubTransaction(NULL);
    PG_TRY();
    {
        const DamsonShadowPlan *plan = damson_plan_of_table(relid);
        if (plan)
            apply_as_submitter(plan);
        ReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(memory);
        ErrorData *error = CopyErrorData();
        FlushErrorState();
        RollbackAndReleaseCurrentSubTransaction();
        if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
            ReThrowError(error);
        ereport(LOG_SERVER_ONLY,
                errmsg("changes to table %u are left to its job: %s", relid, error->message));
    }
    PG_END_TRY();
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
}

static void on_transaction(XactEvent event, void *unused)
{
    ListCell *cell;
    if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
        return;
    foreach (cell, damson_take_captured_tables()) {
        AcceptInvalidationMessages();
        if (is_mirrored(lfirst_oid(cell)))
            try_to_mirror(lfirst_oid(cell));
    }
}

void damson_mirror_commits(void)
{
    RegisterXactCallback(on_transaction, NULL);
}
