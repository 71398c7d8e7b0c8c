#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/own_function.h"
#include "catalog/placement.h"
#include "compat/planner.h"
#include "execute/matches.h"
#include "table/tid.h"
#include "translate/repeatable.h"

/* A matched row is fetched whether or not anybody can see it, so the call that names it has a form
 * that the parser gives to built-in functions alone. */
#define OWN_CALL COERCE_SQL_SYNTAX

PG_FUNCTION_INFO_V1(damson_tid_of_row);

Datum damson_tid_of_row(PG_FUNCTION_ARGS)
{
    ItemPointer tid = palloc(sizeof *tid);
    int64 id = PG_GETARG_INT64(1);
    Oid table = PG_GETARG_OID(0);
    LockRelationOid(table, AccessShareLock);
    *tid = !damson_is_table(table) || damson_is_distributed(table) ? damson_shell_tid(id)
                                                                   : damson_tid_of(id);
    PG_RETURN_POINTER(tid);
}

static Oid tid_function(void)
{
    return damson_own_function("_tid_of", 2, (Oid[]){OIDOID, INT8OID});
}

typedef struct {
    Query *matches;
    int target; /* positions in the write's range table */
    int source;
    Index depth;
} Splitter;

static Var *matched_value(const Splitter *splitter, Node *expr)
{
    List **targets = &splitter->matches->targetList;
    TargetEntry *entry = tlist_member((Expr *) expr, *targets);
    if (!entry) {
        entry = makeTargetEntry((Expr *) expr, (AttrNumber) (list_length(*targets) + 1), "value",
                                false);
        *targets = lappend(*targets, entry);
    }
    return makeVarFromTargetEntry(splitter->source, entry);
}

static Node *read_from_matches(Node *node, void *context)
{
    Splitter *splitter = context;
    const Var *var = (Var *) node;
    if (node && IsA(node, Query)) {
        splitter->depth++;
        node = (Node *) query_tree_mutator((Query *) node, read_from_matches, splitter, 0);
        splitter->depth--;
        return node;
    }
    if (!node || !IsA(node, Var) || var->varlevelsup != splitter->depth ||
        var->varno == splitter->target || var->varno == splitter->source)
        return expression_tree_mutator(node, read_from_matches, splitter);
    Var *column = copyObjectImpl(var);
    column->varlevelsup = 0;
    column = matched_value(splitter, (Node *) column);
    column->varlevelsup = splitter->depth;
    return (Node *) column;
}

static Query *query_for_matches(const Query *write)
{
    Query *query = copyObjectImpl(write);
    transform_MERGE_to_join(query);
    query->commandType = CMD_SELECT;
    query->resultRelation = 0;
    query->targetList = query->returningList = query->mergeActionList = query->withCheckOptions =
        NIL;
    return query;
}

static Expr *equality(Oid operator_id, void *left, void *right)
{
    return make_opclause(operator_id, BOOLOID, false, left, right, InvalidOid, InvalidOid);
}

static Expr *is_matched_row(const Splitter *splitter, Oid table_id)
{
    Var *table_column =
        makeVar(splitter->target, TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0);
    Var *ctid =
        makeVar(splitter->target, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);
    Var *row_id =
        makeVar(splitter->target, SelfItemPointerAttributeNumber, INT8OID, -1, InvalidOid, 0);
    void *table = get_rel_relkind(table_id) == RELKIND_PARTITIONED_TABLE
                      ? (void *) matched_value(splitter, (Node *) table_column)
                      : (void *) makeConst(OIDOID, -1, InvalidOid, sizeof(Oid),
                                           ObjectIdGetDatum(table_id), false, true);
    FuncExpr *tid = makeFuncExpr(tid_function(), TIDOID,
                                 list_make2(table, matched_value(splitter, (Node *) row_id)),
                                 InvalidOid, InvalidOid, OWN_CALL);
    return make_andclause(list_make2(equality(TIDEqualOperator, ctid, tid),
                                     makeFuncExpr(F_OIDEQ, BOOLOID, list_make2(table_column, table),
                                                  InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL)));
}

static Node *choice(Expr *test, void *known, Node *rechecked)
{
    CaseWhen *when = makeNode(CaseWhen);
    CaseExpr *result = makeNode(CaseExpr);
    when->expr = copyObjectImpl(test);
    when->result = known;
    result->casetype = exprType(rechecked);
    result->casecollid = exprCollation(rechecked);
    result->args = list_make1(when);
    result->defresult = (Expr *) rechecked;
    return (Node *) result;
}

static bool joins_something(const Query *write)
{
    return write->commandType == CMD_MERGE || list_length(write->jointree->fromlist) > 1 ||
           checkExprHasSubLink((Node *) list_make2(write->jointree->quals, write->targetList));
}

static bool sets_several_columns_at_once(const Query *write)
{
    ListCell *cell;
    foreach (cell, write->targetList) {
        if (lfirst_node(TargetEntry, cell)->resjunk)
            return true;
    }
    return false;
}

static Node *rewritten(Splitter *splitter, Query *write, void *expr)
{
    return read_from_matches(damson_flatten_join_columns(write, expr), splitter);
}

static void read_new_values(Splitter *splitter, Query *write, Expr *is_matched)
{
    ListCell *cell;
    foreach (cell, write->targetList) {
        TargetEntry *entry = lfirst(cell);
        Node *value = rewritten(splitter, write, entry->expr);
        if (checkExprHasSubLink(value))
            value = choice(is_matched, matched_value(splitter, (Node *) entry->expr), value);
        entry->expr = (Expr *) value;
    }
}

/* The planner looks in the join tree for each outer join of the range table. */
static void forget_outer_joins(Query *write)
{
    ListCell *cell;
    foreach (cell, write->rtable)
        if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_JOIN)
            lfirst_node(RangeTblEntry, cell)->jointype = JOIN_INNER;
}

static void add_source(Query *write, Query *matches)
{
    ParseState *parser = make_parsestate(NULL);
    RangeTblRef *target = makeNode(RangeTblRef);
    RangeTblRef *source = makeNode(RangeTblRef);
    parser->p_rtable = write->rtable;
    target->rtindex = write->resultRelation;
    source->rtindex =
        addRangeTableEntryForSubquery(parser, matches, makeAlias("matches", NIL), false, true)
            ->p_rtindex;
    write->rtable = parser->p_rtable;
    write->jointree->fromlist =
        write->commandType == CMD_MERGE ? list_make1(source) : list_make2(target, source);
}

/* A recheck runs the subqueries again, and must find in them what the engine found. */
static bool recheck_may_disagree(const Query *write, Node *condition)
{
    Node *rerun = (Node *) list_make2(condition, write->targetList);
    return (checkExprHasSubLink(condition) && contain_volatile_functions(condition)) ||
           damson_shared_subquery_may_not_repeat(rerun) ||
           damson_reads_unrepeatable_cte(
               (Node *) list_make3(rerun, write->returningList, write->mergeActionList),
               write->cteList);
}

Query *damson_split_off_matches(const Query *original, bool *is_complete)
{
    if (!joins_something(original) || sets_several_columns_at_once(original) ||
        contain_volatile_functions((Node *) original->cteList) ||
        damson_merges_unmatched_targets(original))
        return NULL;
    Query *write = copyObjectImpl(original);
    Node **condition = damson_join_condition(write);
    if (damson_has_nullable_join_row(write) || recheck_may_disagree(write, *condition))
        return NULL;
    const RangeTblEntry *target = rt_fetch(write->resultRelation, write->rtable);
    Splitter splitter = {query_for_matches(write), write->resultRelation,
                         list_length(write->rtable) + 1, 0};
    Expr *is_matched = is_matched_row(&splitter, target->relid);
    Node *recheck =
        rewritten(&splitter, write, *condition ? *condition : makeBoolConst(true, false));

    *condition = choice(is_matched, makeBoolConst(true, false), recheck);
    read_new_values(&splitter, write, is_matched);
    write->returningList = (List *) rewritten(&splitter, write, write->returningList);
    write->mergeActionList = (List *) rewritten(&splitter, write, write->mergeActionList);
    add_source(write, splitter.matches);
    forget_outer_joins(write);
    *is_complete =
        !checkExprHasSubLink((Node *) list_make4(write->returningList, write->mergeActionList,
                                                 write->withCheckOptions, target->securityQuals));
    return write;
}

List *damson_matched_row(const RelOptInfo *relation)
{
    ListCell *cell;
    foreach (cell, relation->joininfo) {
        const CaseExpr *clause = (CaseExpr *) lfirst_node(RestrictInfo, cell)->clause;
        const BoolExpr *test =
            IsA(clause, CaseExpr) ? (BoolExpr *) linitial_node(CaseWhen, clause->args)->expr : NULL;
        const Expr *first = is_andclause(test) ? linitial(test->args) : NULL;
        FuncExpr *tid = is_opclause(first) ? (FuncExpr *) get_rightop(first) : NULL;
        if (tid && IsA(tid, FuncExpr) && tid->funcformat == OWN_CALL &&
            tid->funcid == tid_function() &&
            !bms_overlap(pull_varnos(NULL, (Node *) tid), relation->relids))
            return list_make2(linitial(tid->args), tid);
    }
    return NIL;
}
