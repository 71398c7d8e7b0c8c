#include "postgres.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "jobs/crew.h"
#include "jobs/deadlock.h"
#include "jobs/record.h"

static bool has_waited_long(int pid, TimestampTz now)
{
    PGPROC *process = BackendPidGetProc(pid);
    TimestampTz since = process ? (TimestampTz) pg_atomic_read_u64(&process->waitStart) : 0;
    return since != 0 &&
           TimestampDifferenceExceeds(since, now, Max(DeadlockTimeout, DAMSON_JOB_DEADLOCK_MS));
}

/* Only waits that began before the search count, so those of a chain were all there at once. */
static bool waits_for_us(int runner)
{
    TimestampTz now = GetCurrentTimestamp();
    List *reached = list_make1_int(runner);
    for (int at = 0; at < list_length(reached); at++) {
        int pid = list_nth_int(reached, at);
        if (!has_waited_long(pid, now))
            continue;
        ArrayType *holders =
            DatumGetArrayTypeP(DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(pid)));
        for (int i = 0; i < ArrayGetNItems(ARR_NDIM(holders), ARR_DIMS(holders)); i++)
            reached = list_append_unique_int(reached, ((int32 *) ARR_DATA_PTR(holders))[i]);
    }
    return list_member_int(reached, MyProcPid);
}

bool damson_job_waits_for_us(Oid table)
{
    for (int seat = 0; seat < DAMSON_SEATS; seat++) {
        int runner;
        int64 id = damson_job_in_seat(seat, &runner);
        const DamsonRecord *record = id && waits_for_us(runner) ? damson_read_record(id) : NULL;
        if (record && damson_tables_overlap(record->job.table, table))
            return true;
    }
    return false;
}

void damson_raise_job_deadlock(void)
{
    ereport(ERROR, errcode(ERRCODE_T_R_DEADLOCK_DETECTED), errmsg("deadlock detected"),
            errdetail("The statement waits for a job, which is held up by an advisory lock of "
                      "this session."));
}
