#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/cluster_lock.h"
#include "jobs/kinds.h"
#include "jobs/messages.h"
#include "jobs/step.h"
#include "jobs/submitter.h"

static void end_job(DamsonRecord *record, DamsonJobState state)
{
    record->state = state;
    record->has_ended = true;
    record->ended_at = GetCurrentTimestamp();
    resetStringInfo(&record->settings);
    record->job.progress.len = 0;
}

/* Past its point of return, to undo a job is to finish it. A client that got an error would make
 * the change again. */
static void end_undone(DamsonRecord *record)
{
    end_job(record, record->job.is_past_return ? DAMSON_JOB_DONE
                    : record->error.len > 0    ? DAMSON_JOB_FAILED
                                               : DAMSON_JOB_CANCELLED);
}

void damson_turn_back(DamsonRecord *record)
{
    if (record->job.phase > 0)
        record->state = DAMSON_JOB_ROLLING_BACK;
    else
        end_undone(record);
}

/* Its name may mean another table by now, or one that has no jobs. Returns whether it has ended. */
static bool begin(DamsonRecord *record)
{
    DamsonJob *job = &record->job;
    Oid table = damson_job_target(job->statement);
    if (OidIsValid(table) && table != job->table) {
        job->table = table;
        return false; /* that table's jobs may come first */
    }
    const DamsonJobKind *kind =
        OidIsValid(table) ? damson_choose_job_kind(job->statement, table) : NULL;
    if (kind == NULL) {
        damson_job_run_statement(job, job->statement);
        return true;
    }
    record->kind = kind->name;
    return kind->step(job);
}

static bool go_on(DamsonRecord *record)
{
    if (record->job.phase == 0)
        return begin(record);
    if (get_rel_name(record->job.table) == NULL)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("relation \"%s\" does not exist", record->table_name));
    return damson_job_kind(record->kind)->step(&record->job);
}

static bool go_back(DamsonRecord *record)
{
    const DamsonJobKind *kind = damson_job_kind(record->kind);
    return kind->undo == NULL || kind->undo(&record->job);
}

static bool is_held_for_test(const char *new_state)
{
    return strstr(damson_debug_pause_jobs, "every step") ||
           (new_state && strstr(damson_debug_pause_jobs, new_state));
}

void damson_take_step(DamsonRecord *record)
{
    DamsonJob *job = &record->job;
    DamsonSchemaState state_before = job->schema_state;
    bool is_undoing = record->state == DAMSON_JOB_ROLLING_BACK;
    damson_begin_catalog_change(); /* no step waits for it with a table locked */
    damson_become_submitter(record);
    job->statement = is_undoing ? NULL : damson_parse_statement(job->query);
    job->batch_rows = damson_batch_rows;
    bool has_finished = is_undoing ? go_back(record) : go_on(record);

    const char *new_state =
        job->schema_state != state_before ? damson_schema_state_name(job->schema_state) : NULL;
    if (new_state)
        record->schema_states =
            psprintf("%s%s%s", record->schema_states, *record->schema_states ? "," : "", new_state);
    if (has_finished && is_undoing)
        end_undone(record);
    else if (has_finished)
        end_job(record, DAMSON_JOB_DONE);
    else if (!is_undoing && is_held_for_test(new_state))
        record->state = DAMSON_JOB_PAUSED;
    damson_stop_being_submitter();
    if (!is_undoing)
        damson_take_notices(&record->notices);
}
