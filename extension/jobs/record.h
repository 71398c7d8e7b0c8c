/* record.h: the rows of damson._jobs and damson._job_orders, whatever the caller's privileges.
 *
 * Once a job is queued, only the runner that has claimed it writes its row. Everybody else inserts
 * an order, so no user's transaction can hold up a step. Reads see all that has committed. */
#ifndef DAMSON_JOB_RECORD_H
#define DAMSON_JOB_RECORD_H

#include "datatype/timestamp.h"

#include "jobs/job.h"

/* Stored. The view damson.ddl_jobs names them. */
typedef enum {
    DAMSON_JOB_QUEUED,
    DAMSON_JOB_RUNNING,
    DAMSON_JOB_PAUSED,
    DAMSON_JOB_ROLLING_BACK,
    DAMSON_JOB_DONE,
    DAMSON_JOB_CANCELLED,
    DAMSON_JOB_FAILED
} DamsonJobState;

typedef struct {
    DamsonJob job;
    bool has_ended;
    DamsonJobState state;
    const char *kind;
    const char *table_schema, *table_name; /* at submission */
    Oid role, session_role;
    StringInfoData settings;
    const char *schema_states; /* separated by commas */
    TimestampTz submitted_at, started_at, turn_at, ended_at;
    int64 depends_on;
    int priority;
    const char *last_error;
    int error_count;
    int lost_turns; /* that began since the last step, and did not end. The present one counts */
    StringInfoData notices, error; /* for the client, as in messages.h. A cancel is no error */
} DamsonRecord;

/* NULL if there is none. */
DamsonRecord *damson_read_record(int64 id);

/* Those that have not ended, oldest first. */
List *damson_open_records(void);

/* Gives it its id. Ids are in the order of the commits. */
void damson_lock_queue(void);
void damson_insert_record(DamsonRecord *record);

/* A job that has ended pushes the oldest out of the history. */
void damson_update_record(const DamsonRecord *record);

/* Whether they are one table, or one is a partition of the other. */
bool damson_tables_overlap(Oid a, Oid b);

typedef enum {
    DAMSON_ORDER_CANCEL,
    DAMSON_ORDER_PAUSE,
    DAMSON_ORDER_RESUME,
    DAMSON_ORDER_PRIORITY
} DamsonOrderKind;

typedef struct {
    int64 job_id;
    TimestampTz given_at;
    DamsonOrderKind kind;
    int priority;
} DamsonOrder;

void damson_insert_order(int64 job_id, DamsonOrderKind kind, int priority);

/* Of all jobs, oldest first. */
List *damson_read_orders(void);

/* Those of one job, which it deletes. */
List *damson_take_orders(int64 job_id);

#endif
