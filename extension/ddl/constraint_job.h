/* constraint_job.h: an ALTER TABLE that would read every row for NOT NULL, CHECK, UNIQUE or a
 * primary key, whatever other actions it has.
 *
 * The job rehearses the statement to learn what it adds. It makes a stand-in for each of those, a
 * NOT VALID check or an invalid index, and backfills them. Its last step runs the statement itself,
 * without reading the rows, and hands each new index its stand-in's file. So the statement is as
 * atomic as in PostgreSQL, and gives the same names. */
#ifndef DAMSON_CONSTRAINT_JOB_H
#define DAMSON_CONSTRAINT_JOB_H

#include "jobs/job.h"

extern const DamsonJobKind damson_constraint_job;

#endif
