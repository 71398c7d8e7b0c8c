/* utility.h: what Damson does around PostgreSQL's utility statements. See README.md. */
#ifndef DAMSON_UTILITY_H
#define DAMSON_UTILITY_H

#include "catalog/objectaccess.h"
#include "executor/execdesc.h"
#include "tcop/utility.h"

/* Checks the statement, runs it here with `run`, and replays it on the segments. */
void damson_process_utility(ProcessUtility_hook_type run, PlannedStmt *planned, const char *source,
                            bool read_only_tree, ProcessUtilityContext context,
                            ParamListInfo parameters, QueryEnvironment *environment,
                            DestReceiver *destination, QueryCompletion *completion);

void damson_ddl_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id);

/* Before the executor runs. Has CREATE TABLE AS make its table everywhere before the first row. */
void damson_ddl_before_run(QueryDesc *query);

void damson_ddl_init(void);

/* Call before a query starts. If it comes from an AFTER TRUNCATE trigger, this has the segments
 * empty their shares first: the query must not see the old rows, nor lose the new ones. */
void damson_finish_truncate(void);

#endif
