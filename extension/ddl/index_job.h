/* index_job.h: CREATE INDEX and DROP INDEX, a schema state at a time. */
#ifndef DAMSON_INDEX_JOB_H
#define DAMSON_INDEX_JOB_H

#include "jobs/job.h"

extern const DamsonJobKind damson_create_index_job;
extern const DamsonJobKind damson_drop_index_job;

#endif
