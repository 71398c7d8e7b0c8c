#include "postgres.h"

#include "executor/executor.h"
#include "tcop/tcopprot.h"

#include "compat/calls.h"
#include "execute/inner_query.h"

PlannedStmt *damson_plan_inner_query(const Query *query, const EState *statement)
{
    return pg_plan_query(copyObjectImpl(query), statement->es_sourceText, 0,
                         statement->es_param_list_info);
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
