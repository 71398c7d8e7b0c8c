#include "postgres.h"

#include "optimizer/clauses.h"

#include "catalog/settings.h"
#include "execute/custom_scan.h"
#include "execute/fallback.h"
#include "execute/fetch.h"

typedef struct {
    const PlannedStmt *statement;
    const char *work; /* the first that was found */
} Survey;

static const char *work_of(const Plan *plan)
{
    switch (nodeTag(plan)) {
    case T_NestLoop:
        return damson_is_fetch(innerPlan(plan)) ? NULL : "join";
    case T_MergeJoin:
    case T_HashJoin:
    case T_RecursiveUnion:
        return "join";
    case T_Agg:
    case T_Group:
    case T_Unique:
    case T_SetOp:
        return "group";
    case T_Sort:
    case T_IncrementalSort:
        return "sort";
    case T_WindowAgg:
        return "compute windows over";
    default:
        return contain_subplans((Node *) plan->qual) || contain_subplans((Node *) plan->targetlist)
                   ? "join"
                   : NULL;
    }
}

static List *children_of(const Survey *survey, const Plan *plan)
{
    switch (nodeTag(plan)) {
    case T_Append:
        return ((const Append *) plan)->appendplans;
    case T_MergeAppend:
        return ((const MergeAppend *) plan)->mergeplans;
    case T_SubqueryScan:
        return list_make1(((const SubqueryScan *) plan)->subplan);
    case T_CteScan:
        return list_make1(
            list_nth(survey->statement->subplans, ((const CteScan *) plan)->ctePlanId - 1));
    case T_CustomScan:
        return NIL; /* what is below a bulk write runs only after a conflict */
    default:
        return list_make2(plan->lefttree, plan->righttree);
    }
}

static bool has_damson_rows(Survey *survey, const Plan *plan)
{
    ListCell *cell;
    if (!plan)
        return false;
    bool has_rows = damson_is_custom_scan(plan);
    foreach (cell, children_of(survey, plan))
        has_rows |= has_damson_rows(survey, lfirst(cell));
    if (has_rows && !survey->work)
        survey->work = work_of(plan);
    return has_rows;
}

void damson_check_fallback(const PlannedStmt *statement, const char *refusal)
{
    Survey survey = {.statement = statement};
    ListCell *cell;
    if (damson_fallback == DAMSON_FALLBACK_ALLOW)
        return;
    has_damson_rows(&survey, statement->planTree);
    foreach (cell, statement->subplans) {
        const Plan *subplan = lfirst(cell);
        if (has_damson_rows(&survey, subplan) && subplan->extParam && !survey.work)
            survey.work = "join"; /* it runs once for each outer row */
    }
    if (survey.work)
        ereport(
            damson_fallback == DAMSON_FALLBACK_ERROR ? ERROR : WARNING,
            errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("query needs PostgreSQL's executor to %s Damson rows", survey.work),
            refusal ? errdetail("The engine lacks %s.", refusal) : 0,
            errhint("Set \"damson.fallback\" to \"allow\" to run such queries without complaint."));
}
