#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "catalog/node.h"
#include "catalog/own_function.h"
#include "catalog/partitions.h"
#include "catalog/placement.h"
#include "table/tid.h"
#include "translate/segment_id.h"

PG_FUNCTION_INFO_V1(damson_segment_id);
PG_FUNCTION_INFO_V1(damson_segment_of);

static _Noreturn void refuse_call(void)
{
    ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
            errmsg("damson.segment_id() needs exactly one table in FROM, and a Damson table"),
            errhint("Call it in a subquery that reads only that table."));
}

/* Only a call outside any query's rows is left to run. */
Datum damson_segment_id(PG_FUNCTION_ARGS)
{
    refuse_call();
}

Datum damson_segment_of(PG_FUNCTION_ARGS)
{
    PG_RETURN_INT32(dm_row_segment(damson_shell_row_id((ItemPointer) PG_GETARG_POINTER(0))));
}

static Oid own_function(const char *name, int tid_args)
{
    return damson_own_function(name, tid_args, (Oid[]){TIDOID});
}

static bool is_call_of(const Node *node, const char *name, int tid_args)
{
    const FuncExpr *call = (const FuncExpr *) node;
    return IsA(node, FuncExpr) && call->funcresulttype == INT4OID &&
           list_length(call->args) == tid_args && call->funcid == own_function(name, tid_args);
}

/* The segment of a row of a table that has some partitions on the coordinator. */
static Node *null_in(const List *partitions, int index, Node *segment)
{
    CaseExpr *choice = makeNode(CaseExpr);
    ListCell *cell;
    choice->casetype = INT4OID;
    choice->defresult = (Expr *) segment;
    choice->location = -1;
    foreach (cell, partitions) {
        CaseWhen *local = makeNode(CaseWhen);
        List *sides = list_make2(makeVar(index, TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0),
                                 makeConst(OIDOID, -1, InvalidOid, sizeof(Oid),
                                           ObjectIdGetDatum(lfirst_oid(cell)), false, true));
        local->expr = (Expr *) makeFuncExpr(F_OIDEQ, BOOLOID, sides, InvalidOid, InvalidOid,
                                            COERCE_EXPLICIT_CALL);
        local->result = (Expr *) makeNullConst(INT4OID, -1, InvalidOid);
        local->location = -1;
        choice->args = lappend(choice->args, local);
    }
    return (Node *) choice;
}

static Node *resolved_call(const Query *query)
{
    const List *from = query->jointree->fromlist;
    if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef))
        refuse_call();
    int index = linitial_node(RangeTblRef, from)->rtindex;
    const RangeTblEntry *entry = rt_fetch(index, query->rtable);
    if (entry->rtekind != RTE_RELATION || !damson_has_only_stored_rows(entry->relid))
        refuse_call();
    List *local = NIL;
    bool has_shell = false;
    ListCell *cell;
    foreach (cell, find_all_inheritors(entry->relid, AccessShareLock, NULL)) {
        if (damson_is_distributed(lfirst_oid(cell)))
            has_shell = true;
        else if (damson_is_table(lfirst_oid(cell)))
            local = lappend_oid(local, lfirst_oid(cell));
    }
    if (!has_shell)
        return (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
                                  Int32GetDatum(damson_node_segment_id()),
                                  damson_node_segment_id() < 0, true);
    Var *ctid = makeVar(index, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);
    Node *segment = (Node *) makeFuncExpr(own_function("_segment_of", 1), INT4OID, list_make1(ctid),
                                          InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
    return local ? null_in(local, index, segment) : segment;
}

static bool has_call(Node *node, void *context)
{
    if (!node)
        return false;
    if (IsA(node, Query))
        return query_tree_walker((Query *) node, has_call, context, 0);
    return is_call_of(node, "segment_id", 0) || expression_tree_walker(node, has_call, context);
}

/* The parser took the call for a constant, and did not ask for it to be grouped. */
static bool has_ungrouped_call(Node *node, void *groups)
{
    if (!node || IsA(node, Aggref) || list_member(groups, node))
        return false;
    if (is_call_of(node, "segment_id", 0))
        ereport(ERROR, errcode(ERRCODE_GROUPING_ERROR),
                errmsg("damson.segment_id() must appear in the GROUP BY clause or be used in an "
                       "aggregate function"));
    return expression_tree_walker(node, has_ungrouped_call, groups);
}

static Node *resolve(Node *node, void *query)
{
    if (node && IsA(node, Query)) {
        damson_resolve_segment_ids((Query *) node);
        return node;
    }
    if (node && is_call_of(node, "segment_id", 0))
        return resolved_call(query);
    return expression_tree_mutator(node, resolve, query);
}

void damson_resolve_segment_ids(Query *query)
{
    if (!has_call((Node *) query, NULL))
        return;
    if (query->hasAggs || query->groupClause || query->havingQual)
        has_ungrouped_call((Node *) list_make2(query->targetList, query->havingQual),
                           get_sortgrouplist_exprs(query->groupClause, query->targetList));
    query_tree_mutator(query, resolve, query, QTW_DONT_COPY_QUERY);
}

static Node *as_column(Node *node, void *context)
{
    if (!node || !is_call_of(node, "_segment_of", 1))
        return expression_tree_mutator(node, as_column, context);
    Var *ctid = copyObjectImpl(linitial(((FuncExpr *) node)->args));
    if (!IsA(ctid, Var) || ctid->varattno != SelfItemPointerAttributeNumber)
        return expression_tree_mutator(node, as_column, context);
    ctid->vartype = INT4OID;
    return (Node *) ctid;
}

Node *damson_segment_ids_as_columns(Node *expr)
{
    return as_column(expr, NULL);
}
