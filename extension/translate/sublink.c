/* sublink.c: subqueries in expressions, as joins to the rows that the expression is about. */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteManip.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "optimizer/decorrelate.h"
#include "optimizer/dependent_join.h"
#include "translate/repeatable.h"
#include "translate/translator.h"

typedef struct {
    DamsonRows rows;
    DmExprList correlation; /* the conditions on outer columns that were lifted out of it */
    bool is_joined_by_postgres;
    bool is_dependent; /* it still uses outer columns */
    DmExprList guards; /* and is only for the outer rows that pass these */
} Subquery;

static bool is_one_aggregated_row(const Query *query)
{
    return query->hasAggs && !query->groupClause && !query->groupingSets && !query->hasTargetSRFs &&
           !query->havingQual && !query->limitCount && !query->limitOffset;
}

/* Drops what cannot change whether there is a row. */
static void reduce_to_existence(DamsonTranslator *t, Query *query)
{
    if (query->hasAggs || query->havingQual || query->setOperations || query->limitOffset ||
        query->hasTargetSRFs || query->groupingSets)
        return;
    const Const *limit = query->limitCount ? (Const *) damson_simplify(t, query->limitCount) : NULL;
    if (limit &&
        !(IsA(limit, Const) && !limit->constisnull && DatumGetInt64(limit->constvalue) > 0))
        return;
    query->limitCount = NULL;
    query->targetList = query->groupClause = query->distinctClause = query->sortClause = NIL;
}

static DamsonRows translate_subquery(DamsonTranslator *t, const SubLink *link)
{
    Query *query = copyObjectImpl(link->subselect);
    if (!t->level->input)
        damson_decline(t, "a subquery in this place");
    if (link->subLinkType == EXISTS_SUBLINK)
        reduce_to_existence(t, query);
    if (is_one_aggregated_row(query))
        query->sortClause = query->distinctClause = NIL;
    damson_decline_repeated_calls(t, query);
    return damson_translate_select(t, query, t->level, NULL, NULL);
}

static _Noreturn void decline_early_error(DamsonTranslator *t)
{
    damson_decline(t, "a conditional subquery that could raise an error");
}

/* Freed from its correlation, a subquery sees rows that PostgreSQL might never have asked it about,
 * and it must not fail on those. The exception is one that PostgreSQL also makes a join of. */
static void decorrelate(DamsonTranslator *t, Subquery *subquery, bool outer_join)
{
    DmExprList lifted = {0};
    DmNode *freed = dm_decorrelate(t->plan, subquery->rows.node, outer_join, &lifted);
    bool can_fail = !subquery->is_joined_by_postgres &&
                    dm_tree_can_fail(freed && !t->is_guarded ? freed : subquery->rows.node);
    if (can_fail && t->is_guarded) {
        DmColumnList outer = dm_node_available(t->plan, *t->level->input);
        DM_EACH (guard, t->level->guards)
            DM_APPEND(t->plan->arena, subquery->guards, *guard);
        if (subquery->guards.count == 0 || dm_can_fail_without(subquery->rows.node, outer) ||
            !dm_expr_uses_only(dm_expr_connect(t->plan, DM_OP_AND, subquery->guards), outer))
            decline_early_error(t);
    }
    subquery->is_dependent = !freed || (can_fail && lifted.count > 0);
    if (subquery->is_dependent)
        return;
    subquery->rows.node = freed;
    subquery->correlation = lifted;
}

static Subquery open_subquery(DamsonTranslator *t, const SubLink *link, bool is_term)
{
    const Query *query = (Query *) link->subselect;
    Subquery subquery = {.rows = translate_subquery(t, link),
                         .is_joined_by_postgres = is_term && link->subLinkType == EXISTS_SUBLINK &&
                                                  !query->hasAggs && !query->havingQual};
    decorrelate(t, &subquery, false);
    return subquery;
}

static DmExpr *test_of(DamsonTranslator *t, const SubLink *link, const Subquery *subquery)
{
    DmExprList outer_values = t->sublink_values;
    t->sublink_values = subquery->rows.values;
    DmExpr *test = damson_translate_expr(t, link->testexpr);
    t->sublink_values = outer_values;
    return link->subLinkType == ALL_SUBLINK ? dm_expr_test(t->plan, DM_OP_NOT, test, NULL) : test;
}

static DmExpr *is_not_false(DmPlan *plan, DmExpr *test)
{
    DmExpr *is_false =
        dm_expr_test(plan, DM_OP_IS_TRUE, dm_expr_test(plan, DM_OP_NOT, test, NULL), NULL);
    return dm_expr_test(plan, DM_OP_NOT, is_false, NULL);
}

/* Whether the test is `outer value = subquery's value`, and nothing else links the two. */
static bool is_plain_membership(DamsonTranslator *t, const Subquery *subquery, const DmExpr *test)
{
    DmColumnList inner = dm_node_available(t->plan, subquery->rows.node);
    return subquery->correlation.count == 0 && !subquery->is_dependent && test->op == DM_OP_EQUAL &&
           !dm_expr_uses_any(dm_arg(test, 0), inner) && dm_expr_uses_any(dm_arg(test, 1), inner) &&
           dm_expr_uses_only(dm_arg(test, 1), inner);
}

/* `test` may be NULL. */
static DmNode *attach(DamsonTranslator *t, DmJoinKind kind, Subquery subquery, DmExpr *test)
{
    if (test)
        dm_expr_split(t->plan, test, &subquery.correlation);
    DM_EACH (condition, subquery.correlation) {
        if (subquery.is_joined_by_postgres || !dm_expr_can_fail(*condition))
            continue;
        if (t->is_guarded && subquery.guards.count == 0)
            decline_early_error(t);
        /* As a hash key it would be computed for every row, before the conditions that guard it. */
        if (condition != subquery.correlation.items || t->is_guarded)
            *condition = dm_expr_test(t->plan, DM_OP_IS_TRUE, *condition, NULL);
    }
    *t->level->input =
        dm_node_join(t->plan, kind, *t->level->input, subquery.rows.node, subquery.correlation);
    (*t->level->input)->is_dependent = subquery.is_dependent;
    (*t->level->input)->values = subquery.guards;
    return *t->level->input;
}

static DmExpr *mark_of(DamsonTranslator *t, DmNode *join)
{
    return dm_expr_column(t->plan,
                          dm_node_define(t->plan, join, DM_TYPE(DM_BOOL), "matched", 0, NULL));
}

/* True if the test is true for some row; else NULL if it is NULL for some row; else false. */
static DmExpr *any_row_passes(DamsonTranslator *t, const SubLink *link)
{
    DmPlan *plan = t->plan;
    Subquery subquery = open_subquery(t, link, false);
    DmExpr *test = test_of(t, link, &subquery);
    bool null_aware = is_plain_membership(t, &subquery, test);
    DmNode *join = attach(t, DM_JOIN_MARK, subquery, test);
    DmExpr *passes = mark_of(t, join);
    join->null_aware = null_aware;
    if (null_aware)
        return passes;
    if (contain_volatile_functions((Node *) link)) /* the second join would call them again */
        damson_decline(t, "volatile functions in this kind of ANY or ALL");
    if (damson_shared_subquery_may_not_repeat((Node *) link))
        damson_decline(t, "rows that depend on their order in this kind of ANY or ALL");
    subquery = open_subquery(t, link, false);
    test = is_not_false(plan, test_of(t, link, &subquery));
    DmExpr *might_pass = mark_of(t, attach(t, DM_JOIN_MARK, subquery, test));
    return dm_expr_test(
        plan, DM_OP_OR, passes,
        dm_expr_test(plan, DM_OP_AND, might_pass, dm_expr_null(plan, passes->type)));
}

/* Counts the rows for each outer row, so that too many fail only where a value is used. */
static void keep_only_row(DamsonTranslator *t, DamsonRows *rows)
{
    DmPlan *plan = t->plan;
    rows->node = dm_node_create(plan, DM_NODE_AGGREGATE, rows->node);
    DmColumn count = dm_node_define(plan, rows->node, DM_TYPE(DM_INT64), NULL, DM_COUNT_ROWS, NULL);
    DM_EACH (value, rows->values) {
        DmType type = (*value)->type;
        DmColumn any = dm_node_define(plan, rows->node, type, NULL, DM_ANY_VALUE, *value);
        *value = dm_expr_create(plan, DM_OP_SINGLE, type, dm_expr_column(plan, any),
                                dm_expr_column(plan, count));
    }
}

static DmExprList only_row(DamsonTranslator *t, const SubLink *link)
{
    Subquery subquery = {.rows = translate_subquery(t, link)};
    DamsonRows *rows = &subquery.rows;
    bool is_one_row =
        is_one_aggregated_row((Query *) link->subselect) && rows->node->kind == DM_NODE_AGGREGATE;
    if (!is_one_row)
        keep_only_row(t, rows);
    decorrelate(t, &subquery, true);
    if (subquery.correlation.count > 0 || subquery.is_dependent) {
        attach(t, DM_JOIN_LEFT, subquery, NULL);
        return rows->values;
    }
    /* Computed once, below the join, unless that could raise an error too early. */
    DM_EACH (value, rows->values) {
        if (is_one_row && !t->is_guarded &&
            dm_expr_uses_only(*value, dm_node_available(t->plan, rows->node)))
            *value = dm_expr_column(t->plan, dm_node_compute(t->plan, &rows->node, *value, NULL));
    }
    attach(t, DM_JOIN_INNER, subquery, NULL);
    return rows->values;
}

static DmExpr *only_value(DamsonTranslator *t, const SubLink *link)
{
    DmExprList values = only_row(t, link);
    assert(values.items);
    return values.items[0];
}

/* Without a row the result is NULL, as it is for a row of NULLs if the operators are strict. */
static DmExpr *compare_with_only_row(DamsonTranslator *t, const SubLink *link)
{
    if (contain_nonstrict_functions(is_andclause(link->testexpr) || is_orclause(link->testexpr)
                                        ? (Node *) ((BoolExpr *) link->testexpr)->args
                                    : IsA(link->testexpr, RowCompareExpr) ? NULL
                                                                          : link->testexpr))
        damson_decline(t, "a subquery that gives a row");
    return test_of(t, link, &(Subquery){.rows.values = only_row(t, link)});
}

/* The parameter's number is the subquery's in its upper half, and the column's in its lower. */
DmExpr *damson_assigned_value(DamsonTranslator *t, const Param *param)
{
    ListCell *cell;
    foreach (cell, t->row_subqueries) {
        const SubLink *link = lfirst(cell);
        if (link->subLinkId != param->paramid >> 16)
            continue;
        DmExprList *values = &t->assigned_rows[foreach_current_index(cell)];
        if (values->count == 0)
            *values = only_row(t, link);
        return values->items[(param->paramid & 0xFFFF) - 1];
    }
    damson_decline(t, "values from PostgreSQL's own subplans");
}

/* ARRAY(q) is (SELECT coalesce(array_agg(c), '{}') FROM q), since aggregates keep their input's
 * order. */
static SubLink *as_aggregate(const SubLink *link)
{
    SubLink *scalar = copyObjectImpl(link);
    Query *rows = (Query *) scalar->subselect;
    ParseState *parser = make_parsestate(NULL);
    RangeTblRef *from = makeNode(RangeTblRef);
    IncrementVarSublevelsUp((Node *) rows, 1, 1);
    from->rtindex =
        addRangeTableEntryForSubquery(parser, rows, makeAlias("rows", NIL), false, true)->p_rtindex;
    Var *element = makeVarFromTargetEntry(from->rtindex, linitial(rows->targetList));

    Aggref *call = makeNode(Aggref);
    call->aggtype = exprType((const Node *) link);
    /* An oidvector is an array, and yet an element. */
    call->aggfnoid =
        call->aggtype == element->vartype ? F_ARRAY_AGG_ANYARRAY : F_ARRAY_AGG_ANYNONARRAY;
    call->aggcollid = call->inputcollid = element->varcollid;
    call->aggkind = AGGKIND_NORMAL;
    call->args = list_make1(makeTargetEntry((Expr *) element, 1, NULL, false));
    CoalesceExpr *array = makeNode(CoalesceExpr);
    array->coalescetype = call->aggtype;
    array->coalescecollid = call->aggcollid;
    array->args = list_make2(
        call, makeConst(call->aggtype, -1, call->aggcollid, -1,
                        PointerGetDatum(construct_empty_array(get_element_type(call->aggtype))),
                        false, false));

    Query *query = makeNode(Query);
    query->commandType = CMD_SELECT;
    query->hasAggs = true;
    query->rtable = parser->p_rtable;
    query->jointree = makeFromExpr(list_make1(from), NULL);
    query->targetList = list_make1(makeTargetEntry((Expr *) array, 1, NULL, false));
    scalar->subLinkType = EXPR_SUBLINK;
    scalar->subselect = (Node *) query;
    return scalar;
}

DmExpr *damson_translate_sublink(DamsonTranslator *t, const SubLink *link)
{
    switch (link->subLinkType) {
    case EXISTS_SUBLINK:
        return mark_of(t, attach(t, DM_JOIN_MARK, open_subquery(t, link, false), NULL));
    case ANY_SUBLINK:
        return any_row_passes(t, link);
    case ALL_SUBLINK:
        return dm_expr_test(t->plan, DM_OP_NOT, any_row_passes(t, link), NULL);
    case EXPR_SUBLINK:
        return only_value(t, link);
    case ARRAY_SUBLINK:
        return only_value(t, as_aggregate(link));
    case ROWCOMPARE_SUBLINK:
        return compare_with_only_row(t, link);
    default:
        damson_decline(t, "a subquery that gives a row");
    }
}

bool damson_join_sublink(DamsonTranslator *t, Node *term)
{
    bool negated = is_notclause(term);
    const SubLink *link = (SubLink *) (negated ? (Node *) get_notclausearg(term) : term);
    if (!IsA(link, SubLink) || link->subLinkType > ANY_SUBLINK)
        return false;
    bool is_exists = link->subLinkType == EXISTS_SUBLINK;
    bool wants_match = negated == (link->subLinkType == ALL_SUBLINK);
    Subquery subquery = open_subquery(t, link, true);
    DmExpr *test = is_exists ? NULL : test_of(t, link, &subquery);
    if (wants_match || is_exists)
        attach(t, wants_match ? DM_JOIN_SEMI : DM_JOIN_ANTI, subquery, test);
    else if (is_plain_membership(t, &subquery, test))
        attach(t, DM_JOIN_ANTI, subquery, test)->null_aware = true;
    else
        attach(t, DM_JOIN_ANTI, subquery, is_not_false(t->plan, test));
    return true;
}
