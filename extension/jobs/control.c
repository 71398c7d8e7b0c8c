#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat/calls.h"
#include "jobs/control.h"
#include "jobs/crew.h"

/* What this transaction's commit must do. A needless call or interrupt does no harm. */
static bool calls_runner;
static List *interrupted_ids;

static void on_transaction(XactEvent event, void *unused)
{
    ListCell *cell;
    if (event == XACT_EVENT_PRE_PREPARE && calls_runner)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot PREPARE a transaction that has controlled a job"));
    if (event == XACT_EVENT_COMMIT && calls_runner) {
        foreach (cell, interrupted_ids)
            damson_interrupt_job(*(int64 *) lfirst(cell));
        damson_call_runner();
    }
    if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT) {
        calls_runner = false;
        interrupted_ids = NIL;
    }
}

void damson_follow_orders(void)
{
    RegisterXactCallback(on_transaction, NULL);
}

void damson_call_runner_at_commit(void)
{
    calls_runner = true;
}

void damson_give_order(int64 job_id, DamsonOrderKind kind, int priority)
{
    damson_insert_order(job_id, kind, priority);
    damson_call_runner_at_commit();
    if (kind != DAMSON_ORDER_CANCEL && kind != DAMSON_ORDER_PAUSE)
        return;
    MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
    interrupted_ids =
        lappend(interrupted_ids, memcpy(palloc(sizeof job_id), &job_id, sizeof job_id));
    MemoryContextSwitchTo(caller);
}

static void check_may_control(const DamsonRecord *record)
{
    const char *name = get_rel_name(record->job.table);
    if (name ? !object_ownercheck(RelationRelationId, record->job.table, GetUserId())
             : !has_privs_of_role(GetUserId(), record->role))
        aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, name ? name : record->table_name);
}

/* Returns whether the job can still obey. */
static bool control(int64 id, DamsonOrderKind kind, int priority)
{
    PreventCommandIfReadOnly("an order to a job");
    PreventCommandIfParallelMode("an order to a job");
    const DamsonRecord *record = damson_read_record(id);
    if (record == NULL)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("job " INT64_FORMAT " does not exist", id));
    check_may_control(record);
    if (record->has_ended ||
        (record->state == DAMSON_JOB_ROLLING_BACK && kind != DAMSON_ORDER_PRIORITY) ||
        (record->job.is_past_return && kind == DAMSON_ORDER_CANCEL))
        return false;
    damson_give_order(id, kind, priority);
    return true;
}

PG_FUNCTION_INFO_V1(damson_cancel_job);
Datum damson_cancel_job(PG_FUNCTION_ARGS)
{
    PG_RETURN_BOOL(control(PG_GETARG_INT64(0), DAMSON_ORDER_CANCEL, 0));
}

PG_FUNCTION_INFO_V1(damson_pause_job);
Datum damson_pause_job(PG_FUNCTION_ARGS)
{
    PG_RETURN_BOOL(control(PG_GETARG_INT64(0), DAMSON_ORDER_PAUSE, 0));
}

PG_FUNCTION_INFO_V1(damson_resume_job);
Datum damson_resume_job(PG_FUNCTION_ARGS)
{
    PG_RETURN_BOOL(control(PG_GETARG_INT64(0), DAMSON_ORDER_RESUME, 0));
}

PG_FUNCTION_INFO_V1(damson_set_job_priority);
Datum damson_set_job_priority(PG_FUNCTION_ARGS)
{
    PG_RETURN_BOOL(control(PG_GETARG_INT64(0), DAMSON_ORDER_PRIORITY, PG_GETARG_INT32(1)));
}
