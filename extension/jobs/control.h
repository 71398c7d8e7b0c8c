/* control.h: orders to a job. They take effect when the transaction that gave them commits. */
#ifndef DAMSON_JOB_CONTROL_H
#define DAMSON_JOB_CONTROL_H

#include "jobs/record.h"

/* While the library loads. */
void damson_follow_orders(void);

/* Checks no privilege. */
void damson_give_order(int64 job_id, DamsonOrderKind kind, int priority);
void damson_call_runner_at_commit(void);

#endif
