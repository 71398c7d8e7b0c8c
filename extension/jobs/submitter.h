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

/* Fills in this session's roles and settings. */
void damson_describe_submitter(DamsonRecord *record);

/* A job that is rolling back runs as the table's owner, if the submitter is that no longer. */
void damson_become_submitter(DamsonRecord *record);

/* Also after an abort. */
void damson_stop_being_submitter(void);

#endif
