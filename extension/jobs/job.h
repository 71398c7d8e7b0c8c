/* job.h: what a kind of job implements, and what it may call. README.md says why this is correct.
 *
 * A job is a statement on one table, which a background worker on the coordinator carries out in
 * steps. Each step is one distributed READ COMMITTED transaction that also stores the job's row.
 *
 * Rights:    a step runs as the submitter, security-restricted, with the submitter's settings.
 * Ownership: the job, and whatever a step allocates, go with the step's transaction. The next step
 *            may run in another process, after a crash: all that it knows is in the job.
 * Failure:   an error undoes the step. After a lost segment, a deadlock, a serialization failure
 *            or a pause the step is called again. After any other, or a cancel, `undo` is called
 *            and the client gets the error. Notices reach the client. */
#ifndef DAMSON_JOB_H
#define DAMSON_JOB_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

typedef enum {
    DAMSON_SCHEMA_NONE,
    DAMSON_SCHEMA_DELETE_ONLY,
    DAMSON_SCHEMA_WRITE_ONLY,
    DAMSON_SCHEMA_REORGANIZATION,
    DAMSON_SCHEMA_PUBLIC,
    DAMSON_SCHEMA_STATE_COUNT
} DamsonSchemaState;

typedef struct {
    int64 id;
    Oid table;         /* not locked. It may have been dropped since the last step */
    const char *query; /* the one statement */
    Node *statement;   /* its raw parse tree, which a step may change. NULL in `undo` */
    int64 batch_rows;  /* about how many rows one step of a backfill should do */

    /* The rest is the kind's to set, and is stored with the step. All start as zero or empty. */

    /* From the first step that leaves this above 0 until the job ends, other sessions can drop the
     * table, but neither alter nor truncate it or its partitions. That step must have locked it
     * with damson_job_lock. `undo` is called only for such a job. */
    int phase;
    StringInfoData progress;        /* any bytes; the cursor is at 0. Begin them with a version */
    DamsonSchemaState schema_state; /* each change is added to the states that the view shows */
    int64 rows_done;
    int64 rows_expected;
    const char *snapshot; /* for the view: see damson_job_note_snapshot */
    bool is_past_return;  /* it can no longer be cancelled, and `undo` must finish it */
} DamsonJob;

typedef struct {
    const char *name; /* stored, and shown as the job's kind */

    /* Whether a raw statement is this kind's. `table` is a permanent Damson table, or a partitioned
     * table, that the caller owns and has locked in AccessShareLock. Must change neither. May raise
     * the statement's error. Asked at submission, before any of ddl/refusals.h, and again before
     * each step in phase 0, since earlier jobs may have changed the table. */
    bool (*accepts)(Node *statement, Oid table);

    /* Each returns whether it has finished. They start with no lock and no snapshot, so that they
     * can wait (jobs/wait.h), and must leave no snapshot active. `undo` starts from the job as the
     * last committed step left it, and is tried again after any error. It may be NULL. */
    bool (*step)(DamsonJob *job);
    bool (*undo)(DamsonJob *job);
} DamsonJobKind;

/* While the library loads: see damson_ddl_init. The first kind that accepts a statement gets it. */
void damson_register_job_kind(const DamsonJobKind *kind);

/* Runs one utility statement as in a transaction block: here, and then on the segments. Takes its
 * own snapshot. The caller has taken the locks that it needs with damson_job_lock.
 * `statement` is a raw tree of the job's own statement. The segments get the job's text. */
void damson_job_run_statement(const DamsonJob *job, Node *statement);

/* The same for a statement of the job's making, which is none of an event trigger's business. */
void damson_job_run_unheard(const char *sql);

/* Calls `attempt` in a subtransaction that is then rolled back, notices and all. What it allocates
 * stays. Returns false if it raised `tolerated`: an SQLSTATE, 0, or DAMSON_OWN_ERRORS for any that
 * does not come from a cancel, another transaction or the state of a node. */
#define DAMSON_OWN_ERRORS (-1)
bool damson_job_rehearse(void (*attempt)(void *argument), void *argument, int tolerated);

/* Records the snapshot that the backfill reads. */
void damson_job_note_snapshot(DamsonJob *job, const SnapshotData *snapshot);

/* Tests hold a job with two hidden settings of the submitter (see tests/jobs.py):
 *   damson.debug_pause_jobs = 'write only, reorganization'  pauses it on entering these states, or
 *                             'every step'. damson.resume_job(id) lets it go on.
 *   damson.debug_batch_rows = 100                           sets batch_rows. */

#endif
