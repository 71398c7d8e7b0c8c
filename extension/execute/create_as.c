#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/node.h"
#include "catalog/placement.h"
#include "compat/calls.h"
#include "compat/privileges.h"
#include "execute/create_as.h"
#include "execute/refresh.h"

static Oid existing_table(const IntoClause *into)
{
    return get_relname_relid(into->rel->relname, RangeVarGetCreationNamespace(into->rel));
}

PlannedStmt *damson_creation_without_rows(const PlannedStmt *statement)
{
    const CreateTableAsStmt *creation = (CreateTableAsStmt *) statement->utilityStmt;
    if (damson_node_segment_count() == 0 || !IsA(creation, CreateTableAsStmt))
        return NULL;
    const IntoClause *into = creation->into;
    const Query *query = castNode(Query, creation->query);
    const char *method = into->accessMethod ? into->accessMethod : default_table_access_method;
    if (into->skipData || strcmp(method, DAMSON_NAME) != 0 ||
        into->rel->relpersistence != RELPERSISTENCE_PERMANENT || query->commandType != CMD_SELECT ||
        query->hasModifyingCTE || OidIsValid(existing_table(into)))
        return NULL;
    PlannedStmt *copy = copyObjectImpl(statement);
    castNode(CreateTableAsStmt, copy->utilityStmt)->into->skipData = true;
    return copy;
}

static Query *insert_query(Oid table_id, Query *select)
{
    LockRelationOid(table_id, RowExclusiveLock);
    /* Creating the table is the privilege. */
    Query *insert = damson_unchecked_query(table_id, RowExclusiveLock, NULL, InvalidOid);
    ParseState *parser = make_parsestate(NULL);
    RangeTblRef *from = makeNode(RangeTblRef);
    ListCell *cell;

    parser->p_rtable = insert->rtable;
    from->rtindex =
        addRangeTableEntryForSubquery(parser, select, makeAlias("rows", NIL), false, true)
            ->p_rtindex;
    insert->commandType = CMD_INSERT;
    insert->resultRelation = 1;
    insert->rtable = parser->p_rtable;
    insert->jointree = makeFromExpr(list_make1(from), NULL);
    foreach (cell, select->targetList) {
        TargetEntry *column = lfirst(cell);
        if (!column->resjunk)
            insert->targetList =
                lappend(insert->targetList,
                        makeTargetEntry((Expr *) makeVarFromTargetEntry(from->rtindex, column),
                                        column->resno, NULL, false));
    }
    return insert;
}

PlannedStmt *damson_plan_insert(Oid table, Query *select, const char *text, ParamListInfo params)
{
    return pg_plan_query(linitial(QueryRewrite(insert_query(table, select))), text, 0, params);
}

uint64 damson_run_insert(PlannedStmt *insert, const char *text, ParamListInfo params,
                         QueryEnvironment *environment, DestReceiver *receiver)
{
    PushCopiedSnapshot(GetActiveSnapshot());
    UpdateActiveSnapshotCommandId();
    QueryDesc *query = CreateQueryDesc(insert, text, GetActiveSnapshot(), InvalidSnapshot, receiver,
                                       params, environment, 0);
    ExecutorStart(query, 0);
    ExecutorRun(query, ForwardScanDirection, 0);
    uint64 rows = query->estate->es_processed;
    ExecutorFinish(query);
    ExecutorEnd(query);
    FreeQueryDesc(query);
    PopActiveSnapshot();
    return rows;
}

static bool is_new(Oid table_id)
{
    Relation table = RelationIdGetRelation(table_id);
    if (table == NULL)
        return false;
    bool is_new = table->rd_createSubid != InvalidSubTransactionId;
    RelationClose(table);
    return is_new;
}

void damson_refuse_renamed(const RangeVar *name)
{
    ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
            errmsg("\"%s\" came to name another relation while it was being filled", name->relname),
            errhint("Run the statement again."));
}

void damson_fill_created_table(const PlannedStmt *statement, const char *text, ParamListInfo params,
                               QueryEnvironment *environment, QueryCompletion *completion)
{
    const CreateTableAsStmt *creation = castNode(CreateTableAsStmt, statement->utilityStmt);
    CommandCounterIncrement();
    Oid table = existing_table(creation->into);
    /* Another session's table may have taken the name, and the INSERT checks no privilege. */
    if (!is_new(table) && creation->if_not_exists)
        return;
    if (!is_new(table))
        damson_refuse_renamed(creation->into->rel);
    uint64 rows = creation->objtype == OBJECT_MATVIEW
                      ? damson_fill_view(table, text)
                      : damson_run_insert(damson_plan_insert(table, copyObjectImpl(creation->query),
                                                             text, params),
                                          text, params, environment, None_Receiver);
    if (completion)
        SetQueryCompletion(completion, CMDTAG_SELECT, rows);
}
