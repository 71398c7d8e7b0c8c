/* create_as.h: CREATE TABLE AS from distributed rows to a distributed table, as a creation and an
 * INSERT, whose plan moves the rows from segment to segment. */
#ifndef DAMSON_CREATE_AS_H
#define DAMSON_CREATE_AS_H

#include "nodes/params.h"
#include "nodes/plannodes.h"
#include "tcop/dest.h"
#include "utils/queryenvironment.h"

/* A copy of the statement WITH NO DATA, or NULL if it is not of that kind. */
PlannedStmt *damson_creation_without_rows(const PlannedStmt *statement);

/* Fills the table once that copy has run. `completion` may be NULL. */
void damson_fill_created_table(const PlannedStmt *statement, const char *text, ParamListInfo params,
                               QueryEnvironment *environment, QueryCompletion *completion);

/* For a name that meant one relation before it was created or emptied, and another after. */
_Noreturn void damson_refuse_renamed(const RangeVar *name);

/* An INSERT of the query's rows, which needs no privilege on the table. Running returns its count.
 */
PlannedStmt *damson_plan_insert(Oid table, Query *select, const char *text, ParamListInfo params);
uint64 damson_run_insert(PlannedStmt *insert, const char *text, ParamListInfo params,
                         QueryEnvironment *environment, DestReceiver *receiver);

#endif
