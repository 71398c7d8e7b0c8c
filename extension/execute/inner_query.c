#include "postgres.h"

#include "executor/executor.h"
#include "tcop/tcopprot.h"

#include "compat/calls.h"
#include "compat/privileges.h"
#include "execute/inner_query.h"

PlannedStmt *damson_plan_inner_query(const Query *query, const EState *statement)
{
    Query *copy = copyObjectImpl(query);
    damson_drop_privilege_checks(copy); /* another role may be fetching from a cursor by now */
    return pg_plan_query(copy, statement->es_sourceText, 0, statement->es_param_list_info);
}

void damson_run_inner_plan(PlannedStmt *plan, const EState *statement, DestReceiver *receiver)
{
    QueryDesc *run =
        CreateQueryDesc(plan, statement->es_sourceText, statement->es_snapshot, InvalidSnapshot,
                        receiver, statement->es_param_list_info, statement->es_queryEnv, 0);
    ExecutorStart(run, 0);
    ExecutorRun(run, ForwardScanDirection, 0);
    ExecutorFinish(run);
    ExecutorEnd(run);
    FreeQueryDesc(run);
}
