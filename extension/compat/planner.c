#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/rel.h"

#include "compat/columns.h"
#include "compat/planner.h"

#if PG_VERSION_NUM >= 160000
/* A walk over the columns of one query, also where its subqueries use them. */
typedef struct {
    Query *query;
    Index depth;
    bool (*visit)(Query *query, Var *column);
    const char *obstacle;
} Walk;

static bool is_own_column(const Walk *walk, const Node *node)
{
    return node && IsA(node, Var) && ((const Var *) node)->varlevelsup == walk->depth;
}

static bool visit_columns(Node *node, void *context)
{
    Walk *walk = context;
    if (is_own_column(walk, node))
        return walk->visit(walk->query, (Var *) node);
    if (!node || !IsA(node, Query))
        return expression_tree_walker(node, visit_columns, walk);
    walk->depth++;
    bool found = query_tree_walker((Query *) node, visit_columns, walk, 0);
    walk->depth--;
    return found;
}

static bool any_column(Query *query, bool (*visit)(Query *, Var *))
{
    Walk walk = {.query = query, .visit = visit};
    return query_tree_walker(query, visit_columns, &walk, 0);
}

static bool is_nullable_join_row(Query *query, Var *column)
{
    return column->varattno == InvalidAttrNumber && column->varnullingrels &&
           rt_fetch(column->varno, query->rtable)->rtekind == RTE_JOIN;
}

static bool forget_outer_joins(Query *query, Var *column)
{
    column->varnullingrels = NULL;
    return false;
}

static Node *insert_value(Node *node, void *value)
{
    return node && IsA(node, CaseTestExpr) ? value
                                           : expression_tree_mutator(node, insert_value, value);
}

/* JSON_ARRAYAGG and JSON_OBJECTAGG are an ordinary aggregate, and perhaps a cast. */
static Node *unwrap_json_aggregates(Node *node, void *unused)
{
    const JsonConstructorExpr *wrapper = (JsonConstructorExpr *) node;
    if (node && IsA(node, Query))
        return node;
    if (!node || !IsA(node, JsonConstructorExpr) || !wrapper->func)
        return expression_tree_mutator(node, unwrap_json_aggregates, NULL);
    Node *call = unwrap_json_aggregates((Node *) wrapper->func, NULL);
    return wrapper->coercion ? insert_value((Node *) wrapper->coercion, call) : call;
}
#endif

#if PG_VERSION_NUM >= 180000
static bool is_virtual(Query *query, Var *column)
{
    const RangeTblEntry *entry = rt_fetch(column->varno, query->rtable);
    return entry->rtekind == RTE_RELATION && column->varattno >= 0 &&
           damson_has_virtual_column(entry->relid, column->varattno);
}

static Node *generating_expression(Walk *walk, const Var *column)
{
    if (column->varattno == InvalidAttrNumber) {
        walk->obstacle = "whole rows that have virtual columns";
        return copyObjectImpl(column);
    }
    Relation table = table_open(rt_fetch(column->varno, walk->query->rtable)->relid, NoLock);
    Node *value = build_generation_expression(table, column->varattno);
    table_close(table, NoLock);
    ChangeVarNodes(value, 1, column->varno, 0);
    /* Where an outer join has added NULLs, the column is NULL whatever its expression gives. */
    if (column->varnullingrels &&
        (!contain_var_clause(value) || contain_nonstrict_functions(value)))
        walk->obstacle = "a virtual column of this kind on the optional side of a join";
    return value;
}

static Node *expand_virtual_columns(Node *node, void *context)
{
    Walk *walk = context;
    if (node && IsA(node, Query)) {
        walk->depth++;
        node = (Node *) query_tree_mutator((Query *) node, expand_virtual_columns, walk, 0);
        walk->depth--;
        return node;
    }
    if (!is_own_column(walk, node))
        return expression_tree_mutator(node, expand_virtual_columns, walk);

    Var *column = copyObjectImpl(node);
    Walk inner = {.query = walk->query};
    column->varlevelsup = 0;
    if (rt_fetch(column->varno, walk->query->rtable)->rtekind == RTE_JOIN)
        node = expand_virtual_columns(damson_flatten_join_columns(walk->query, (Node *) column),
                                      &inner);
    else
        node = is_virtual(walk->query, column) ? generating_expression(&inner, column)
                                               : (Node *) column;
    walk->obstacle = walk->obstacle ? walk->obstacle : inner.obstacle;
    IncrementVarSublevelsUp(node, (int) walk->depth, 0);
    return node;
}

/* Only a virtual or merged column can be such a key. The subquery would compute it anew. */
static bool is_computed_key_in_subquery(Query *query, Var *column)
{
    const RangeTblEntry *entry = rt_fetch(column->varno, query->rtable);
    return column->varlevelsup > 0 && entry->rtekind == RTE_GROUP &&
           !IsA(damson_flatten_join_columns(query,
                                            list_nth(entry->groupexprs, column->varattno - 1)),
                Var);
}

/* A grouping set makes a whole expression NULL, so that must not be folded into one around it. */
static bool may_be_left_out(Node *node, void *unused)
{
    if (node && IsA(node, Var))
        return ((Var *) node)->varlevelsup == 0 && ((Var *) node)->varnullingrels;
    return expression_tree_walker(node, may_be_left_out, NULL);
}

/* A condition on keys that all grouping sets have is tested before the aggregates see a row. */
static void test_common_keys_first(Query *query)
{
    ListCell *cell;
    foreach (cell, make_ands_implicit((Expr *) query->havingQual)) {
        Node *term = flatten_group_exprs(NULL, query, copyObjectImpl(lfirst(cell)));
        if (!may_be_left_out(lfirst(cell), NULL) && !checkExprHasSubLink(term) &&
            !contain_aggs_of_level(term, 0) && !contain_volatile_functions(term))
            query->jointree->quals = make_and_qual(query->jointree->quals, term);
    }
}

static void write_out_groups(Query *query)
{
    RangeTblEntry *groups = NULL;
    ListCell *cell;
    foreach (cell, query->rtable)
        if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_GROUP)
            groups = lfirst(cell);
    if (!groups)
        return;
    if (query->groupingSets)
        test_common_keys_first(query);
    foreach (cell, query->groupingSets ? groups->groupexprs : NIL)
        lfirst(cell) = damson_kept_whole(lfirst(cell));
    query->targetList = (List *) flatten_group_exprs(NULL, query, (Node *) query->targetList);
    query->havingQual = flatten_group_exprs(NULL, query, query->havingQual);
}
#endif

Node *damson_kept_whole(Node *expr)
{
    if (IsA(expr, Var) || IsA(expr, Const) || expression_returns_set(expr))
        return expr;
    CoalesceExpr *same = makeNode(CoalesceExpr);
    same->coalescetype = exprType(expr);
    same->coalescecollid = exprCollation(expr);
    same->args = list_make1(expr);
    same->location = -1;
    return (Node *) same;
}

bool damson_has_nullable_join_row(Query *query)
{
#if PG_VERSION_NUM >= 160000
    return any_column(query, is_nullable_join_row);
#else
    return false;
#endif
}

const char *damson_flatten_query(Query *query)
{
    if (damson_has_nullable_join_row(query))
        return "the whole row of a join on the optional side of another";
#if PG_VERSION_NUM >= 180000
    Walk walk = {.query = query};
    if (any_column(query, is_virtual))
        query_tree_mutator(query, expand_virtual_columns, &walk,
                           QTW_DONT_COPY_QUERY | QTW_IGNORE_JOINALIASES);
    if (walk.obstacle)
        return walk.obstacle;
    if (query->hasGroupRTE && any_column(query, is_computed_key_in_subquery))
        return "a subquery that uses a virtual column by which the rows are grouped";
    write_out_groups(query);
#endif
#if PG_VERSION_NUM >= 160000
    any_column(query, forget_outer_joins);
    if (query->hasAggs || query->hasWindowFuncs) {
        query->targetList = (List *) unwrap_json_aggregates((Node *) query->targetList, NULL);
        query->havingQual = unwrap_json_aggregates(query->havingQual, NULL);
    }
#endif
    return NULL;
}

Node *damson_flatten_join_columns(Query *query, Node *expr)
{
#if PG_VERSION_NUM >= 160000
    return flatten_join_alias_vars(NULL, query, expr);
#else
    return flatten_join_alias_vars(query, expr);
#endif
}

Node **damson_join_condition(Query *write)
{
#if PG_VERSION_NUM >= 170000
    if (write->commandType == CMD_MERGE)
        return &write->mergeJoinCondition;
#endif
    return &write->jointree->quals;
}

bool damson_merges_unmatched_targets(const Query *write)
{
#if PG_VERSION_NUM >= 170000
    ListCell *cell;
    foreach (cell, write->mergeActionList)
        if (lfirst_node(MergeAction, cell)->matchKind == MERGE_WHEN_NOT_MATCHED_BY_SOURCE)
            return true;
#endif
    return false;
}

bool damson_is_json_clause(const Node *node)
{
    switch (nodeTag(node)) {
#if PG_VERSION_NUM >= 160000
    case T_JsonFormat:
    case T_JsonReturning:
    case T_JsonValueExpr:
        return true;
#endif
#if PG_VERSION_NUM >= 170000
    case T_JsonBehavior:
        return true;
#endif
    default:
        return false;
    }
}

bool damson_is_json_syntax(const Node *node)
{
    switch (nodeTag(node)) {
#if PG_VERSION_NUM >= 160000
    case T_JsonConstructorExpr:
    case T_JsonIsPredicate:
        return true;
#endif
#if PG_VERSION_NUM >= 170000
    case T_JsonExpr:
        return true;
#endif
    default:
        return damson_is_json_clause(node);
    }
}

Oid damson_newest_object_of_json(const Node *node)
{
    return damson_is_json_clause(node) ? InvalidOid : Max(exprType(node), exprCollation(node));
}

void damson_mark_last_window(WindowAgg *plan)
{
    plan->topWindow = true;
}
