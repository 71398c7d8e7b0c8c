/* submitter.h: lets a runner act as the session that submitted a job.
 *
 * A step is a security-restricted operation. That forbids a change of role, and whatever could
 * leave code to run after the step: deferred triggers, held cursors and temporary objects. */
#ifndef DAMSON_JOB_SUBMITTER_H
#define DAMSON_JOB_SUBMITTER_H

#include "jobs/record.h"

/* The hidden settings that job.h describes. */
extern char *damson_debug_pause_jobs;
extern int damson_batch_rows;
void damson_define_job_settings(void);

/* Before and after a runner connects. Its defaults are the server's: those of its own role are not
 * the submitter's, and those of the database travel with the job. */
List *damson_present_settings(void);
void damson_undo_login_settings(const List *before);

/* Fills in this session's roles and settings. */
void damson_describe_submitter(DamsonRecord *record);

/* A job that is rolling back runs as the table's owner, if the submitter is that no longer. */
void damson_become_submitter(DamsonRecord *record);

/* Also after an abort. The step's commit still has the submitter's synchronous_commit. */
void damson_stop_being_submitter(void);

#endif
