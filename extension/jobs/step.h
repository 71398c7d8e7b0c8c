/* step.h: one transaction of a job, in the runner that has claimed it. */
#ifndef DAMSON_JOB_STEP_H
#define DAMSON_JOB_STEP_H

#include "jobs/record.h"

/* Each changes the record. The caller stores it, and commits. */
void damson_take_step(DamsonRecord *record);

/* With the error in the record, or none for a cancel. */
void damson_turn_back(DamsonRecord *record);

#endif
