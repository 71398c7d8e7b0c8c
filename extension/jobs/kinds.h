/* kinds.h: which statements become jobs, and of which kind. */
#ifndef DAMSON_JOB_KINDS_H
#define DAMSON_JOB_KINDS_H

#include "nodes/plannodes.h"

#include "jobs/job.h"

/* The permanent Damson table, or partitioned table with such partitions, that a raw statement
 * changes, if it can be a job and the caller owns that table. Else InvalidOid. Takes no lock. */
Oid damson_job_target(Node *statement);

/* NULL if none accepts it. Locks the table only meanwhile. */
const DamsonJobKind *damson_choose_job_kind(Node *statement, Oid table);

const DamsonJobKind *damson_job_kind(const char *name);

/* The raw tree of one statement. */
Node *damson_parse_statement(const char *sql);

/* Before a statement that is no subcommand. Within damson_job_run_unheard, tables' triggers and
 * rules are off too, and parsing a constant can run a user's function. */
void damson_refuse_unheard_write(const PlannedStmt *planned);

const char *damson_schema_state_name(DamsonSchemaState state);

#endif
